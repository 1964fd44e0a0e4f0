import subprocess
import sys

import numpy as np
import pint
import pytest
import rioxarray  # noqa: F401
import xarray as xr

import spatialkernel as sk
from spatialkernel._core.axes import even_step, find_axes
from spatialkernel._core.units import factor, quantity, units_of


def axis(name="a", values=(0.0, 2, 4), crs=None, **attrs):
    data = xr.DataArray(np.ones(len(values)), {name: (name, np.array(values), attrs)})
    return find_axes(data.rio.write_crs(crs) if crs else data, name)[0]


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("Kilometers", "m", 1e3),
        ("KM", "m AGL", 1e3),
        ("microns", "µm", 1),
        ("um", "0.25 um", 4),
        ("US_survey_foot", "m", 1200 / 3937),
        ("degrees_east", "rad", np.pi / 180),
        ("hours since 2000-01-01", "min", 60),
        ("1E-6*1/(m*sr)", "km^-1.sr^-1", 1e-3),
        ("Mm-1 sr-1", "m-1 sr-1", 1e-6),
    ],
)
def test_spellings_convert(source, target, expected):
    assert factor(source, target) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("", "m", "missing"),
        ("km", "s", "different things"),
        ("deg", "1", "different things"),
        ("m-1 sr-1", "m-1", "different things"),
        ("degC", "K", "cannot convert"),
        ("gates", "m", "not a known unit"),
        ("9**9**9", "m", "not a known unit"),
    ],
)
def test_what_does_not_convert_is_refused(source, target, cause):
    with pytest.raises(ValueError, match=cause):
        factor(source, target)


def test_quantities_and_attributes():
    assert quantity(" 1e3 m ") == (1000, "m")
    with pytest.raises(ValueError, match="not a number with a unit"):
        quantity("1,5 km")
    assert units_of(xr.DataArray(0, attrs={"units": " ", "unit": "km"})) == "km"
    assert units_of(xr.DataArray(0, attrs={"units": ("m", "m")})) == "m"


def test_pint_is_loaded_only_to_convert():
    code = "from spatialkernel._core.units import *; import sys; factor('m AGL', 'm')"
    subprocess.run([sys.executable, "-c", code + "; assert 'pint' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    ("described", "role", "units"),
    [
        ({"units": "degrees_E"}, "lon", "degrees_E"),
        ({"name": "x", "units": "degree_north"}, "lat", "degree_north"),
        ({"standard_name": "grid_latitude", "axis": "Y", "units": "degrees"}, "lat", "degrees"),
        ({"standard_name": "projection_y_coordinate", "units": "km"}, "y", "km"),
        ({"axis": "X"}, "x", ""),
        ({"name": "lon", "axis": "X"}, "lon", ""),
        ({"name": "x", "crs": 4326}, "lon", "degree"),
        ({"name": "y", "crs": 2263}, "y", "US_survey_foot"),
        ({"positive": "down", "unit": "m"}, "vertical", "m"),
        ({"units": "hPa"}, "vertical", "hPa"),
        ({"units": "days since 2000-01-01"}, "time", "days"),
        ({"units": "m"}, None, "m"),
    ],
)
def test_roles_and_units(described, role, units):
    found = axis(**described)
    assert (found.role, found.units) == (role, units)


def test_widths_convert_to_the_axis():
    assert axis(units="km").width("300 m", "w") == pytest.approx(0.3)
    assert axis(units="hours since 2000-01-01").width("1h30min", "w") == pytest.approx(1.5)
    assert axis(units="m").width(pint.Quantity(2, "km"), "w") == 2000
    assert axis("x", crs=2263).width("1200m", "w") == pytest.approx(3937)
    for along, cause in (axis("range"), "no units"), (axis(units="s"), "different things"):
        with pytest.raises(ValueError, match=cause):
            along.width("300m", "w")


def test_metres_are_not_also_minutes():
    with pytest.raises(ValueError, match="does not fit both 'time' and"):
        sk.local_polynomial(sk.datasets.curtain(20, 20).signal, bandwidth="300m")


def test_steps_are_even_to_a_thousandth_of_a_cell():
    assert even_step((np.arange(500) / 3).round(4)) == pytest.approx(1 / 3)
    assert even_step((np.arange(500) / 3).round(2)) is None


def test_rounding_to_float32_leaves_steps_even():
    longitudes = 170 + np.arange(500) / 1200
    assert even_step(longitudes.astype("f4")) == pytest.approx(1 / 1200, rel=1e-4)
    assert even_step(longitudes + 2e-5 * (np.arange(500) == 9)) is None
    assert even_step(np.float32([2**22, 2**22 + 1.5, 2**22 + 2])) is None


@pytest.mark.parametrize("chunks", [None, 5])
def test_a_two_dimensional_range_is_read_whole(chunks):
    def curtain(gates):
        data = xr.DataArray(np.eye(20), {"range": (("t", "gate"), gates)}, ("t", "gate"))
        return data.chunk(t=chunks) if chunks else data

    gates = np.tile(15.0 * np.arange(20), (20, 1))
    gates[0] = np.nan
    assert find_axes(curtain(gates), "gate")[0].spacing == 15
    gates[8:12] *= 2
    with pytest.raises(ValueError, match="'range' differs between profiles"):
        sk.iterated_smooth(curtain(gates), {"gate": 30})
