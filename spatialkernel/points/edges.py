"""Edge correction: the share of a kernel's mass that lies inside the window."""

from functools import lru_cache, reduce
from itertools import product
from typing import Any

import numpy as np
from scipy.special import erf, ndtr

from .._core.arrays import Array
from .._core.arrays.weights import bell
from .arrays.kernels import GRID_REACH, RadialKernel
from .arrays.lattice import GRID_NODES, PLACE_NODES, Lattice
from .arrays.pairs import bounds
from .arrays.polygons import spread_polygon
from .ground.sphere_window import SphereWindow
from .inputs.windows import ObservationWindow, along

_MAX_NODES = 2**21  # over the whole window; a narrower kernel follows the edges near it instead
_TRIAL_NODES, _NODES_A_PLACE = 2**16, 8
_COMPACT_NODES = {1: 40, 2: 14}  # to a radius, by power: the quartic kernel has the smoother rim
_MAX_CONVOLVED = 2**20
_TABLE_NODES = {1: 2**14, 3: 192}


def mass_at(
    window: ObservationWindow, kernel: RadialKernel, places: Array, is_trial: bool = False
) -> Array:
    """About places in the window. For a trial width, the quicker of the two ways is taken."""
    max_nodes = _TRIAL_NODES + _NODES_A_PLACE * len(places) if is_trial else _MAX_NODES
    if not len(places) or window.has_no_edge:
        return np.ones(len(places))
    if isinstance(window, SphereWindow):
        return window.mass(kernel, places)
    if not kernel.is_separable:
        if len(window.low) == 2:
            return _polygon_mass(window, kernel, places, max_nodes)
        return _box_mass(window, kernel, places)
    first = 0 if window.polygon_edges is None else 2
    factors = [_interval(window, kernel, k, places[:, k]) for k in range(first, len(window.low))]
    if first:
        factors.append(_polygon_mass(window, _planar(kernel), places[:, :2], max_nodes))
    return reduce(np.multiply, factors)


def interval_masses(
    window: ObservationWindow, kernel: RadialKernel, axes: list[Array], spans: dict[int, Array]
) -> list[Array]:
    """A separable kernel's mass along each axis that no polygon limits, shaped for a grid.

    Along the axes in `spans`, it is the mean between these edges.
    """
    factors = []
    for k in range(0 if window.polygon_edges is None else 2, len(axes)):
        if k in spans and np.isfinite(window.ends(k)).all():
            factors.append(along(_interval_mean(window, kernel, k, spans[k]), k))
        else:
            factors.append(along(_interval(window, kernel, k, axes[k]), k))
    return factors


def _planar(kernel: RadialKernel) -> RadialKernel:
    return RadialKernel.of(np.diag(kernel.widths[:2] ** 2))


def _interval(window: ObservationWindow, kernel: RadialKernel, axis: int, at: Array) -> Array:
    scale = 1 / (np.sqrt(2) * kernel.widths[axis])
    mass = np.ones(len(at))
    low, high = window.ends(axis)
    reach = GRID_REACH * kernel.widths[axis]
    for end, sign, is_near in ((low, 1, at < low + reach), (high, -1, at > high - reach)):
        near = np.flatnonzero(is_near)
        mass[near] -= (1 - erf((at[near] - end) * (sign * scale))) / 2
    return mass


def _interval_mean(
    window: ObservationWindow, kernel: RadialKernel, axis: int, edges: Array
) -> Array:
    z = (edges - np.array(window.ends(axis))[:, None]) / kernel.widths[axis]
    beyond_low, beyond_high = z * ndtr(z) + bell(z) / np.sqrt(2 * np.pi)  # the integral of Φ
    return np.diff(beyond_low - beyond_high) / np.diff(z[0])


def polygon_mass_on_grid(
    window: ObservationWindow, kernel: RadialKernel, axes: list[Array], cells: Any
) -> Array:
    """Of a separable kernel, in the plane."""
    kernel = _planar(kernel)
    step = kernel.widths / GRID_NODES
    if Lattice.covering(window.low[:2], window.high[:2], step).size > _MAX_NODES:
        return window.outline.mass_on_grid(kernel, *axes)
    low, high = np.array([(at.min(), at.max()) for at in axes]).T
    lattice = _around(window, kernel, low, high, step)
    spread = spread_polygon(window.edges, lattice) * kernel.height
    return lattice.on_grid(spread, kernel.widths, axes, cells)


def compact_mass_on_grid(
    window: ObservationWindow, kernel: RadialKernel, axes: list[Array]
) -> Array:
    """Of a kernel along the axes, in the plane."""
    step = np.minimum(kernel.widths, window.high - window.low) / _COMPACT_NODES[kernel.power]
    if Lattice.covering(window.low, window.high, step).size > _MAX_CONVOLVED:
        return window.outline.mass_on_grid(kernel, *axes)
    low, high = np.array([(at.min(), at.max()) for at in axes]).T
    lattice = _around(window, kernel, low, high, step)
    return lattice.read_grid(_convolved(spread_polygon(window.edges, lattice), kernel, step), axes)


def _polygon_mass(
    window: ObservationWindow, kernel: RadialKernel, places: Array, max_nodes: int
) -> Array:
    low, high = kernel.sheared_box(window.low[:2], window.high[:2])
    step = kernel.widths / PLACE_NODES
    if kernel.power:
        step = np.minimum(kernel.widths, high - low) / _COMPACT_NODES[kernel.power]
    if Lattice.covering(low, high, step).size > max_nodes:
        return window.outline.mass(kernel, places)
    places = kernel.sheared(places)
    lattice = _around(window, kernel, *bounds(places), step)
    spread = spread_polygon(kernel.sheared(window.edges.reshape(-1, 2)).reshape(-1, 4), lattice)
    if kernel.power:
        return lattice.read(_convolved(spread, kernel, step), places)
    return lattice.read(lattice.filtered(spread * kernel.height, kernel.widths), places)


def _around(
    window: ObservationWindow, kernel: RadialKernel, low: Array, high: Array, step: Array
) -> Lattice:
    """A lattice over the part of the window that is within reach of a box."""
    ends = kernel.sheared_box(window.low[:2], window.high[:2])
    reach = kernel.radius * kernel.widths + 4 * step
    return Lattice.covering(np.clip(low - reach, *ends), np.clip(high + reach, *ends), step)


def _convolved(spread: Array, kernel: RadialKernel, step: Array) -> Array:
    from scipy.ndimage import convolve1d
    from scipy.signal import fftconvolve

    halves = np.minimum(kernel.widths / step + 3, spread.shape[::-1]).astype(int)
    x, y = (np.arange(-n, n + 1) * d for n, d in zip(halves, step / kernel.widths, strict=True))
    taps = kernel.at_squared_radius(x**2 + y[:, None] ** 2)
    for axis in range(2):  # take out the variance that spreading and reading add
        taps = convolve1d(taps, [-1 / 3, 5 / 3, -1 / 3], axis)
    return fftconvolve(spread, taps, "same")


def _box_mass(window: ObservationWindow, kernel: RadialKernel, places: Array) -> Array:
    """Inclusion and exclusion of the kernel's distribution function at the box's corners."""
    from scipy.ndimage import map_coordinates

    sides = window.high - window.low
    reach = np.minimum(kernel.reach * (1 if kernel.power else 4.5 / kernel.radius), sides)
    table = _distribution(kernel, tuple(reach))
    last = len(table) - 1
    ends = [
        np.clip((end - places) / reach + 1, 0, 2).T * last / 2 for end in (window.low, window.high)
    ]
    mass = np.zeros(len(places))
    for corner in product((0, 1), repeat=len(sides)):
        at = np.array([ends[side][axis] for axis, side in enumerate(corner)])
        live = (at > 0).all(axis=0)
        mass[live] += (-1) ** corner.count(0) * map_coordinates(table, at[:, live], order=1)
    return mass


@lru_cache(maxsize=1)
def _distribution(kernel: RadialKernel, reach: tuple[float, ...]) -> Array:
    count = _TABLE_NODES[len(reach)]
    middles = (np.arange(count) + 0.5) * 2 / count - 1
    offsets = np.ix_(*(middles * half for half in reach))
    shear = np.eye(len(reach)) if kernel.shear is None else kernel.shear
    rows = shear / kernel.widths[:, None]
    r2 = sum(sum(a * x for a, x in zip(row, offsets, strict=True) if a) ** 2 for row in rows)
    table = np.pad(kernel.at_squared_radius(np.asarray(r2)), (1, 0))
    table *= np.prod(np.array(reach) * 2 / count)
    for axis in range(len(reach)):
        table.cumsum(axis, out=table)
    return table
