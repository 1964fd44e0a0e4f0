import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.signal import lfilter

import spatialkernel as sk

from . import skies
from .helpers import assert_same_fit, curtain, grid


def correlated(data, dim, width=1.3):
    values = gaussian_filter1d(data.values, width, data.get_axis_num(dim), mode="wrap")
    return data.copy(data=values / values.std())


def test_follows_range_and_daylight():
    scene = sk.datasets.curtain(2400, 150, correlation=1.3)
    ratio = scene.signal.kernel.rodeo().noise / scene.sd
    assert abs(ratio.mean() - 1) < 0.03
    assert ratio.std() < 0.1


@pytest.mark.parametrize(
    ("shape", "names", "dim", "options"),
    [
        ((700, 300), {"a": "time"}, None, {}),
        ((700, 300), {"a": "time"}, "b", {}),
        ((400, 400), {}, "a", {}),
        ((400, 400), {}, "b", {}),
        ((400, 400), {}, "a", {"noise_dim": "b"}),
        ((20000,), {}, "a", {}),
        ((20000,), {}, None, {}),
        ((60, 60, 60), {"a": "time"}, "c", {}),
    ],
)
def test_standard_errors_match_the_scatter_of_pure_noise(shape, names, dim, options):
    data = grid(shape).rename(names)
    data = correlated(data, dim) if dim else data
    widths = {name: 2.0 * (k + 1) for k, name in enumerate(data.dims)}
    along = dim or data.dims[0]
    fit = data.kernel.local_polynomial(widths, slope=along, **options)
    assert 0.9 < (fit.estimate / fit.stderr).std() < 1.12
    assert 0.9 < (fit[f"slope_{along}"] / fit[f"slope_{along}_stderr"]).std() < 1.12


@pytest.mark.parametrize("rate", [0.01, 0.3, 50])
def test_sparse_counts_keep_their_variance(rate):
    data = grid((500, 200)).rename(a="time")
    counts = data.copy(data=np.random.default_rng(0).poisson(rate, data.shape))
    for noise in None, "poisson":
        fit = counts.kernel.rodeo(noise=noise)
        assert (fit.noise**2).mean() == pytest.approx(rate, rel=0.1)
        assert (fit.estimate - rate).std() < 0.04 * rate**0.5
    assert fit.lower.min() >= 0


def test_every_other_profile_missing():
    data = grid((400, 50)).rename(a="time")
    data[::2] = np.nan
    assert data.kernel.rodeo().noise.mean() == pytest.approx(1, abs=0.05)


def test_no_photons_is_no_proof_of_none():
    fit = (0 * grid((50, 40))).kernel.rodeo(noise="poisson")
    assert (fit.estimate == 0).all() and (fit.upper > 0).all()


def test_negative_counts_are_refused():
    with pytest.raises(ValueError, match="needs counts"):
        grid((20, 20)).kernel.rodeo(noise="poisson")


def test_a_broken_cloud_deck_is_not_noise():
    data = grid((300, 200)).rename(a="time")
    cloud = np.zeros(data.shape)
    cloud[:, 80:86] = np.random.default_rng(1).exponential(3000, (300, 1))
    assert np.abs((data + cloud).kernel.rodeo().estimate - cloud)[:, 80:86].mean() < 100


def test_a_noisy_band_and_shot_noise_are_noise():
    data = grid((300, 200)).rename(a="time")
    band = abs(data.b - 200) < 20
    assert (data * xr.where(band, 50, 1)).kernel.rodeo().noise[:, 100].mean() == pytest.approx(
        50, rel=0.1
    )
    counts = data.copy(data=np.random.default_rng(0).poisson(xr.where(band, 1e4, 1), data.shape))
    assert counts.kernel.rodeo().noise[:, 100].mean() == pytest.approx(100, rel=0.1)


IN_TIME = {
    "running mean": lambda noise: uniform_filter1d(noise, 8, axis=0),
    "repeated": lambda noise: noise[: len(noise) // 3].repeat(3, axis=0),
    "interpolated": lambda noise: uniform_filter1d(noise[: len(noise) // 2].repeat(2, 0), 2, 0),
    "both ways": lambda noise: gaussian_filter1d(uniform_filter1d(noise, 5, axis=0), 1, axis=1),
}


@pytest.mark.parametrize("kind", IN_TIME)
def test_noise_that_is_correlated_in_time(kind):
    noise = IN_TIME[kind](np.random.default_rng(0).normal(size=(900, 200)))
    data = curtain(noise / noise.std())
    fit = data.kernel.rodeo()
    assert fit.noise.mean() == pytest.approx(1, abs=0.1)
    assert fit.estimate.std() < 0.08
    fixed = data.kernel.local_polynomial({"time": "4min", "range": 45})
    assert 0.85 < (fixed.estimate / fixed.stderr).std() < 1.15


def interpolated(noise, times, axis):
    return uniform_filter1d(noise.take(np.arange(noise.shape[axis]) // times, axis), times, axis)


LONG = {
    "15 profiles": lambda noise: uniform_filter1d(noise, 15, 0, mode="wrap"),
    "60 profiles": lambda noise: uniform_filter1d(noise, 60, 0, mode="wrap"),
    "interpolated": lambda noise: interpolated(noise, 25, 0),
    "20 gates": lambda noise: uniform_filter1d(noise, 20, 1, mode="wrap"),
    "a bell of 20 gates": lambda noise: gaussian_filter1d(noise, 6, 1, mode="wrap"),
}


@pytest.mark.parametrize("kind", LONG)
def test_noise_that_is_correlated_far(kind):
    sky = sk.datasets.sky(600, 300, step=15, seed=5)
    noise = LONG[kind](np.random.default_rng(0).normal(size=sky.truth.shape))
    sd = sky.sd.mean("time")
    fit = (sky.truth + sd * sky.truth.copy(data=noise / noise.std())).kernel.rodeo()
    assert (fit.noise / sd).median() == pytest.approx(1, abs=0.15)
    assert (abs(fit.estimate - sky.truth) / sd).median() < 0.2  # 0.67 for the data
    assert ((fit.lower < sky.truth) & (sky.truth < fit.upper)).mean() > 0.9


def test_a_running_mean_leaves_the_boundary_layer_better_than_its_data():
    sky = sk.datasets.sky(600, 300, step=15, seed=5)
    noise, sd = (
        LONG["20 gates"](np.random.default_rng(0).normal(size=(600, 300))),
        sky.sd.mean("time"),
    )
    fit = (sky.truth + sd * sky.truth.copy(data=noise / noise.std())).kernel.rodeo()
    assert (((fit.estimate - sky.truth) / sd) ** 2).sel(range=slice(2000)).mean() < 0.5


def test_eddies_do_not_lengthen_a_short_correlation():
    sky = sk.datasets.sky(720, step=15, correlation=1.3, seed=2)
    assert skies.errors(sky, sky.signal.kernel.rodeo().estimate.values)[2] < 0.25


def test_missing_cells_do_not_hide_a_long_correlation():
    rng = np.random.default_rng(0)
    noise = LONG["60 profiles"](rng.normal(size=(400, 200))) * 60**0.5
    fit = curtain(noise).kernel.rodeo(mask=rng.random(noise.shape) > 0.1)
    assert fit.noise.median() == pytest.approx(1, abs=0.2) and fit.estimate.std() < 0.5


def test_what_could_be_eddies_or_noise_is_kept_with_the_error_bars_of_noise():
    field = LONG["a bell of 20 gates"](np.random.default_rng(0).normal(size=(300, 200)))
    fit = curtain(field).kernel.rodeo()
    assert (fit.estimate - field).std() < 0.01 * field.std()
    assert ((fit.lower < 0) & (fit.upper > 0)).mean() > 0.93


def test_a_long_correlation_does_not_depend_on_chunks():
    noise = np.random.default_rng(0).normal(size=(4500, 40))
    data = curtain(LONG["60 profiles"](noise))
    assert_same_fit(
        data[:2600].kernel.rodeo().isel(time=slice(1000)),
        data.kernel.rodeo().isel(time=slice(1000)),
    )


def test_the_background_changes_with_each_profile_where_it_dominates():
    rng, r = np.random.default_rng(0), np.arange(1, 401)
    sd = np.sqrt(rng.lognormal(0, 0.8, (500, 1)) * (r / 100) ** 4 + (r / 100) ** 2)
    ratio = np.log(curtain(sd * rng.normal(size=sd.shape)).kernel.rodeo().noise / sd)
    assert abs(ratio[:, 200:].mean()) < 0.05 and ratio[:, 200:].std() < 0.12
    assert ratio[:, 10:30].std() < 0.15


def layered(offsets):
    t, r = np.ogrid[:400, :160]
    truth = 30 * np.exp(-r / 20) + 2 * np.exp(-(((r - 90 - 20 * np.sin(t / 90)) / 6) ** 2))
    noise = np.random.default_rng(0).normal(size=truth.shape)
    return curtain(truth + offsets[:, None] + noise).kernel.rodeo(slope="time"), truth


@pytest.mark.parametrize("sd", [1, 10])
def test_an_offset_that_is_new_in_each_profile_is_noise(sd):
    fit, truth = layered(np.random.default_rng(1).normal(0, sd, 400))
    assert fit.noise.median() == pytest.approx(np.hypot(1, sd), rel=0.15)
    assert (fit.estimate - truth).std() < 0.3 * sd
    assert ((fit.lower < truth) & (truth < fit.upper)).mean() > 0.93
    slope = np.gradient(truth, 30, axis=0)
    assert ((fit.slope_time_lower < slope) & (slope < fit.slope_time_upper)).mean() > 0.93


@pytest.mark.parametrize("kind", ["wave", "step", "flash"])
def test_other_changes_of_whole_profiles_are_signal(kind):
    t = np.arange(400)
    change = 10 * {"wave": np.sin(t / 2), "step": t > 200, "flash": t == 200}[kind]
    fit, truth = layered(change)
    assert abs((fit.estimate - truth).mean("range") - change).max() < 1


def test_a_layer_that_changes_as_one_is_no_offset_for_the_gates_above():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 5, (400, 1)) * (np.arange(160) < 130)
    assert (
        curtain(truth + rng.normal(size=truth.shape)).kernel.rodeo().estimate - truth
    ).std() < 0.4


def test_deep_eddies_are_no_offset():
    rng = np.random.default_rng(0)
    eddies = 100 * gaussian_filter1d(rng.normal(size=(300, 160)), 80, axis=1)
    assert (
        curtain(eddies + rng.normal(size=eddies.shape)).kernel.rodeo().estimate - eddies
    ).std() < 0.3


def test_a_steady_background_gets_no_stripes():
    assert curtain(grid((500, 100)).values).kernel.rodeo().noise.mean("range").std() < 0.05


def test_noise_grows_with_the_signal():
    rng = np.random.default_rng(0)
    rate = 10 + 90 * (gaussian_filter1d(rng.normal(size=(600, 1)), 6, 0) > 0) * np.ones(150)
    rate[:, :50] = rate[:, 100:] = 10
    ratio = curtain(0.1 * rng.poisson(rate) - 7).kernel.rodeo().noise / (0.1 * np.sqrt(rate))
    for cells in rate[:, 60:90] == 10, rate[:, 60:90] == 100:
        assert np.median(ratio.values[:, 60:90][cells]) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("profiles", "rate"), [(20, 0.03), (200, 0.03), (20, 0.002)])
def test_sparse_counts_less_a_background_times_range_squared(profiles, rate):
    rng, r = np.random.default_rng(0), np.arange(1.0, 2001)
    background = rng.poisson(2, (profiles, 1)) * rate / 2
    fit = curtain((rng.poisson(rate, (profiles, 2000)) - background) * r**2).kernel.rodeo()
    assert (fit.noise / r**2)[:, 500:].median() == pytest.approx(rate**0.5, rel=0.3)
    assert (abs(fit.estimate) / r**2)[:, 500:].max() < 0.2


def test_constant_profiles_do_not_spoil_the_next_ones():
    values = np.random.default_rng(0).normal(size=(200, 80))
    values[:70] = 0
    assert curtain(values, "60s").kernel.rodeo().noise[75:].min() > 0.8


def test_spikes_that_go_both_ways_are_noise_and_lone_bright_cells_are_not():
    rng = np.random.default_rng(0)
    assert abs(curtain(rng.standard_cauchy((200, 200))).kernel.rodeo().estimate).max() < 3
    stars = 100.0 * (rng.random((200, 200)) < 0.01)
    fit = curtain(stars + rng.normal(size=stars.shape)).kernel.rodeo()
    assert fit.estimate.values[stars > 0].mean() > 95


@pytest.mark.parametrize("lazy", [False, True])
def test_rates_are_not_counts(lazy):
    rates = curtain(np.random.default_rng(0).poisson(500, (30, 20)) / 1000)
    with pytest.raises(ValueError, match="needs counts, but there is a value of 0"):
        (rates.chunk() if lazy else rates).kernel.rodeo(noise="poisson").compute()


def test_far_noisier_cells_count_less():
    rng = np.random.default_rng(0)
    sd = np.where(rng.random((200, 100)) < 0.3, 20, 0.1)
    fit = curtain(sd * rng.normal(size=sd.shape)).kernel.rodeo(noise=sd)
    assert fit.estimate.std() < 0.005
    assert (abs(fit.estimate) < 3 * fit.stderr).mean() > 0.95


def test_a_far_noisier_profile_counts_less():
    values = np.random.default_rng(0).normal(size=(400, 200))
    values[20::40] *= 40
    assert curtain(values).kernel.rodeo().estimate.std() < 0.025


@pytest.mark.parametrize("rate", [0.05, 0.5, 3])
def test_weights_do_not_bias_counts_low(rate):
    counts = curtain(np.random.default_rng(0).poisson(rate, (300, 200)))
    fit = counts.kernel.rodeo(noise=np.sqrt(counts + 0.01))
    assert fit.estimate.mean() == pytest.approx(float(counts.mean()), rel=0.02)


def test_a_lone_profile_whose_noise_grows_with_range():
    r = np.arange(15.0, 6000, 30)
    sd = (r / 3000) ** 2 + 0.1
    noise = xr.DataArray(np.random.default_rng(0).normal(size=(60, 200)) * sd, dims=("k", "range"))
    ratio = (noise.kernel.rodeo("range").noise / sd).median("k")[40:]
    assert 0.7 < ratio.min() < ratio.max() < 1.3


def test_a_correlation_that_no_noise_could_have_gives_no_false_certainty():
    fit = curtain(grid((100, 80)).values).kernel.rodeo(noise=1, correlation={"range": [-0.7]})
    assert fit.stderr.min() > 0.03


@pytest.mark.parametrize("law", ["laplace", "t"])
def test_long_tails_are_not_specks(law):
    rng = np.random.default_rng(0)
    noise = rng.laplace(size=(500, 200)) if law == "laplace" else rng.standard_t(8, (500, 200))
    assert curtain(noise / noise.std()).kernel.rodeo().estimate.std() < 0.03


@pytest.mark.parametrize("lags", [[0.8], [0.8, 0.64, 0.51, 0.41, 0.33, 0.26]])
def test_a_given_correlation_makes_no_specks_when_short_or_across_gaps(lags):
    noise = lfilter([0.6], [1, -0.8], np.random.default_rng(0).normal(size=(400, 250)))
    data = curtain(noise).isel(range=np.arange(250) % 25 >= 5 * (len(lags) > 1))
    fit = data.kernel.rodeo(noise=1, correlation={"range": lags})
    assert fit.estimate.std() < (0.2 if len(lags) == 1 else 0.06)
