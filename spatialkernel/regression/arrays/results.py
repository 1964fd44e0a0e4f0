"""From a window's fits to its outputs, in the data's units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Literal

import numpy as np

from ..._core.arrays import Array
from .intervals import CHANCE_EVIDENCE, FOR_SLOPES, FOR_VALUES, Unresolved, half_width
from .noise.blocks import mean
from .pooled import Choice
from .prepare import Prepared
from .shadows import Shadows
from .slabs import from_slabs

Quantity = Literal["estimate", "stderr", "lower", "upper", "noise", "bandwidth"]


@dataclass
class Results:
    """One member's value (axis None) and slopes along `axes`."""

    data: Prepared
    choice: Choice
    fits: Array  # as `blended_fits` gives them
    axes: Sequence[int | None]
    member: int
    has_errors: bool
    level: float
    holes: Array | None
    kept: tuple[slice, ...]  # the part of the core that outputs cover
    _written: dict[tuple[str, int | None], Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._observed = self.data.components[0]
        # Not cached properties, for which all threads share one lock before Python 3.12.
        self._shadows: Shadows | None = None
        self._known_variances: tuple[Array, Array] | None = None
        self._known_unresolved: Unresolved | None = None

    def write(self, quantity: Quantity, axis: int | None, out: Array) -> None:
        """An interval's ends come after the other quantities, and the noise after the estimate."""
        data = self._observed
        is_whole = out.size == math.prod(data.core_shape)
        is_direct = is_whole and out.flags.c_contiguous and out.dtype == data.dtype
        own = out.reshape(data.core_shape) if is_direct else self._empty()
        if quantity in ("lower", "upper"):
            combine = np.add if quantity == "upper" else np.subtract
            combine(self._written["estimate", axis], self._half_width(axis), out=own)
        elif quantity == "bandwidth":
            assert axis is not None
            data.ladders[axis].width_at(self._levels(axis, own))
        elif quantity == "noise":
            self._noise(own)
        else:
            self._fitted(quantity == "stderr", axis, own)
        if data.counts and axis is None:
            own.clip(0, None, out=own)
        if self.holes is not None:
            np.copyto(own, np.nan, where=self.holes)
        self._written[quantity, axis] = own
        if not is_direct:
            out[...] = own[self.kept].reshape(out.shape)

    def _empty(self) -> Array:
        return np.empty(self._observed.core_shape, self._observed.dtype)

    def _step(self, axis: int | None) -> float:
        return 1 if axis is None else self._observed.ladders[axis].spacing

    def _fitted(self, is_error: bool, axis: int | None, out: Array) -> None:
        data, first = self.data, self.member * (1 + self.has_errors) + is_error
        place = first * len(self.axes) + self.axes.index(axis)
        from_slabs(self.fits, place, out, data.scale / self._step(axis))
        if is_error and data.noise is not None and data.noise.has_holes:
            out[np.isnan(self._variance())] = np.nan
        elif not is_error and axis is None:
            data.restore(out)
            profiles = self._observed.core[0]
            if data.strips is not None and (rows := data.strips.rows(profiles)).size:
                levels = self._levels(0, self._empty())[rows]
                widths = self._observed.ladders[0].width_at(levels) / self._step(0)
                self._shadows = data.strips.darken(profiles, out, widths, data.scale)
        if is_error and axis is None and data.wild is not None:
            out[data.wild.cells] = np.hypot(out[data.wild.cells], data.wild.errors * data.scale)
        if is_error and not axis and data.jitter is not None:
            error = data.jitter.error(self._observed.core[0], axis is not None)
            np.hypot(out, error * (data.scale / self._step(axis)), out=out)

    def _levels(self, axis: int, out: Array) -> Array:
        return from_slabs(self.choice.levels, self.member * out.ndim + axis, out)

    def _noise(self, out: Array) -> None:
        if self._observed.counts:
            np.sqrt(self._written["estimate", None], out=out)
        elif self.data.noise is None:
            out[...] = self.data.inputs.noise[self._observed.core]  # type: ignore[index]
        else:
            np.sqrt(self._variance(), out=out)
            if self.data.jitter is not None:
                np.hypot(out, self.data.jitter.sd[self._observed.core[0]], out=out)
            out *= self.data.scale

    def _variance(self) -> Array:
        return self._variances()[0]

    def _variances(self) -> tuple[Array, Array]:
        """Of estimated noise at the estimate's signal; and how much more shot noise could add."""
        data, noise = self.data, self.data.noise
        assert noise is not None
        if self._known_variances is not None:
            return self._known_variances
        signal = self._written["estimate", None] * (1 / data.scale)
        if data.offset:
            signal -= data.offset / data.scale
        variance, most = self._empty(), self._empty()
        noise.variance(signal, self._observed.core, variance, most)
        self._known_variances = variance, most
        return variance, most

    def _half_width(self, axis: int | None) -> Array:
        if ("half", axis) not in self._written:
            error, z = self._written["stderr", axis], NormalDist().inv_cdf((1 + self.level) / 2)
            if self.choice.evidence is None:
                half = z * error
            else:
                allowances = FOR_VALUES if axis is None else FOR_SLOPES
                if self.data.noise is None:
                    allowances = allowances._replace(doubt=0)
                self._known_unresolved = self._known_unresolved or self._unresolved()
                half = half_width(error, self._known_unresolved, allowances, self._step(axis), z)
            if axis is None and self._shadows is not None:
                rows, borrowed, doubt = self._shadows
                half[rows] = np.hypot(half[rows], np.minimum((z + 1) * doubt, 1) * borrowed)
            self._written["half", axis] = half
        return self._written["half", axis]

    def _unresolved(self) -> Unresolved:
        choice, noise = self.choice, self._written["noise", None]
        assert choice.evidence is not None and choice.floors is not None
        evidence = from_slabs(choice.evidence, 0, self._empty())
        evidence -= len(self._observed.axes) + CHANCE_EVIDENCE
        shot = np.ones_like(noise) if self.data.noise is None else self._variances()[1]
        averaged = mean(self._written["stderr", None], noise)
        return Unresolved(
            averaged, noise, evidence, choice.floors.texture_at(self._observed.core), shot
        )
