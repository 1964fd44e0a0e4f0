"""The work that local regression does on one window, for NumPy and dask alike."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.chunks.windows import Halo, Job, Region, Window, within
from .arrays.angles import as_angles
from .arrays.blend import blend_reach, blended_fits
from .arrays.ladder import BATCH, FAST, Ladder
from .arrays.noise.model import HALO_CELLS, NoiseModel
from .arrays.pointwise import pointwise_levels
from .arrays.pooled import Choice, pooled_levels, widen_in_gaps
from .arrays.prepare import Inputs, Prepared, cautious, prepare
from .arrays.results import Quantity, Results
from .arrays.second_fit import narrow
from .arrays.slabs import pieces, rows_of, to_slabs, zero_slabs
from .arrays.specks import SPECK_MARGIN
from .arrays.stages import pooled_reach
from .arrays.weighting import weighting_reach
from .folds import folded

# A tile's cells and its longest side. Fine fits are in double precision and have longer stencils;
# the pointwise rule needs far more scratch still.
_FAST_TILE, _FINE_TILE, _POINTWISE_TILE = (2**22, 2**17), (2**21, 2**14), (2**19, 2**14)
_SERIES_TILE = 2**20  # the longest side of one that is folded
_TILE_HALOS = 5  # a tile of long profiles may double, to be so many halos long
_OVERLAP = 0.25
_SMALL_ITEM = 2**14  # batch items of fewer cells are fitted side by side


class Output(NamedTuple):
    """One result: of the value (`axis` None) or the slope along an axis, or an axis's bandwidth."""

    quantity: Quantity
    axis: int | None = None
    member: int = 0


@dataclass(frozen=True)
class WidthRule:
    """How each member of a family of fits gets its widths from the `ladders`.

    `pooled` chooses them with the noise scaled by each of `factors`, and `pointwise` by the
    published test. `maps` reads them from the inputs, and `rungs` takes each rung in turn.
    """

    name: Literal["pooled", "pointwise", "maps", "rungs"]
    ladders: Sequence[Ladder]
    factors: Sequence[float] = (1.0,)
    aim: int | None = None  # choose widths for the slope along this axis

    @property
    def members(self) -> int:
        return len(self.ladders[-1].widths if self.name == "rungs" else self.factors)

    @property
    def is_fast(self) -> bool:
        """Whether the widths are the pooled rule's, chosen now or earlier."""
        return self.ladders[0].precision == FAST


@dataclass(frozen=True)
class WindowFit:
    """A family of fits of one array, whose trailing axes are smoothed."""

    rule: WidthRule
    noise: NoiseModel
    outputs: Sequence[Output]
    degree: int
    level: float
    fill_gaps: bool
    inputs: Sequence[str]  # the fields of `Inputs`, and "map 0", "map 1", ... by axis

    def job(
        self, shape: Sequence[int], positions: Sequence[Array], dtype: Any
    ) -> tuple[Job, list[Halo]]:
        halos = [Halo()] * (len(shape) - len(positions))
        halos += [self._halo(axis, x) for axis, x in enumerate(positions)]
        size = np.dtype(dtype if self.rule.is_fast else float).itemsize
        job = Job(
            self,
            [dtype] * len(self.outputs),
            self._tile_cells(shape, halos),
            scratch_bytes=(80 if self._folds and shape[-1] >= _SMALL_ITEM else 6) * size,
            core_bytes=(8 + 10 * len(self.rule.factors)) * size,
        )
        return job, halos

    def _tile_cells(self, shape: Sequence[int], halos: Sequence[Halo]) -> int:
        slow = _POINTWISE_TILE if self.rule.name == "pointwise" else _FINE_TILE
        cells, longest = _FAST_TILE if self.rule.is_fast else slow
        longest = _SERIES_TILE if self._folds else longest
        lead = len(shape) - len(self.rule.ladders)
        a_halo = halos[lead].depth(shape[lead]) * math.prod(shape[lead + 1 :])
        cells = min(max(cells, _TILE_HALOS * a_halo), 2 * cells)
        return min(cells // len(self.rule.factors), longest * math.prod(shape) // max(shape))

    @property
    def _folds(self) -> bool:
        return self.rule.is_fast and len(self.rule.ladders) == 1

    @property
    def _needs_whole_profiles(self) -> bool:
        """Shadows do."""
        return self.noise.origin is not None and self.rule.is_fast

    def _halo(self, axis: int, positions: Array) -> Halo:
        ladders = self.rule.ladders
        if axis and self._needs_whole_profiles:
            return Halo(positions, float(np.ptp(positions)) + 1)
        reach = blend_reach(ladders[axis])
        if self.rule.name == "pooled":
            reach = max(reach, pooled_reach(ladders[axis]))
        if self.noise.kind != "estimated":
            reach += self.rule.is_fast * weighting_reach(ladders, axis)
            return Halo(positions, reach, 1 + SPECK_MARGIN)
        # At the far end of a wide kernel, the noise's own outermost data no longer matter.
        noise = self.noise.reach(ladders, axis)
        reach += max(noise - _OVERLAP * reach, weighting_reach(ladders, axis))
        return Halo(positions, min(reach, float(np.ptp(positions)) + 1), HALO_CELLS)

    def __call__(self, window: Window) -> None:
        """Prepare the data, choose the widths, fit, and fit again where that fell short."""
        for job, item in self._items(window):
            rule, named = job.rule, dict(zip(job.inputs, item.inputs, strict=True))
            core = job._with_margin(item)
            maps = [named.pop(name)[core] for name in job.inputs if name.startswith("map ")]
            dtype = item.outputs[0].dtype if rule.is_fast else np.dtype(float)
            data = prepare(
                Inputs(**named), job.noise, rule.ladders, item.positions, core, dtype, rule.is_fast
            )
            for members, own in job._groups(data):
                choice = job._choose(own, maps)
                fits = job._blend(own, choice.levels)
                if rule.name == "pooled" and rule.aim is None:
                    changed = narrow(own, choice.levels, fits, rule.factors)
                    fits = fits if changed is None else job._blend(own, changed, fits)
                    del changed
                job._write(own, choice, fits, members, job._holes(data, maps), item)

    def _items(self, window: Window) -> Iterator[tuple["WindowFit", Window]]:
        """Each item of the batch axes; or if they are small, all of them along one more axis."""
        count = len(self.rule.ladders)
        batch, shape = window.inputs[0].shape[:-count], window.inputs[0].shape[-count:]
        core, positions = window.core[-count:], window.positions[-count:]
        items = math.prod(batch)
        if items > 1 and math.prod(shape) < _SMALL_ITEM and count < 3 and self.noise.origin is None:
            inputs = [values.reshape(items, *shape) for values in window.inputs]
            layout = (slice(0, items), *core), (np.arange(float(items)), *positions)
            yield self._with_batch_axis(), Window(inputs, window.outputs, *layout, ())
            return
        for at in np.ndindex(batch):
            inputs, outputs = ([a[at] for a in own] for own in (window.inputs, window.outputs))
            item = Window(inputs, outputs, core, positions, ())
            yield from self._in_folds(item) if self._folds else [(self, item)]

    def _in_folds(self, series: Window) -> Iterator[tuple["WindowFit", Window]]:
        for part in folded(series, self.rule.ladders[0], self._halo(0, series.positions[0])):
            yield self._with_batch_axis() if len(part.core) > 1 else self, part

    def _with_batch_axis(self) -> "WindowFit":
        def after(axis: int | None) -> int | None:
            return None if axis is None else axis + 1

        noise = replace(
            self.noise,
            sizes=[1, *self.noise.sizes],
            correlation={axis + 1: rho for axis, rho in self.noise.correlation.items()},
            time_axis=after(self.noise.time_axis),
        )
        rule = replace(self.rule, ladders=[BATCH, *self.rule.ladders], aim=after(self.rule.aim))
        outputs = [output._replace(axis=after(output.axis)) for output in self.outputs]
        return replace(self, rule=rule, noise=noise, outputs=outputs)

    def _with_margin(self, item: Window) -> Region:
        """The core, and the cells beside it whose fits the tests for specks and shadows read."""
        margin, last = SPECK_MARGIN * (self.rule.name == "pooled"), item.core[-1]
        if self._needs_whole_profiles:
            margin = len(item.positions[-1])
        stop = min(last.stop + margin, len(item.positions[-1]))
        return (*item.core[:-1], slice(max(last.start - margin, 0), stop))

    @property
    def _axes(self) -> list[int | None]:
        """None for the value, and the axis of each slope."""
        slopes = {o.axis for o in self.outputs if o.axis is not None and o.quantity != "bandwidth"}
        return [None, *sorted(slopes)]

    @property
    def _has_errors(self) -> bool:
        return any(output.quantity == "stderr" for output in self.outputs)

    def _blend(self, data: Prepared, levels: Array, out: Sequence[Array] = ()) -> list[Array]:
        derivatives, fits = [data.components[0].orders(axis) for axis in self._axes], []
        for own, fit in zip_longest(data.components, out):
            fits.append(blended_fits(own, levels, self.degree, derivatives, self._has_errors, fit))
        return fits

    def _write(
        self,
        data: Prepared,
        choice: Choice,
        fits: Sequence[Array],
        members: Sequence[int],
        holes: Array | None,
        item: Window,
    ) -> None:
        axes, errors, first = self._axes, self._has_errors, data.components[0]
        fit = as_angles(fits[0], fits[1], len(axes), errors) if self.noise.period else fits[0]
        pairs = zip(self.outputs, item.outputs, strict=True)
        ordered = sorted(pairs, key=lambda pair: pair[0].quantity in ("lower", "upper"))
        kept = within(item.core, first.core)
        has_rows = item.outputs[0].ndim == len(kept)  # unless they have several batch axes
        for piece in pieces(first.core_shape) if has_rows else [slice(0, len(fit))]:
            rows = rows_of(piece)
            part = data.within(rows), choice.within(piece), fit[piece]
            gaps = None if holes is None else holes[rows]
            for place, member in enumerate(members):
                results = Results(*part, axes, place, errors, self.level, gaps, kept)
                for output, out in ordered:
                    if output.member == member:
                        results.write(output.quantity, output.axis, out[rows])

    def _groups(self, data: Prepared) -> Iterator[tuple[Sequence[int], Prepared]]:
        """The members that share their sums. Those with fixed widths share none."""
        if self.rule.name != "rungs":
            yield range(self.rule.members), data
            return
        for member in range(self.rule.members):
            ladders = [own.only(member) for own in self.rule.ladders]
            components = [replace(own, ladders=ladders) for own in data.components]
            yield [member], data._replace(components=components)

    def _choose(self, data: Prepared, maps: Sequence[Array]) -> Choice:
        rule, first = self.rule, data.components[0]
        if rule.name == "rungs":
            return Choice(zero_slabs(len(first.shape), first.core_shape, first.dtype))
        if rule.name == "maps":
            levels = np.zeros((len(first.shape), *first.core_shape), first.dtype)
            for axis, widths in zip(first.axes, maps, strict=True):
                levels[axis] = first.ladders[axis].level_of(widths)
            return Choice(to_slabs(levels))
        deepest = None
        with cautious(data):
            for own in reversed(data.components):
                if rule.name == "pooled":
                    choice = pooled_levels(own, rule.factors, rule.aim)
                else:
                    choice = Choice(to_slabs(pointwise_levels(own)))
                if deepest is not None:
                    np.maximum(choice.levels, deepest, out=choice.levels)
                deepest = choice.levels
        if self.fill_gaps and data.missing is not None:
            widen_in_gaps(first, choice.levels)
        return choice

    def _holes(self, data: Prepared, maps: Sequence[Array]) -> Array | None:
        """The cells that get no result: missing ones, and those for which a map has no width."""
        masks = [np.isnan(widths) for widths in maps]
        if data.missing is not None and not self.fill_gaps:
            masks.append(data.missing)
        return reduce(np.logical_or, masks) if masks else None
