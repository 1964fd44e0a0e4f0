"""From one window of raw values to observations that are ready to fit."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from .angles import refuse_folded
from .correlation import Correlation
from .ladder import Ladder
from .noise.jitter import Jitter, find_jitter
from .noise.model import EstimatedNoise, NoiseModel, estimate_noise
from .noise.spikes import add_spikes
from .sample import VALUES, VARIANCE, WEIGHTS, Observations, empty_fields
from .shadows import Strips
from .weighting import cell_weights, profile_weights
from .wild import Wild, set_aside

_SUBSAMPLE = 4096  # cells, from which the units are chosen
_LARGEST = 2.0**48  # in those units; larger values could not be squared
_OFFSET = 30  # typical deviations: values further from zero are taken about their median


class Inputs(NamedTuple):
    """A window of each array that a fit reads."""

    values: Array
    noise: Array | None = None  # its standard deviation
    mask: Array | None = None  # not zero where data count
    counts: Array | None = None  # a cell is the mean of so many values; `noise` is that of one


class Prepared(NamedTuple):
    """Observations of (values - offset) / scale. With a period they are its cosine and sine."""

    inputs: Inputs
    components: list[Observations]
    offset: float
    scale: float
    is_clipped: bool
    missing: Array | None  # over the core
    noise: EstimatedNoise | None
    strips: Strips | None  # of a curtain, which may have shadows
    wild: Wild | None
    jitter: Jitter | None

    def within(self, rows: slice) -> "Prepared":
        """With these rows of the core as the core."""
        return self._replace(
            components=[own.within(rows) for own in self.components],
            missing=None if self.missing is None else self.missing[rows],
            wild=self.wild and self.wild.within([rows]),
        )

    def restore(self, estimate: Array) -> None:
        """Give the core's estimate, once scaled back, what else was taken from the data."""
        if self.offset:
            estimate += self.offset
        if self.wild is not None:
            estimate[self.wild.cells] += self.wild.heights * self.scale
        if self.is_clipped or len(self.components) > 1:
            raw = self.inputs.values[self.components[0].core]
            if self.is_clipped:
                np.copyto(estimate, raw, where=np.abs(raw - self.offset) > _LARGEST * self.scale)
            else:
                period = 2 * math.pi * self.scale
                estimate += period * np.nan_to_num(
                    np.rint((raw - estimate) / period), posinf=0, neginf=0
                )


def prepare(
    inputs: Inputs,
    model: NoiseModel,
    ladders: Sequence[Ladder],
    positions: Sequence[Array],
    core: tuple[slice, ...],
    dtype: np.dtype,
    adaptive: bool,
) -> Prepared:
    """The inputs are left untouched. If the widths are `adaptive`, cells that are far noisier count
    less, wild ones are set aside, and a curtain may have shadows.
    """
    present = _present(inputs)
    if model.period is None and inputs.counts is None:
        refuse_folded(inputs.values, present)
    offset, scale = _units(inputs.values, present, model)
    fields = empty_fields(3, inputs.values.shape, dtype)
    data = Observations(ladders, positions, core, fields[:WEIGHTS], counts=model.kind == "poisson")
    is_clipped = _normalise(inputs.values, present, offset, scale, data.field(VALUES))
    noise, wild = None, None
    if model.kind == "estimated":
        noise = estimate_noise(data.field(VALUES), ladders, positions, model)
    _fill_variance(data, noise, inputs.noise, scale, model)
    is_curtain = adaptive and model.origin is not None and not model.period
    jitter = _take_jitter(data, noise) if is_curtain and noise is not None else None
    weights = present if inputs.counts is None else inputs.counts
    if adaptive and inputs.counts is None:
        data.profile_weights = profile_weights(noise)
        if inputs.noise is not None or _add_heavy_tails(data, noise, model):
            own = cell_weights(data.field(VALUES), data.field(VARIANCE), ladders, positions)
            weights = weights if own is None else own
        wild = None if model.period else set_aside(data)
    components, stores = [data], [fields]
    if model.period:
        stores.append(fields.copy())
        components.append(replace(data, fields=stores[1][:WEIGHTS]))
        for each, function in zip(components, (np.cos, np.sin), strict=True):
            function(each.field(VALUES), out=each.field(VALUES))
    if weights is not None:
        for each, store in zip(components, stores, strict=True):
            each.fields = store
            _weigh(each, present, weights, is_mean=inputs.counts is not None)
    strips = Strips(data, offset / scale, model) if is_curtain else None
    missing = None if present is None else ~present[core]
    return Prepared(
        inputs, components, offset, scale, is_clipped, missing, noise, strips, wild, jitter
    )


@contextmanager
def cautious(data: Prepared) -> Iterator[None]:
    """Within the block, the variance is smaller where it is in doubt."""
    noise, fields = data.noise, [own.field(VARIANCE) for own in data.components]
    if noise is None or noise.level.caution.max() <= 1:
        yield
        return
    factor = noise.blocks.at_cells(noise.level.caution, [slice(None)] * fields[0].ndim)
    for field in fields:
        field /= factor
    yield
    for field in fields:
        field *= factor


def _present(inputs: Inputs) -> Array | None:
    """None if all cells are. One whose given noise is not finite is missing."""
    present = np.isfinite(inputs.values)
    if inputs.noise is not None:
        present &= np.isfinite(inputs.noise)
    if inputs.mask is not None:
        present &= inputs.mask > 0
    return None if present.all() else present


def _units(values: Array, present: Array | None, model: NoiseModel) -> tuple[float, float]:
    """An offset and a scale that keep sums accurate. A power of two scales without rounding."""
    if model.period:
        return 0.0, model.period / (2 * math.pi)
    if model.kind == "poisson":
        return 0.0, 1.0
    stride = max(int((values.size / _SUBSAMPLE) ** (1 / values.ndim)), 1) | 1
    for index in (slice(None, None, stride),) * values.ndim, (...,):
        some = (values[index] if present is None else values[index][present[index]]).astype(float)
        centre = float(np.quantile(some, 0.5, method="lower")) if some.size else 0.0
        deviations = np.abs(some[some != centre] - centre)
        if deviations.size:
            typical = float(np.median(deviations))
            limit = np.finfo(np.result_type(values, "f4")).maxexp - 4
            exponent = min(max(math.frexp(typical)[1], -limit), limit)
            return centre * (abs(centre) > _OFFSET * typical), 2.0**exponent
    return centre, 1.0


def _normalise(raw: Array, present: Array | None, offset: float, scale: float, out: Array) -> bool:
    """Returns whether any value had to be clipped."""
    with np.errstate(over="ignore", invalid="ignore"):
        np.multiply(
            np.subtract(raw, offset, dtype=out.dtype) if offset else raw,
            1 / scale,
            out=out,
            dtype=out.dtype,
        )
    if present is not None:
        np.copyto(out, np.nan, where=~present)
    is_clipped = bool(max(np.fmax.reduce(out, None), -np.fmin.reduce(out, None)) > _LARGEST)
    if is_clipped:
        out.clip(-_LARGEST, _LARGEST, out=out)
    return is_clipped


def _fill_variance(
    data: Observations,
    noise: EstimatedNoise | None,
    sd: Array | None,
    scale: float,
    model: NoiseModel,
) -> None:
    values, variance = data.field(VALUES), data.field(VARIANCE)
    if model.correlation:
        anywhere = [np.zeros(size, np.int64) for size in data.shape]
        shape = (-1,) + (1,) * len(anywhere)
        data.correlation = Correlation(
            anywhere, {a: np.reshape(rho, shape) for a, rho in model.correlation.items()}
        )
    if noise is not None:
        for part in noise.blocks.parts():
            index = (part.cells, *[slice(None)] * (values.ndim - 1))
            noise.variance(values[part.cells], index, variance[part.cells])
        if noise.has_holes:
            np.nan_to_num(variance, copy=False)
        data.correlation = noise.correlation
    elif sd is None:
        refuse_other_than_counts(values)
        variance[...] = values
    else:
        refuse_negative_noise(sd)
        _normalise(sd, None, 0.0, scale, variance)
        variance *= variance


def refuse_other_than_counts(values: Array) -> None:
    strange = (values < 0) | (np.abs(values - np.rint(values)) > 1e-3)
    if strange.any():
        raise ValueError(
            f"noise='poisson' needs counts, but there is a value of {values[strange][0]:g}; for "
            "rates, means or counts less a background, leave noise out to have it estimated"
        )


def refuse_negative_noise(sd: Array) -> None:
    if (negative := (sd < 0) & (sd > -np.inf)).any():
        raise ValueError(
            f"noise is a standard deviation, but there is a value of {sd[negative][0]:g}; "
            "mask or mend it"
        )


def _take_jitter(data: Observations, noise: EstimatedNoise) -> Jitter | None:
    values = data.field(VALUES)
    if (jitter := find_jitter(values, data.field(VARIANCE), noise)) is not None:
        values -= jitter.offset
    return jitter


def _add_heavy_tails(data: Observations, noise: EstimatedNoise | None, model: NoiseModel) -> bool:
    """Whether there are any."""
    if noise is None or not noise.level.heavy.any():
        return False
    heavy = noise.blocks.at_cells(noise.level.heavy, [slice(None)] * len(data.shape))
    add_spikes(data.field(VALUES), heavy, model.long_axes(data.ladders)[0], data.field(VARIANCE))
    return True


def _weigh(data: Observations, present: Array | None, weights: Array, is_mean: bool) -> None:
    own, values, variance = (data.field(k) for k in (WEIGHTS, VALUES, VARIANCE))
    own[...] = weights
    if present is not None:
        missing = ~present
        for field in own, values, variance:
            np.copyto(field, 0, where=missing)
    if weights is not present:
        values *= own
        variance *= own if is_mean else own * own
