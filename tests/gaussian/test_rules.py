"""Each tuned rule of the kernels on the globe and round barriers, on an input that it decides."""

import numpy as np
import pytest
import rioxarray  # noqa: F401
import xarray as xr

import spatialkernel as sk
from spatialkernel.gaussian import ground_jobs
from spatialkernel.gaussian.arrays.graticule import Graticule

from .globes import curvilinear, noise, tilted, world


@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": "600km"},
        {"covariance": [[36, 20], [20, 36]]},
        {"bandwidth": 6, "barrier": np.zeros((90, 180), bool)},
    ],
    ids=["ground", "rotated", "barrier"],
)
def test_rounding_fills_no_gap_far_from_data(options):
    data = world(2)
    near = (abs(data.lon) < 10) & (abs(data.lat) < 10)
    filled = sk.iterated_smooth(data.where(near), **options, fill_gaps=True)
    assert filled.sel(lon=25, lat=1).notnull()
    assert filled.where(abs(data.lon) > 45).isnull().all()
    assert abs(filled).max() < abs(data.where(near)).max()


def test_one_direction_alone_round_a_barrier():
    alone = Graticule(np.radians([-1.0, 0, 1]), np.radians(1), 360, (1e-9, np.radians(3)))
    assert alone.metric().typical_rate == pytest.approx(9, rel=0.01)
    data = noise(np.arange(0, 360, 3.0), np.arange(-30, 31, 3.0))
    around, across = (
        sk.iterated_smooth(data, "600km", dim="lon", barrier=b) for b in (data > 9, None)
    )
    assert abs(around - across).max() < 0.03 * across.std()


@pytest.mark.parametrize("repeats", [1, 2, 3])
def test_a_curvilinear_grids_repeated_columns_count_once(repeats):
    data, columns = tilted(world(6)), np.arange(60 + repeats) % 60
    longer = sk.iterated_smooth(data[:, columns], "900km")
    xr.testing.assert_allclose(longer, sk.iterated_smooth(data, "900km")[:, columns])


def test_a_fold_along_the_last_rows_centres_is_open():
    angle, ring = np.meshgrid((np.arange(160) + 0.5) * np.pi / 80, np.arange(30)[::-1] / 25)
    lon, lat = 0.1 * np.cosh(ring) * np.cos(angle), 0.1 * np.sinh(ring) * np.sin(angle)
    data = curvilinear(np.zeros(lon.shape), lon, lat)
    data[-3, 40] = 1
    around = sk.iterated_smooth(data, "120km", barrier=data < 0)
    assert around[-3, 119] > 0.4 * around[-3, 40]


def test_halos_suit_a_projections_smallest_cells():
    cells = {"y": np.arange(200) * 1e5, "x": np.arange(12) * 1e5}
    data = xr.DataArray(np.random.default_rng(0).normal(size=(200, 12)), cells).rio.write_crs(3857)
    whole, cut = (sk.iterated_smooth(d, "60km") for d in (data, data.chunk(y=10)))
    assert abs(whole - cut).max() < 1e-3


def test_maps_share_their_weights_with_each_other_and_their_gaps(monkeypatch):
    planes, means = [], Graticule.means

    def counted(self, stack, rows):
        planes.append(len(stack))
        return means(self, stack, rows)

    monkeypatch.setattr(Graticule, "means", counted)
    monkeypatch.setattr(ground_jobs, "_TILE_CELLS", 1)
    data = world(6).where(world(6) < 1)
    maps = xr.concat([data * k for k in range(1, 9)], "time")
    with sk.set_limits(threads=1):
        together = sk.iterated_smooth(maps, "900km")
        maps[0, 5:9] = np.nan
        sk.iterated_smooth(maps, "900km")
    assert planes == [9, 16]
    xr.testing.assert_allclose(together[7], 8 * sk.iterated_smooth(data, "900km"))


@pytest.mark.parametrize("grid", [world(10), tilted(world(10))], ids=["plain", "curvilinear"])
def test_a_kernel_far_wider_than_the_globe_gives_one_mean(grid):
    assert np.ptp(sk.iterated_smooth(grid, "1e95km").values) < 1e-3
    assert np.ptp(sk.iterated_smooth(grid, "1e95km", barrier=grid > 9).values) < 1e-3
