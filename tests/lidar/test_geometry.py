import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import spatialkernel as sk

from .helpers import RANGES, curtain, mixed, noisy, returned, slab

ONES = np.ones((2, len(RANGES)))


@given(st.floats(-100, 5000), st.floats(0, 80), st.sampled_from(["range", "height", "altitude"]))
def test_every_datum_gives_the_same_gates(station, zenith, name):
    heights = RANGES * np.cos(np.radians(zenith))
    coordinate = {"range": RANGES, "height": heights, "altitude": heights + station}[name]
    signal = curtain(ONES, coordinate[::-1] / 1e3, name=name, attrs={"units": "km"})
    gates = sk.lidar.geometry(signal, station_altitude=station, zenith=zenith)
    np.testing.assert_allclose(gates.gate_range[::-1], RANGES)
    np.testing.assert_allclose(gates.gate_height[::-1], heights)
    np.testing.assert_allclose(gates.gate_altitude[::-1], heights + station, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "attrs", "first"),
    [
        ("range", {"units": "ft"}, 0.3048 * 330),
        ("range", {"unit": "kilometers"}, 330e3),
        ("range", {}, 330),
        ("range", {"units": "m a.s.l."}, 230),
        ("z", {"units": "meters above ground level"}, 330),
        ("height", {"units": "m", "standard_name": "height_above_mean_sea_level"}, 230),
        ("altitude", {"units": "m", "long_name": "Height above lidar"}, 330),
        ("level", {"units": "m", "standard_name": "altitude"}, 230),
    ],
)
def test_attributes_say_what_a_coordinate_is(name, attrs, first):
    signal = curtain(ONES, RANGES + 300, name=name, attrs=attrs)
    assert sk.lidar.geometry(signal, station_altitude=100).gate_range[0] == pytest.approx(first)


def test_coordinates_give_the_site():
    site = {"elevation": 145.0, "height_offset": 40.0}
    tilt = ("time", np.radians([59.9, 60.1]), {"units": "rad"})
    gates = sk.lidar.geometry(curtain(ONES).assign_coords(**site, tilt_angle=tilt))
    np.testing.assert_allclose([gates.gate_height[0], gates.gate_altitude[0]], [55, 200])


def test_a_variable_finds_the_station_in_its_file(tmp_path):
    signal = curtain(ONES, RANGES + 96, name="altitude")
    signal.to_dataset(name="beta").assign(station_altitude=96.0).to_netcdf(tmp_path / "day.nc")
    with xr.open_dataset(tmp_path / "day.nc") as day:
        assert sk.lidar.geometry(day.beta).gate_range[0] == 30


@pytest.mark.parametrize(
    ("signal", "options", "message"),
    [
        (curtain(ONES, name="altitude"), {}, "an altitude, not a range"),
        (curtain(ONES, name="altitude"), {"station_altitude": 4000}, "both above and below"),
        (curtain(ONES, name="altitude"), {"station_altitude": 0, "zenith": 180}, "no gate"),
        (curtain(ONES, name="height"), {"zenith": 90}, "level beam"),
        (curtain(ONES), {"zenith": 180}, "looks down"),
        (curtain(ONES), {"station_altitude": "3s"}, "station_altitude must be in m"),
        (curtain(ONES).assign_coords(zenith=("time", [0, 30])), {}, "must be still"),
        (curtain(ONES, RANGES / 1e3, attrs={}), {}, "is a length"),
        (curtain(ONES, np.arange(300.0), attrs={}), {}, "is a length"),
        (curtain(ONES, np.arange(0, 1200, 4), attrs={}), {}, "is a length"),
        (curtain(ONES, attrs={"units": "ms"}), {}, "is a length"),
    ],
)
def test_what_is_ambiguous_is_refused(signal, options, message):
    with pytest.raises(ValueError, match=message):
        sk.lidar.geometry(signal, **options)


@pytest.mark.parametrize(("station", "zenith"), [(1327, 0), (500, 40), (9500, 180), (9500, 150)])
def test_extinction_along_any_beam(station, zenith):
    altitudes = station + RANGES * np.cos(np.radians(zenith))
    density = sk.lidar.standard_atmosphere(altitudes)
    loss = 1e-4 + sk.lidar.molecular_extinction(density, 532)
    molecular = density / RANGES**2 * np.exp(-60 * (loss.cumsum() - loss / 2))
    elastic = returned((1e-6, 50), altitudes=altitudes)
    molecular, elastic = (
        curtain(mean, altitudes, name="altitude", units="").sortby("altitude")
        for mean in (molecular, elastic)
    )
    site = {"station_altitude": station, "zenith": zenith, "wavelength": 532}
    found = sk.lidar.hsrl_extinction(molecular, **site, bandwidth={"altitude": 60})
    assert found.extinction.median() == pytest.approx(1e-4, rel=0.01)
    assert not (found.extinction_lower > found.extinction_upper).any()
    found = sk.lidar.elastic_extinction(
        elastic, **site, range_corrected=True, calibration=1, noise=1e-10, lidar_ratio=50
    )
    near = found.extinction.where(abs(found.altitude - station) < 2500)
    assert near.median() == pytest.approx(5e-5, rel=0.02)


def test_clouds_and_the_mixed_layer_from_above():
    altitudes = 8700 - RANGES
    layers = (mixed(900, heights=altitudes), 50), (slab(7000, 7500, 5e-6, altitudes), 25)
    ground = slab(-20, 20, 1e-3, altitudes)
    mean = returned(*layers, altitudes=altitudes) * (altitudes > 0) + ground
    signal = noisy(mean).assign_coords(station_altitude=8700, zenith=180)
    scene = sk.lidar.classify(signal, wavelength=532, noise=2e-8).median("time")
    assert (scene.cloud_base, scene.cloud_top) == (7020, 7500)
    assert abs(sk.lidar.boundary_layer_top(signal, noise=2e-8).height - 900).max() < 30
