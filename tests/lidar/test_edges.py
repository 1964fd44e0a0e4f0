import numpy as np
import pytest
import xarray as xr

import spatialkernel as sk


def curtain(truth, sd=0.15, seed=0):
    return truth + sd * np.random.default_rng(seed).normal(size=truth.shape)


TIME = xr.DataArray(t := np.arange(600), {"time": t})
RANGE = xr.DataArray(r := np.arange(15.0, 6000, 30), {"range": ("range", r, {"units": "m"})})


@pytest.mark.parametrize("sd", [0.03, 0.3])
def test_the_boundary_layer_top_and_its_interval(sd):
    top = 1200 + 300 * np.sin(TIME / 80)
    aloft = 2 * np.exp(-(((RANGE - 3000) / 150) ** 2))
    found = sk.lidar.boundary_layer_top(
        curtain(0.7 + 0.5 * np.tanh((top - RANGE) / 80) + aloft, sd)
    )
    assert abs(found.height - top).mean(skipna=False) < 20
    assert ((found.height_lower < top) & (top < found.height_upper)).mean() > 0.93
    assert (found.height_upper - found.height_lower).mean() < 200


def test_a_layer_has_a_base_and_a_top():
    layer = 0 * TIME + np.exp(-0.5 * ((RANGE - 3000) / 200) ** 2)
    edges = sk.lidar.layer_edges(curtain(layer).isel(range=slice(None, None, -1))).median("time")
    inflections = [2800, 3200]
    assert ((edges.height_lower[:2] < inflections) & (edges.height_upper[:2] > inflections)).all()
    assert (edges.height_upper - edges.height_lower)[:2].max() < 200
    assert edges.slope[0] > 0 > edges.slope[1]


def test_the_change_is_that_across_the_whole_edge():
    step = 1.5 + 0.5 * np.tanh((3000 - RANGE) / 150)
    change = sk.lidar.layer_edges(curtain(step, 0.001), noise=0.001).relative_change
    assert change.min() == pytest.approx(-0.5, abs=0.04)


def test_lone_profiles_seldom_have_a_false_edge():
    layer = np.exp(-0.5 * ((RANGE - 3000) / 200) ** 2).expand_dims(item=300)
    assert (sk.lidar.layer_edges(curtain(layer, 0.1)).height.count("edge") > 2).mean() < 0.03


def test_noise_on_a_smooth_decay_has_no_edges():
    signal = curtain(0 * TIME + np.exp(-RANGE / 3000), seed=1)
    assert sk.lidar.layer_edges(signal).height.notnull().any("edge").mean() <= 0.05
    assert sk.lidar.boundary_layer_top(signal).height.isnull().mean() >= 0.95


def test_a_real_aerosol_layer(data_dir):
    day = xr.load_dataset(next((data_dir / "lidar").glob("L2_*"))).attenuated_backscatter_0
    edges = sk.lidar.layer_edges(day.sel(time=slice("2021-09-09T10:30", "2021-09-09T12:00")))
    assert ((edges.slope < 0) & (abs(edges.height - 3700) < 400)).any("edge").mean() > 0.8
