import numpy as np
import pandas as pd
import pytest
import xarray as xr

import spatialkernel as sk

from . import oracles
from .helpers import assert_same_fit


def scattered(size, count, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.random((size, count))
    coords = {"xyz"[k]: ("point", points[:, k]) for k in range(count)}
    return xr.DataArray(
        np.sin(4 * points.sum(axis=1)) + 0.3 * rng.normal(size=size), coords, "point"
    ), points


@pytest.mark.parametrize(("count", "bins"), [(1, 401), (2, 101), (3, 41)])
def test_matches_least_squares_on_the_points(count, bins):
    data, points = scattered(4000, count)
    names = list(data.coords)
    fit = data.kernel.local_polynomial(0.15, names, slope="x", grid=bins)
    assert fit.noise.median() == pytest.approx(0.3, rel=0.15)
    for index in 0, bins // 3, bins // 2:
        cell = fit.isel(dict.fromkeys(names, index))
        rows = oracles.equivalent_kernels(
            points, [cell[n].item() for n in names], np.full(count, 0.15)
        )
        errors = 0.3 * np.linalg.norm(rows[:2], axis=1)
        assert (abs([cell.estimate, cell.slope_x] - rows[:2] @ data.values) < 0.5 * errors).all()
        np.testing.assert_allclose([cell.stderr, cell.slope_x_stderr], errors, rtol=0.25)


@pytest.mark.parametrize("size", [300, 50_000])
def test_rodeo_keeps_a_step_and_beats_fixed_widths(size):
    data, _ = scattered(size, 1)
    data = data + 3 * (data.x > 0.5)

    def error(fit):
        return abs(fit.estimate - np.sin(4 * fit.x) - 3 * (fit.x > 0.5)).mean(skipna=False)

    fixed = [
        error(data.kernel.local_polynomial(h, "x", grid=401)) for h in (0.005, 0.01, 0.02, 0.05)
    ]
    assert error(data.kernel.rodeo("x", grid=401)) < np.nanmin(fixed)


def test_a_plane_from_a_table_with_gaps_and_an_offset():
    _, points = scattered(20_000, 2)
    table = pd.DataFrame(
        {"x": points[:, 0], "y": points[:, 1], "z": 1e5 + points @ [2, -1], "id": "a"}
    )
    table.loc[:5, "z"], table.loc[6:9, "x"] = np.nan, np.nan
    fit = table.kernel.rodeo(["x", "y"], slope="x")
    assert abs(fit.z_estimate - 1e5 - 2 * fit.x + fit.y).max() < 0.01
    assert fit.z_slope_x.median() == pytest.approx(2, abs=0.01)


def test_times_and_a_given_grid():
    seconds = np.random.default_rng(0).uniform(0, 3600, 5000)
    times = pd.Timestamp("2025-01-01T12:00") + pd.to_timedelta(seconds, "s")
    nodes = pd.date_range("2025-01-01T12:00", periods=61, freq="min")
    table = pd.DataFrame({"time": times, "level": 0.5 * seconds})
    fit = sk.local_polynomial(table, {"time": "5min"}, slope="time", grid={"time": nodes})
    np.testing.assert_array_equal(fit.time, nodes)
    np.testing.assert_allclose(fit.level_slope_time[15:-15], 0.5, rtol=0.01)


def test_lazy_points_on_a_cluster(no_compute, cluster):
    data, _ = scattered(5000, 2)
    lazy = data.copy(data=data.chunk(1200).data)
    with no_compute():
        fit = lazy.kernel.rodeo(["x", "y"], grid=40)
    assert_same_fit(fit.compute(), data.kernel.rodeo(["x", "y"], grid=40))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": 1e-7}, "exceeds"),
        ({"bandwidth": 0.1, "grid": 1}, "at least 2"),
        ({"bandwidth": 0.1, "grid": {"x": [0, 1, 5]}}, "even steps"),
        ({"bandwidth": 0.1, "grid": {"w": 5}}, "choose from"),
        ({"bandwidth": 0.1, "noise": -1}, "noise must"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        scattered(50, 2)[0].kernel.local_polynomial(dim=["x", "y"], **options)


def test_a_width_may_carry_the_coordinates_unit():
    data, _ = scattered(500, 1)
    data.x.attrs["units"] = "km"
    fits = (data.kernel.local_polynomial(width, "x", grid={}) for width in ("100m", 0.1))
    assert_same_fit(*fits)


def test_negative_noise_is_refused():
    data, _ = scattered(500, 1)
    noise = data.copy(data=np.r_[-999, np.ones(499)])
    with pytest.raises(ValueError, match="standard deviation, but there is a value of -999"):
        data.kernel.rodeo("x", grid=50, noise=noise)
    assert data.where(noise > 0).kernel.rodeo("x", grid=50, noise=noise).estimate.notnull().all()


def test_bins_resolve_a_fwhm_as_they_do_its_bandwidth():
    data, _ = scattered(5000, 1)
    fit = data.kernel.local_polynomial(fwhm=0.004 * np.sqrt(8 * np.log(2)), dim="x", grid={})
    assert_same_fit(fit, data.kernel.local_polynomial(0.004, "x", grid={}))
