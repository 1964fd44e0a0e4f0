"""Whether cases gather more than random labels would: in each cell, and anywhere on the map.

Under random labelling, the kernel-weighted share of cases is nearly a binomial proportion of an
effective number of points. Its signed root deviance is nearly normal even where cases are few.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from .._core.arrays import Array
from .._core.chunks.parts import Parts
from .arrays.hashing import distinct, hashes
from .arrays.kernels import RadialKernel, compact_radius
from .blocks import PointBlock
from .estimators import RUNGS_AN_OCTAVE
from .ground.sphere_window import SphereWindow
from .inputs.study import Study
from .inputs.windows import ObservationWindow

# In standard deviations: how far from the points cells are tested, and the spacing of the probes
# and of the sites on which labels are shuffled.
TESTED_REACH, _PROBE_STEP, _SITE_STEP = 2.5, 0.7, 0.5
_REACH = 3.5
MARGIN = 1.035  # on the threshold: 2% for peaks between the probes, and the shuffles' own error
_PROBES_A_SIDE = 12  # at least
_SHUFFLES, _BATCH = 1000, 125
_NORMAL_VARIANCE = 5  # of a count that is as good as normal, once a kernel has added up dozens
_MAX_SITES, _MAX_PATCHES = 2**11, 2**8  # past these, a random part stands for the map
_TILE = {1: 256, 2: 12, 3: 4}
_GORE = 30  # degrees of longitude


def signed_root(share: Array, size: Array, overall: float) -> Array:
    """The score of this share of cases among `size` points, where `overall` is expected."""
    share = share.clip(1e-30, 1 - np.finfo(share.dtype).eps)
    rest = 1 - share
    divergence = share * np.log(share / overall) + rest * np.log(rest / (1 - overall))
    return np.copysign(np.sqrt(2 * size * divergence.clip(0)), share - overall)


def effective_size(total: Array, squares: Array, count: float) -> Array:
    """From Σ k and Σ k² over `count` points, whose number of cases is fixed."""
    return total**2 / np.maximum(squares - total**2 / count, 1e-3 * squares)


def critical_score(study: Study, kernel: RadialKernel, chance: float) -> Parts:
    """The score that random labels exceed somewhere with this chance, as an array of one."""
    window, frame = study.shared_window(), _frame(kernel)
    blocks = study.blocks.again()
    radius = window.radius if isinstance(window, SphereWindow) else 0.0
    sites = blocks.map(_sites, frame, radius).fold(_pooled, 8)
    return sites.map(_critical, kernel.power, frame, None if radius else window, chance)


@dataclass(frozen=True)
class _Sites:
    """Points pooled in small cells: their mean place, in standard deviations, and mean octave."""

    keys: Array
    places: Array
    octaves: Array
    counts: Array
    cases: int

    def take(self, index: Array) -> "_Sites":
        return _Sites(
            self.keys[index],
            self.places[index],
            self.octaves[index],
            self.counts[index],
            self.cases,
        )


def _frame(kernel: RadialKernel) -> Array:
    """The matrix after which the kernel has unit variance in every direction."""
    ndim = len(kernel.widths)
    radius = compact_radius(ndim, kernel.power) if kernel.power else 1
    return kernel.sheared(np.eye(ndim)) * radius / kernel.widths


def _sites(block: PointBlock, frame: Array, radius: float) -> _Sites:
    places = (_in_gores(block.points, radius) if radius else block.points) @ frame
    octaves = block.columns.get("rung", np.zeros(1)) / RUNGS_AN_OCTAVE
    level = np.rint(octaves)
    keys = hashes(np.floor(places / (_SITE_STEP * 2 ** level[:, None]))) + hashes(level[:, None])
    cases = int(np.count_nonzero(block.columns["label"] == 0))
    return _by_key(keys, [*places.T, np.broadcast_to(octaves, len(keys))], None, cases)


def _in_gores(degrees: Array, radius: float) -> Array:
    """An equal-area plane with little shear: sinusoidal gores, laid apart."""
    gore, within = np.divmod(degrees[:, 0], _GORE)
    x = 360 * gore + (within - _GORE / 2) * np.cos(np.radians(degrees[:, 1]))
    return radius * np.radians(np.column_stack([x, degrees[:, 1]]))


def _pooled(parts: list[_Sites]) -> _Sites:
    keys = np.concatenate([part.keys for part in parts])
    counts = np.concatenate([part.counts for part in parts])
    columns = np.vstack([np.column_stack([part.places, part.octaves]) for part in parts]).T
    return _by_key(keys, list(counts * columns), counts, sum(part.cases for part in parts))


def _by_key(keys: Array, sums: list[Array], counts: Array | None, cases: int) -> _Sites:
    """`sums` are of each coordinate and then of the octave, over `counts` points or one."""
    site, keys = pd.factorize(keys, sort=True)
    totals = np.bincount(site, counts)
    *places, octaves = (np.bincount(site, column) / totals for column in sums)
    return _Sites(keys, np.column_stack(places), octaves, totals, cases)


def _critical(
    sites: _Sites, power: int, frame: Array, window: ObservationWindow | None, chance: float
) -> Array:
    count = int(sites.counts.sum())
    if not 0 < sites.cases < count:
        return np.array([np.inf])
    part, share = _affordable(sites)
    matrix = _kernels(_probes(part, frame, window), part, power)
    greatest = _greatest_scores(matrix, part.counts.astype(np.int64), sites.cases, count)
    # Rare chances, and the rest of the map, are reached along a Gaussian field's tail.
    simulated = max(chance * share, 20 / _SHUFFLES)
    score = np.quantile(greatest, 1 - simulated, method="higher") * MARGIN
    extra = 2 * math.log(simulated / (chance * share))
    slope = (sites.places.shape[1] - 1) * math.log1p(extra / max(score, 1) ** 2)
    # A kernel too wide for the sites to resolve still tests each axis's slope, and partly a bend.
    return np.sqrt([max(score**2 + extra + slope, chdtri(len(frame) + 0.5, chance))])


def _affordable(sites: _Sites) -> tuple[_Sites, float]:
    """The sites of some random tiles, and the share of the occupied area that those are."""
    level = np.rint(sites.octaves)[:, None]
    ndim, scaled = sites.places.shape[1], sites.places / 2**level
    tiles = hashes(np.floor(sites.places / _TILE[ndim]))
    patches = hashes(np.hstack([np.floor(scaled / 3), level]))
    order = tiles.argsort(kind="stable")
    seen = np.cumsum(~pd.Index(patches[order]).duplicated())
    thrift = 4 if ndim == 3 else 1
    last = min(_MAX_SITES // thrift, int(seen.searchsorted(_MAX_PATCHES // thrift)) + 1, len(order))
    last = int(np.count_nonzero(tiles <= tiles[order[last - 1]]))
    return sites.take(order[:last]), seen[last - 1] / seen[-1]


def _probes(sites: _Sites, frame: Array, window: ObservationWindow | None) -> Array:
    """Places in the window and near the sites, as finely spaced as the kernels there need."""
    ndim, levels, found = len(frame), np.rint(sites.octaves), []
    reach = math.ceil(TESTED_REACH / _PROBE_STEP)
    around = np.array(list(product(range(-reach, reach + 1), repeat=ndim)))
    around = around[(around**2).sum(axis=1) <= reach**2]
    for level in np.unique(levels):
        step = _PROBE_STEP * 2**level
        cells = np.unique(np.rint(sites.places[levels == level] / step), axis=0)
        cells = (cells[:, None] + around).reshape(-1, ndim)
        found.append(step * cells[distinct(hashes(cells))[1]])
    if window is None:
        return np.vstack(found)
    places = np.vstack(found) @ np.linalg.inv(frame)
    if np.isfinite(window.low).all():  # a wide kernel's extremes are on the boundary
        rim = window.edges[:: len(window.edges) // 64 + 1, :2] if ndim == 2 else places[:0]
        mesh = np.meshgrid(*np.linspace(window.low, window.high, _PROBES_A_SIDE).T)
        places = np.vstack([places, rim, np.stack(mesh, -1).reshape(-1, ndim)])
    inside = places[window.contains(places)] @ frame
    return np.vstack([inside, sites.places]) if len(inside) < len(places) / 4 else inside


def _kernels(probes: Array, sites: _Sites, power: int) -> Any:
    """The sparse matrix of kernels, by probe and site."""
    from scipy.sparse import coo_array
    from scipy.spatial import KDTree

    ndim, tree, levels = probes.shape[1], KDTree(probes), np.rint(2 * sites.octaves)
    unit, rows, columns, values = RadialKernel.of(np.eye(ndim), power), [], [], []
    reach = unit.widths[0] * (1 if power else _REACH)
    for level in np.unique(levels):
        index = np.flatnonzero(levels == level)
        scales = 2 ** sites.octaves[index]
        pairs = tree.sparse_distance_matrix(
            KDTree(sites.places[index]), reach * scales.max(), output_type="ndarray"
        )
        scale = scales[pairs["j"]]
        values.append(
            unit.at_squared_radius((pairs["v"] / scale / unit.widths[0]) ** 2) / scale**ndim
        )
        rows.append(pairs["i"])
        columns.append(index[pairs["j"]])
    entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
    return coo_array(entries, shape=(len(probes), len(sites.counts))).tocsr()


def _greatest_scores(matrix: Any, counts: Array, cases: int, count: int) -> Array:
    """For each shuffle of the labels. Points that are not at these sites take part unseen."""
    totals, squares = matrix @ counts, matrix**2 @ counts
    live = np.flatnonzero(totals > 0)
    sizes = effective_size(totals[live], squares[live], count).astype(np.float32)[:, None]
    shares = (matrix[live] / totals[live, None]).tocsr().astype(np.float32)
    groups, rng = np.append(counts, count - counts.sum()), np.random.default_rng(0)
    greatest = []
    for _ in range(_SHUFFLES // _BATCH):
        drawn = _shuffled(rng, groups, cases, count)
        scores = signed_root(
            shares @ drawn.T[:-1].astype(np.float32, order="C"), sizes, cases / count
        )
        greatest.append(np.abs(scores).max(axis=0, initial=0))
    return np.concatenate(greatest)


def _shuffled(rng: np.random.Generator, groups: Array, cases: int, count: int) -> Array:
    """A batch of rows of the number of cases in each group of points."""
    if count < 2**22 and min(cases, count - cases) < 8 * len(groups):
        return rng.multivariate_hypergeometric(groups, cases, _BATCH, "count")
    # For many cases, independent draws are quicker. Their excess over the total is shared out.
    chance = cases / count
    variances = groups * chance * (1 - chance)
    drawn = groups * chance + variances**0.5 * rng.standard_normal((_BATCH, len(groups)), "f4")
    few = np.flatnonzero(variances < _NORMAL_VARIANCE)
    drawn[:, few] = rng.binomial(groups[few], chance, (_BATCH, len(few)))
    return np.asarray(drawn - np.outer(drawn.sum(axis=1) - cases, groups / count))
