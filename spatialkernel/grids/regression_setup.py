"""From a labelled array and a user's options to a regression, and back to a Dataset."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from .._labels.axes import Axis, Dims, find_axes, listed, resolve_dim
from .._labels.metadata import describe, float_dtype, labelled, per, sorted_values
from .._numerics.regression.ladder import Ladder, Precision
from .._numerics.regression.window import NoiseModel
from .regression_job import Output, Regression

Noise = float | str | np.ndarray | xr.DataArray | xr.Dataset | None
Correlations = Mapping[Any, Sequence[float]] | None

MAX_DIMS = 3
FWHM = float(np.sqrt(8 * np.log(2)))  # of a Gaussian, in standard deviations


@dataclass(frozen=True)
class Problem:
    """An array, its smoothed axes with time first, and what the user calls them."""

    data: xr.DataArray
    axes: Sequence[Axis]
    names: Sequence[Hashable]
    slopes: Mapping[Hashable, int]

    @classmethod
    def of(cls, data: xr.DataArray, dim: Dims, slope: Dims = None) -> "Problem":
        if not isinstance(data, xr.DataArray):
            raise TypeError(f"data is a {type(data).__name__}; wrap it in an xarray.DataArray")
        float_dtype(data.dtype)
        names = listed(dim) if dim is not None else [d for d in data.dims if not _is_label(data, d)]
        if not 1 <= len(names) <= MAX_DIMS:
            raise ValueError(f"dim={names!r} must name one to three of {list(data.dims)}")
        if not data.size:
            raise ValueError(f"data has no cells: its sizes are {dict(data.sizes)}")
        pairs = sorted(
            zip(find_axes(data, names), names, strict=True), key=lambda p: not is_time(p[0])
        )
        problem = cls(data, *zip(*pairs, strict=True), {})
        slopes = {name: problem.index(name, "slope") for name in listed(slope)}
        for name, axis in slopes.items():
            if np.ptp(problem.axes[axis].positions) == 0:
                raise ValueError(f"slope={name!r} needs two positions along it; there is one")
        return cls(data, problem.axes, problem.names, slopes)

    def index(self, name: Hashable, argument: str) -> int:
        dims, dim = [axis.dim for axis in self.axes], resolve_dim(self.data, name, argument)
        if dim not in dims:
            raise ValueError(f"{argument}={name!r} is not among the smoothed dims {dims}; add it")
        return dims.index(dim)

    @property
    def dims(self) -> list[Hashable]:
        smoothed = [axis.dim for axis in self.axes]
        return [dim for dim in self.data.dims if dim not in smoothed] + smoothed

    def values(self, field: Any, argument: str) -> Any:
        """A number or array that goes with the data, laid out as the data are for the job."""
        data = self.data
        if not isinstance(field, xr.DataArray):
            field = np.ma.filled(field.astype(float), np.nan) if np.ma.isMA(field) else field
            field = field if hasattr(field, "shape") else np.asarray(field)
            if field.shape != data.shape[data.ndim - field.ndim :]:
                raise ValueError(
                    f"{argument} has shape {field.shape}; give the data's, {data.shape}"
                )
            field = xr.DataArray(field, dims=data.dims[data.ndim - field.ndim :])
        try:
            field = xr.align(data, field, join="exact", copy=False)[1]
            variable = field.variable.set_dims(dict(data.sizes))
        except ValueError as error:
            raise ValueError(f"{argument} must lie on the data's grid: {error}") from None
        return sorted_values(xr.DataArray(variable), self.dims, self.axes)

    def outputs(self) -> dict[str, Output]:
        """The variables of a fit."""
        parts = ("estimate", "stderr", "lower", "upper")
        outputs = {part: Output(part) for part in (*parts, "noise")}  # type: ignore[arg-type]
        for axis, name in enumerate(self.names):
            outputs[f"bandwidth_{name}"] = Output("bandwidth", axis)
        for name, axis in self.slopes.items():
            for part in parts:
                outputs[f"slope_{name}_{part}".removesuffix("_estimate")] = Output(part, axis)  # type: ignore[arg-type]
        return outputs

    def run(self, job: Regression, extra: Sequence[Any]) -> list[xr.DataArray]:
        """The job's outputs, labelled."""
        arrays = [sorted_values(self.data, self.dims, self.axes), *extra]
        positions = [axis.positions for axis in self.axes]
        results = job.run(arrays, positions, float_dtype(self.data.dtype))
        return [
            labelled(values, self.data, self.dims, self.axes, self._attrs(output, job))
            for values, output in zip(results, job.outputs, strict=True)
        ]

    def dataset(
        self, names: Sequence[str], job: Regression, extra: Sequence[Any], attrs: dict[str, Any]
    ) -> xr.Dataset:
        results = zip(names, self.run(job, extra), strict=True)
        return xr.Dataset({name: r.variable for name, r in results}, self.data.coords, attrs)

    def _attrs(self, output: Output, job: Regression) -> dict[str, Any]:
        what, units = describe(self.data), str(self.data.attrs.get("units", ""))
        if output.axis is not None:
            axis, ladder = self.axes[output.axis], job.ladders[output.axis]
            if output.quantity == "bandwidth":
                name = f"kernel standard deviation along {axis.name}"
                return {"long_name": name, "units": axis.units, "widths": list(ladder.widths)}
            what, units = f"slope of {what} along {axis.name}", per(units, axis.units)
        interval = f"end of the {100 * job.level:g}% interval for {what}"
        names = {
            "estimate": f"smoothed {what}" if output.axis is None else what,
            "stderr": f"standard error of the {'smoothed ' * (output.axis is None)}{what}",
            "lower": f"lower {interval}",
            "upper": f"upper {interval}",
            "noise": f"standard deviation of the noise in {what}",
        }
        return {"long_name": names[output.quantity], "units": units}

    def noise(
        self, noise: Noise, noise_dim: Hashable | None, correlation: Correlations
    ) -> tuple[NoiseModel, list[Any]]:
        """The noise model, and the array of standard deviations if they are given."""
        sizes = [len(axis.positions) for axis in self.axes]
        lags = {self.index(k, "correlation"): _lags(v) for k, v in (correlation or {}).items()}
        if noise is None:
            return NoiseModel("estimated", self._independent(noise_dim), sizes, lags), []
        if isinstance(noise, str):
            if noise.lower() != "poisson":
                raise ValueError(f"noise={noise!r} is unknown; give None, an sd or 'poisson'")
            _refuse_negative(
                sorted_values(self.data, self.dims, self.axes), "noise='poisson' needs counts"
            )
            return NoiseModel("poisson", (), sizes, lags), []
        if np.ndim(noise) == 0 and not hasattr(noise, "dims") and not 0 < noise < np.inf:
            raise ValueError(f"noise={noise!r} must be a positive, finite standard deviation")
        sd = self.values(noise, "noise")
        _refuse_negative(sd, "noise is a standard deviation")
        return NoiseModel("given", (), sizes, lags), [sd]

    def _independent(self, noise_dim: Hashable | None) -> list[int]:
        """The axes along which the noise may be independent: the named one, time, or any."""
        long = [k for k, axis in enumerate(self.axes) if len(axis.positions) > 2]
        if not long:
            raise ValueError(
                f"estimating the noise needs three cells along one of {list(self.names)}; "
                "give its standard deviation as noise="
            )
        if noise_dim is None:
            return [0] if long[0] == 0 and is_time(self.axes[0]) else long
        if self.index(noise_dim, "noise_dim") not in long:
            raise ValueError(f"noise_dim={noise_dim!r} needs at least three cells; name another")
        return [self.index(noise_dim, "noise_dim")]


def is_time(axis: Axis) -> bool:
    return axis.is_time or str(axis.name).lower() == "time"


def spacing(axis: Axis) -> float:
    """Clock jitter must not change the widths, so a step in seconds is rounded."""
    return float(f"{axis.spacing:.2g}") if axis.is_time else axis.spacing


def ladder(axis: Axis, widths: Sequence[float], precision: Precision) -> Ladder:
    """Along time, nodes are tied to the clock, so a day alone agrees with its month.

    Elsewhere they are tied to the axis's middle, so its direction and origin do not matter.
    """
    anchor = -axis.origin if is_time(axis) else (axis.positions[0] + axis.positions[-1]) / 2
    return Ladder(tuple(map(float, widths)), spacing(axis), float(anchor), precision)


def check_level(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level={level!r} must lie between 0 and 1, such as 0.95")
    return float(level)


def settings(method: str, problem: Problem, job: Regression, **more: Any) -> dict[str, Any]:
    """A result's attributes."""
    common = {"noise": job.noise.kind, "level": job.level, "fill_gaps": int(job.fill_gaps)}
    return {"method": method, "dims": " ".join(map(str, problem.names)), **common, **more}


def over_variables(
    dataset: xr.Dataset, needed: Sequence[Hashable], fit: Callable[[xr.DataArray], xr.Dataset]
) -> xr.Dataset:
    """Fit each numeric variable that has the needed dimensions; the others are carried over."""
    result, fitted = dataset.copy(), False
    result.encoding = {}
    for name, data in dataset.data_vars.items():
        has_dims = all(dim in data.dims or dim in data.coords for dim in needed)
        if data.dtype.kind in "biuf" and data.ndim and has_dims:
            own = fit(data)
            result = result.drop_vars(name).assign({f"{name}_{k}": v for k, v in own.items()})
            result.attrs, fitted = own.attrs, True
    if not fitted:
        raise ValueError(f"no numeric variable among {list(dataset)} has the dims {list(needed)}")
    return result


def for_variable(option: Any, data: xr.DataArray) -> Any:
    """A Dataset of options holds one for each variable, under its name."""
    if not isinstance(option, xr.Dataset):
        return option
    if data.name not in option:
        raise ValueError(f"noise has no variable {data.name!r}; it holds {list(option)}")
    return option[data.name]


def _is_label(data: xr.DataArray, dim: Hashable) -> bool:
    """Whether a dimension lists names, such as channels, between which nothing can be smoothed."""
    return dim in data.coords and data.size > 0 and isinstance(data[dim].values[0], str | bytes)


def _lags(values: Sequence[float]) -> tuple[float, ...]:
    lags = np.atleast_1d(np.asarray(values, float))
    if lags.ndim != 1 or not (np.abs(lags) <= 1).all():
        raise ValueError(f"correlation={values!r} must list values in [-1, 1] for lags 1, 2, ...")
    return tuple(lags.tolist())


def _refuse_negative(values: Any, reason: str) -> None:
    """Lazy arrays cannot be checked without computing them."""
    if isinstance(values, np.ndarray) and ((values < 0) & (values > -np.inf)).any():
        raise ValueError(
            f"{reason}, but there is a value of {np.nanmin(values):g}; mask or mend it"
        )
