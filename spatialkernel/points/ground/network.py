"""The intensity of points along a network of lines, per unit length."""

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ..._core.arrays import Array
from ..._core.arrays.constants import FWHM_PER_BANDWIDTH
from ..._core.crs import as_crs, is_distorted, length_unit, transform, working_crs
from ..._core.units import converts, factor
from ..bandwidth.smoothing import given_covariance, is_selector, one_width
from ..blocks import PointBlock, merge
from ..inputs.patterns import Pattern, drop_missing
from ..inputs.space import Space
from ..labels import by_category, indexed, labelled
from ..layout import read_places
from .chains import Chains
from .network_heat import ELEMENTS_A_WIDTH, NetworkHeat
from .network_width import likeliest_width
from .segments import extent_of, geometries_of, segments_of

if TYPE_CHECKING:
    import geopandas

MAX_PIECES = 2**25
_WIDEST = 100  # times the network's length
_FARTHEST_SNAP = 0.1  # of the network's diagonal, by default
_NOTABLE_MOVE = 0.1  # widths


@dataclass(frozen=True)
class Network:
    """Lines in the working plane. `labels` are those of the rows that they came from."""

    chains: Chains
    labels: pd.Index
    crs: Any
    points_crs: Any
    space: Space

    @classmethod
    def read(cls, network: Any, pattern: Pattern, crs: Any) -> "Network":
        if len(pattern.space) != 2 or any(pattern.space.times):
            raise ValueError(f"network needs points with an x and a y, not {pattern.space.names}")
        found = geometries_of(network, "network")
        segments, owners = segments_of(found[0], "network")
        requested = as_crs(crs, "crs")
        source = found[1] or pattern.crs or requested
        if requested is source and requested is not None and is_distorted(requested):
            requested = None
        plane = working_crs(source, requested, extent_of(segments))
        segments = transform(segments.reshape(-1, 2), source, plane).reshape(-1, 2, 2)
        is_table = isinstance(network, pd.DataFrame | pd.Series)
        labels = network.index if is_table else pd.RangeIndex(len(found[0]))
        space = replace(pattern.space, unit=length_unit(plane) or pattern.space.unit)
        return cls(Chains.of(segments, owners), labels, plane, pattern.crs or source, space)

    def default_snap(self) -> float:
        """A typical stretch between junctions: no place inside a block is further from a line."""
        lengths = np.sort(np.diff(self.chains.bounds))
        typical = lengths[lengths.cumsum().searchsorted(self.chains.length / 2)]
        return float(min(typical, _FARTHEST_SNAP * self.chains.diagonal))

    def snapped(self, block: PointBlock, snap: float) -> PointBlock:
        """Points in the plane, with their `position` and how far they `moved` to it."""
        positions, moved = self.chains.nearest(block.points)
        block = block.with_column("position", positions).with_column("moved", moved)
        return block.keep(moved <= snap, "outside")


def intensity_on_network(
    pattern: Pattern,
    lines: Any,
    bandwidth: Any,
    *,
    fwhm: Any,
    snap: Any,
    resolution: Any,
    at: Any,
    crs: Any,
    per: str | None,
    by: Any,
    normalize: bool,
) -> "geopandas.GeoDataFrame | xr.DataArray":
    """Snap the points to the lines, let them diffuse along those, and average over pieces."""
    network = Network.read(lines, pattern, crs)
    snap = network.default_snap() if snap is None else _length(network, snap, "snap")
    block = merge(pattern.blocks.compute())
    in_plane = transform(block.points, network.points_crs, network.crs)
    block = network.snapped(drop_missing(replace(block, points=in_plane)), snap)
    width, attrs = _width(network, block, bandwidth, fwhm, is_named=crs is not None)
    stretch, quantity = _quantity(network, pattern, normalize, per)
    attrs |= _report(network, block, snap, width) | quantity
    heat = NetworkHeat(network.chains, width)
    values = stretch * _diffused(heat, block, pattern, normalize)
    name = "density" if normalize else "intensity"
    if at is None:
        longest = width / ELEMENTS_A_WIDTH
        longest = longest if resolution is None else _length(network, resolution, "resolution")
        _check_count(network, longest, f"resolution={resolution!r}")
        return _pieces(network, heat, values, longest, pattern, by, name, attrs)
    if resolution is not None:
        raise ValueError("resolution and at each say where the result is; give only one")
    places, index = _places(network, pattern, block, at, snap)
    found = places.by_row(heat.at(values, places.columns["position"]).T.astype(pattern.dtype))
    return labelled(
        by_category(indexed(found[None], index)[0], pattern.categories, by), name, attrs
    )


def _length(network: Network, value: Any, argument: str) -> float:
    is_unlimited = argument == "snap" and isinstance(value, float) and value == np.inf
    return np.inf if is_unlimited else float(network.space.widths(value, argument).max())


def _check_count(network: Network, longest: float, cause: str) -> None:
    if (count := network.chains.length / longest) > MAX_PIECES:
        raise ValueError(
            f"{cause} would cut the network into {count:.3g} pieces (the limit is {MAX_PIECES}); "
            f"give a greater length, in {network.space.unit or 'the unit of the coordinates'}"
        )


def _width(
    network: Network, block: PointBlock, bandwidth: Any, fwhm: Any, is_named: bool
) -> tuple[float, dict[str, Any]]:
    attrs: dict[str, Any] = {"kernel": "heat"}
    if fwhm is None and is_selector(bandwidth):
        if bandwidth not in ("auto", "likelihood"):
            raise ValueError(
                f"bandwidth={bandwidth!r} does not work with network; give 'auto' or a length"
            )
        width = likeliest_width(network.chains, block.columns["position"], network.space.unit)
        attrs["bandwidth_selector"] = bandwidth
    else:
        width = _given_width(
            network.space, bandwidth, fwhm, None if is_named else network.points_crs
        )
        _check_count(network, width / ELEMENTS_A_WIDTH, f"a bandwidth of {width:g}")
    if width > _WIDEST * network.chains.length:
        raise ValueError(
            f"a bandwidth of {width:g} is over {_WIDEST} times the network's length; give it in "
            f"{network.space.unit or 'the unit of the coordinates'}"
        )
    return width, attrs | {"bandwidth": width, "bandwidth_units": network.space.unit}


def _given_width(space: Space, bandwidth: Any, fwhm: Any, crs: Any) -> float:
    argument, value = one_width(bandwidth, fwhm, None, "auto")
    covariance = given_covariance(space, value, argument, crs)
    if not np.array_equal(covariance, covariance[0, 0] * np.eye(2)):
        raise ValueError(f"{argument}={value!r} does not work with network; give one width")
    return float(covariance[0, 0] ** 0.5) / (1 if fwhm is None else FWHM_PER_BANDWIDTH)


def _report(network: Network, block: PointBlock, snap: float, width: float) -> dict[str, Any]:
    """Warn of the points that were dropped or moved far, and record it."""
    moved, unit = block.columns["moved"], f" {network.space.unit}".rstrip()
    farthest, dropped = float(moved.max(initial=0)), block.missing + block.outside
    if block.outside and not len(moved):
        raise ValueError(
            f"none of the {block.size} points is within snap={snap:.4g}{unit} of the network; "
            "check that both have the right CRS, or give a greater snap"
        )
    notes = {
        f"left out {block.outside} of {block.size} points that are over snap={snap:.4g}{unit} "
        "from the network": block.outside,
        f"left out {block.missing} points with a missing or infinite coordinate or value": (
            block.missing
        ),
        f"moved points onto the network by up to {farthest:.4g}{unit}": (
            farthest > _NOTABLE_MOVE * width
        ),
    }
    if any(notes.values()):
        warnings.warn("; ".join(note for note, holds in notes.items() if holds), stacklevel=4)
    return {
        "snap": snap,
        "points_snapped": len(moved),
        "points_dropped": dropped,
        "moved_mean": float(moved.mean()) if len(moved) else 0.0,
        "moved_max": farthest,
    }


def _quantity(
    network: Network, pattern: Pattern, normalize: bool, per: str | None
) -> tuple[float, dict[str, str]]:
    """The length that the intensity is per, in the plane's unit; and its attributes."""
    weight_unit, unit = "" if normalize else pattern.units.get("weight", ""), network.space.unit
    if per is not None and not (isinstance(per, str) and converts(per, unit)):
        raise ValueError(f"per={per!r} does not fit a network in {unit!r}; give 'km', with a CRS")
    return 1.0 if per is None else factor(per, unit), {
        "long_name": f"{'density' if normalize else 'intensity'} along the network",
        "units": f"{weight_unit} {per or unit}-1".strip() if unit else "",
    }


def _diffused(heat: NetworkHeat, block: PointBlock, pattern: Pattern, normalize: bool) -> Array:
    """By node and category."""
    count = 1 if pattern.categories is None else len(pattern.categories)
    weights = block.columns.get("weight", np.ones(len(block.points)))
    labels = block.columns.get("label", np.zeros(len(weights))).astype(np.int64)
    values = heat(block.columns["position"], weights, labels, count)
    if (weights >= 0).all():
        np.maximum(values, 0, out=values)
    if normalize:
        totals = np.bincount(labels, weights, count)
        values /= np.where(totals == 0, 1, totals)
    return values


def _places(
    network: Network, pattern: Pattern, block: PointBlock, at: Any, snap: float
) -> tuple[PointBlock, Any]:
    if isinstance(at, str):
        if at != "points":
            raise ValueError(f"at={at!r} is unknown; give 'points' or an array of locations")
        return block, pattern.index
    places, index = read_places(at, pattern, network.points_crs, network.crs)
    return network.snapped(drop_missing(PointBlock(places.points, len(places.points))), snap), index


def _pieces(
    network: Network,
    heat: NetworkHeat,
    values: Array,
    longest: float,
    pattern: Pattern,
    by: Any,
    name: str,
    attrs: dict[str, Any],
) -> "geopandas.GeoDataFrame":
    """A row for each piece, in the order of the lines; and all of them again for each category."""
    import geopandas

    cuts, owners, shapes = network.chains.pieces(longest)
    order = owners.argsort(kind="stable")
    rows = np.tile(order, values.shape[1])
    columns: dict[str, Any] = {"line": network.labels.to_flat_index().take(owners[rows])}
    if pattern.categories is not None:
        label = by if isinstance(by, str) and by not in ("line", name, "geometry") else "category"
        columns[label] = pattern.categories.repeat(len(order))
        attrs = attrs | {"category": label}
    columns[name] = heat.means(values, cuts)[order].T.ravel().astype(pattern.dtype)
    geometry = geopandas.array.GeometryArray(shapes[rows], network.crs)
    pieces = geopandas.GeoDataFrame(columns, geometry=geometry)
    pieces.attrs = {key: value for key, value in attrs.items() if value != ""}
    return pieces
