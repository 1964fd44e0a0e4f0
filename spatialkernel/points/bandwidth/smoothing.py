"""The kernel that a call asks for: its family, and a width that is given or chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.arrays.constants import FWHM_PER_BANDWIDTH
from ..._core.widths import checked_covariance, named_widths
from ..arguments import KernelName, check_choice
from ..arrays.kernels import POWERS, RadialKernel, compact_radius
from ..inputs.calendars import CalendarStep
from ..inputs.space import Space
from ..inputs.study import Study
from .abramson import assign_rungs
from .given import OwnWidths
from .selectors import SELECTORS, Selectors, selector_named, trials_of


@dataclass(frozen=True)
class Smoothing:
    """`deviations` are the kernel's along each axis, and `attrs` record it in a result.

    If each point has its own width, `kernel` has their geometric mean, and `rungs` is the ladder
    of kernels between which they lie; otherwise it holds the one kernel, under None.
    """

    kernel: RadialKernel
    deviations: Array
    rungs: Mapping[Any, RadialKernel]
    attrs: dict[str, Any]


def choose_smoothing(
    study: Study,
    bandwidth: Any,
    *,
    fwhm: Any = None,
    radius: Any = None,
    kernel: str = "gaussian",
    adaptive: bool | None = False,
    selectors: Selectors = SELECTORS,
) -> Smoothing:
    """The first of `selectors` is the default bandwidth, which `fwhm` or `radius` replaces."""
    check_choice("kernel", kernel, KernelName)
    power, has_column = POWERS[kernel], "width" in study.pattern.units
    if adaptive and (power or has_column):
        other = "widths from a column" if has_column else f"kernel={kernel!r}; use 'gaussian'"
        raise ValueError(f"adaptive=True does not work with {other}")
    argument, value = one_width(bandwidth, fwhm, radius, next(iter(selectors)))
    attrs: dict[str, Any] = {"kernel": kernel}
    own = OwnWidths.of(study, argument) if has_column else None
    if argument == "bandwidth" and is_selector(value) and not own:
        select = selector_named(value, selectors, argument)
        selection = select(trials_of(study, False if power else adaptive))
        covariance, adaptive = np.diag(selection.deviations**2), adaptive or selection.adaptive
        attrs["bandwidth_selector"] = value
    else:
        crs = None if study.named_crs and not study.is_sphere else study.source_crs
        covariance = given_covariance(study.space, own.mean if own else value, argument, crs)
        covariance /= _deviations_in(argument, power, len(study.space)) ** 2
    chosen, deviations = RadialKernel.of(covariance, power), np.sqrt(np.diag(covariance))
    study.allow_flat(deviations)
    rungs: Mapping[Any, RadialKernel] = {None: chosen}
    if own or adaptive:
        rungs = own.assign_rungs(study, chosen) if own else assign_rungs(study, chosen)
    attrs |= _recorded(study, chosen, covariance) | {"adaptive": int(bool(adaptive))}
    return Smoothing(chosen, deviations, rungs, attrs)


def one_width(bandwidth: Any, fwhm: Any, radius: Any, default: str) -> tuple[str, Any]:
    given = {name: v for name, v in {"fwhm": fwhm, "radius": radius}.items() if v is not None}
    if not given or not (is_selector(bandwidth) and bandwidth == default):
        given["bandwidth"] = bandwidth
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} each set the kernel's width; give only one")
    return given.popitem()


def _deviations_in(argument: str, power: int, ndim: int) -> float:
    """How many standard deviations the width that this argument gives is."""
    if argument == "bandwidth":
        return 1.0
    if power:
        radius = compact_radius(ndim, power)
        return radius if argument == "radius" else 2 * radius * (1 - 0.5 ** (1 / power)) ** 0.5
    if argument == "radius":
        raise ValueError("a Gaussian kernel has no radius; add kernel='quartic', or give bandwidth")
    return FWHM_PER_BANDWIDTH


def _recorded(study: Study, kernel: RadialKernel, covariance: Array) -> dict[str, Any]:
    deviations = np.sqrt(np.diag(covariance))
    attrs: dict[str, Any] = dict(named_widths(study.space.names, deviations))
    attrs["bandwidth"] = compact(deviations)
    attrs["bandwidth_units"] = " ".join(dict.fromkeys(study.space.units)).strip()
    if kernel.shear is not None:
        attrs["covariance"] = covariance.ravel().tolist()
    elif kernel.power:
        attrs["radius"] = compact(kernel.widths)
    return attrs | ({"period": study.space.period} if study.space.period else {})


def is_selector(bandwidth: Any) -> bool:
    """Words are selectors; text with digits is a length or a duration."""
    has_no_digit = isinstance(bandwidth, str) and not any(map(str.isdigit, bandwidth))
    return has_no_digit and not CalendarStep.parse(bandwidth)


def is_chosen(bandwidth: Any, *others: Any) -> bool:
    """Whether a selector is to choose the width, since none of the `others` gives it."""
    return is_selector(bandwidth) and all(other is None for other in others)


def compact(widths: Array) -> Any:
    """One number if all are equal, else a list, which netCDF and Zarr can both hold."""
    return float(widths[0]) if (widths == widths[0]).all() else widths.tolist()


def given_covariance(space: Space, value: Any, argument: str, crs: Any) -> Array:
    """A covariance from a number, one for each axis, a mapping, or a matrix.

    `crs` is the points' own, unless the user named another to work in.
    """
    if np.ndim(np.array(value, object)) == 2:
        covariance = checked_covariance(value, space.names, argument).astype(float)
    else:
        widths = space.widths(value, argument)
        if np.abs(np.log10(widths)).max() > 40:
            raise ValueError(f"{argument}={value!r} must lie between 1e-40 and 1e40")
        covariance = np.diag(widths**2)
    is_bare = crs is not None and not isinstance(value, str)
    if is_bare and crs.is_geographic and np.diag(covariance)[:2].min() < 1:
        raise ValueError(
            f"{argument}={value!r} looks like degrees, but widths are in metres on the ground, "
            "and a degree is about 111 km; for a width under 1 m, name a projection with crs="
        )
    return covariance
