"""Chunks, coordinates and degenerate arrays."""

import numpy as np
import pytest
import xarray as xr

import spatialkernel as sk

from .helpers import assert_same_fit, curtain, grid

FITS = {
    "rodeo": lambda data, **options: data.kernel.rodeo(**options),
    "fixed": lambda data, **options: data.kernel.local_polynomial(
        {"time": "6min", "range": 400}, **options
    ),
}
each_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


@pytest.fixture(scope="module")
def signal():
    return sk.datasets.curtain(150, 70, correlation=1).signal


@each_fit
@pytest.mark.parametrize(("shape", "chunks"), [((7000, 24), (1700, 24)), ((30, 3000), (7, 800))])
def test_windows_agree_with_the_whole(fit, shape, chunks, no_compute):
    data = sk.datasets.curtain(*shape, correlation=1).signal
    data[shape[0] // 2 - 9 : shape[0] // 2, 5:20] = np.nan
    with no_compute():
        lazy = fit(data.chunk(dict(zip(data.dims, chunks, strict=True))), slope="range")
    assert lazy.estimate.data.chunksize == chunks
    assert_same_fit(lazy.compute(), fit(data, slope="range"))


def test_an_image_in_tiles_agrees_with_the_whole():
    data = grid((1800, 40), uneven=True, missing=0.03)
    data = data + 3 * np.sin(data.a / 30) * (data.b > 30)
    options = {"max_bandwidth": {"a": 8, "b": 16}, "fill_gaps": True}
    assert_same_fit(
        data.chunk(a=50).kernel.rodeo(**options).compute(), data.kernel.rodeo(**options)
    )


@each_fit
@pytest.mark.parametrize(("shape", "chunk"), [((2, 5), 1), ((93, 6), 2)])
def test_kernels_wider_than_chunks_and_array(fit, shape, chunk, signal):
    data = signal[: shape[0], : shape[1]]
    lazy = fit(data.chunk(chunk))
    assert lazy.estimate.chunks == data.chunk(chunk).chunks
    assert_same_fit(lazy.compute(), fit(data))


@each_fit
def test_on_a_cluster(fit, signal, cluster):
    assert_same_fit(fit(signal.chunk(time=40)).compute(), fit(signal))


@each_fit
def test_order_and_direction_do_not_matter(fit, signal):
    signal = signal.drop_isel(time=range(40, 90))
    shuffled = signal.isel(
        time=np.random.default_rng(0).permutation(100), range=slice(None, None, -1)
    )
    result = fit(shuffled.T.chunk(30), slope=["time", "range"]).compute()
    assert result.estimate.dims == ("range", "time")
    assert_same_fit(result.sortby(["time", "range"]), fit(signal, slope=["time", "range"]))


def test_an_image_without_coordinates_can_be_flipped_and_transposed():
    data = grid((90, 121)).drop_vars(["a", "b"])
    data[30:50, 40:90] += 3
    back = slice(None, None, -1)
    flipped = data.isel(a=back, b=back).T.kernel.rodeo().isel(a=back, b=back)
    assert_same_fit(flipped, data.kernel.rodeo())


@each_fit
@pytest.mark.parametrize("calendar", ["s", "ns", "noleap"])
def test_slopes_are_per_second_across_gaps_and_repeats(fit, calendar, signal):
    seconds = np.sort(np.r_[0:600:10, 4200:4800:10, 300, 310])
    times = (np.datetime64("2024-03-05") + seconds.astype("m8[s]")).astype("M8[s]")
    ramp = signal[: len(times)].astype(float) * 0 + 0.25 * seconds[:, None]
    ramp = ramp.assign_coords(time=times.astype("M8[ns]") if calendar == "ns" else times)
    ramp = ramp.convert_calendar("noleap") if calendar == "noleap" else ramp
    result = fit(ramp, slope="time")
    np.testing.assert_allclose(result.slope_time, 0.25, rtol=1e-7)
    assert (result.slope_time.units, result.bandwidth_time.units) == ("m-1 sr-1 s-1", "s")


@each_fit
@pytest.mark.parametrize("lazy", [False, True])
def test_coordinates_that_are_not_the_index(fit, signal, lazy):
    ranges = signal.range.broadcast_like(signal).transpose(*signal.dims).values
    coords = {
        "profile": np.arange(150),
        "time": ("profile", signal.time.values),
        "range": (("profile", "gate"), ranges, {"units": "m"}),
    }
    data = xr.DataArray(signal.values, coords, ("profile", "gate"))
    result = fit(data.chunk() if lazy else data, slope=["time", "range"])
    expected = fit(signal, slope=["time", "range"])
    for name in "slope_time", "slope_range":
        np.testing.assert_array_equal(result[name], expected[name])


@each_fit
@pytest.mark.parametrize("value", [0.0, 2.5, np.nan])
@pytest.mark.parametrize("profiles", [1, 2, 30])
def test_constants_and_few_profiles(fit, value, profiles, signal):
    result = fit(xr.full_like(signal[:profiles], value), slope="range")
    np.testing.assert_allclose(result.estimate, value, rtol=1e-6)
    np.testing.assert_allclose([result.slope_range, result.noise], 0 * value, atol=1e-9)


def test_too_few_cells_get_a_message(signal):
    with pytest.raises(ValueError, match="needs two positions"):
        signal[:1].kernel.rodeo(slope="time")
    with pytest.raises(ValueError, match="needs three cells"):
        signal[:2, :2].kernel.rodeo()
    with pytest.raises(ValueError, match="no cells"):
        signal[:0].kernel.rodeo()


@each_fit
def test_fill_gaps_interpolates_even_beside_structure(fit, signal):
    holed = signal.copy()
    holed[60:80, 4:16] = np.nan
    assert fit(holed).estimate.isnull().sum() == 240
    filled = fit(holed, fill_gaps=True)
    assert filled.estimate.notnull().all() and filled.stderr.notnull().all()
    assert abs(filled.estimate).max() <= 1.5 * abs(signal).max()


@each_fit
@pytest.mark.parametrize("kind", ["boolean", "zero and one", "flags", "lazy flags"])
def test_masked_cells_are_missing(fit, kind, signal):
    good = xr.ones_like(signal, bool).drop_attrs(deep=False).rename(None)
    good[40:50, 10:30] = False
    flags = xr.where(good, 3, 0).assign_attrs(flag_values=[0, 3], flag_meanings="not_good good")
    masks = {"boolean": good.values, "zero and one": 1 * good, "flags": flags}
    mask = masks.get(kind, flags.chunk())
    assert_same_fit(fit(signal.where(good, 1e9), mask=mask).compute(), fit(signal.where(good)), 0)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (xr.DataArray(np.zeros(70, int), dims="range", name="qc_beta"), "qc_beta == 0"),
        (np.arange(70), "other than 0 and 1"),
        (np.ones(3, bool), "mask has shape"),
    ],
)
def test_a_mask_that_could_be_misread_is_refused(mask, message, signal):
    with pytest.raises(ValueError, match=message):
        signal.kernel.rodeo(mask=mask)


@pytest.mark.parametrize("lowest", [-10, 0])
def test_folded_values(lowest):
    rng = np.random.default_rng(0)
    wind = np.tile(np.linspace(-5, 35, 150), (200, 1))
    data = curtain((wind + rng.normal(size=wind.shape) - lowest) % 20 + lowest)
    fit = data.kernel.rodeo(period=20, slope="range")
    errors = (fit.estimate - wind + 10) % 20 - 10
    assert errors.std() < 0.08 and abs(fit.estimate - data).max() <= 10
    assert fit.noise.median() == pytest.approx(1, abs=0.1)
    assert (abs(errors) < (fit.upper - fit.lower) / 2).mean() > 0.92
    assert fit.slope_range.median() == pytest.approx(40 / 149 / 15, rel=0.02)


def test_bands_are_never_mixed():
    bands = xr.DataArray(np.zeros((3, 9, 9)), dims=["band", "y", "x"]) + xr.DataArray(
        [0, 100, 0], dims="band"
    )
    np.testing.assert_allclose(bands.kernel.local_polynomial(2).estimate, bands, atol=1e-9)


def test_flags_are_carried_over_or_refused(signal):
    flags = xr.zeros_like(signal, int).assign_attrs(flag_values=[0, 1], flag_meanings="good bad")
    xr.testing.assert_equal(xr.Dataset({"beta": signal, "qc": flags}).kernel.rodeo().qc, flags)
    with pytest.raises(ValueError, match="holds flags"):
        flags.kernel.rodeo()


def test_metres_on_a_grid_of_degrees_are_refused():
    coords = {"lat": np.linspace(49, 50, 9), "lon": np.linspace(5, 6, 9)}
    with pytest.raises(ValueError, match="2000 degrees"):
        xr.DataArray(np.ones((9, 9)), coords).kernel.local_polynomial(2000)


@pytest.mark.parametrize("function", [sk.rodeo, sk.rodeo_scale_space, sk.scale_space])
def test_folded_velocities_are_refused_without_their_period(function):
    rng = np.random.default_rng(0)
    wind = (9.3 + rng.normal(size=(100, 120)) + 10) % 20 - 10
    wind[:, 40:] = rng.uniform(-10, 10, (100, 80))
    with pytest.raises(ValueError, match=r"wrap round from 10 to -10.* about 20"):
        function(curtain(wind))
    assert function(curtain(wind), period=20).estimate[..., :20].median() == pytest.approx(
        9.3, 0.02
    )
    assert abs(function(curtain(wind), period=np.inf).estimate[..., :20].median()) < 9.3


UNFOLDED = {
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape),
    "cosines": lambda rng, shape: np.cos(rng.uniform(0, np.pi, shape)),
    "shares": lambda rng, shape: rng.beta(0.1, 0.1, shape),
    "binary": lambda rng, shape: rng.integers(2, size=shape),
    "two levels": lambda rng, shape: rng.integers(2, size=shape) + rng.normal(0, 0.004, shape),
    "clipped": lambda rng, shape: rng.normal(0, 9, shape).clip(-1, 1),
    "two halves": lambda rng, shape: (
        (abs(np.arange(shape[1]) - 45) > 10) + rng.uniform(0, 0.05, shape)
    ),
}


@pytest.mark.parametrize("kind", UNFOLDED)
def test_values_that_jump_need_not_be_folded(kind):
    data = curtain(UNFOLDED[kind](np.random.default_rng(0), (100, 120)))
    assert data.kernel.rodeo().estimate.mean() == pytest.approx(float(data.mean()), abs=0.03)
