import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import spatialkernel as sk
from spatialkernel.censored import density
from spatialkernel.censored.inputs import life_tables

KERNELS = {
    "lognormal": lambda x, z, h: stats.lognorm.pdf(x, np.sqrt(h), scale=z),
    "inverse_gaussian": lambda x, z, h: stats.invgauss.pdf(x, z * h, scale=1 / h),
}
DOZEN = np.array([1.1, 1.6, 1.6, 1.9, 2.2, 2.2, 2.5, 2.8, 3.0, 3.3, 3.9, 4.4])
SEEN = np.array([1, 1, 0, 1, 1, 1, 0, 1, 1, 1, 1, 0], bool)
samples = st.lists(st.tuples(st.integers(1, 40), st.booleans()), max_size=30).map(
    lambda pairs: tuple(map(np.array, zip((3, True), (7, True), (20, True), *pairs, strict=True)))
)


def weibull(size, shape=1.5, censoring=0.2, seed=0):
    rng = np.random.default_rng(seed)
    life = rng.weibull(shape, size)
    limit = rng.weibull(shape, size) * (1 / censoring - 1) ** (1 / shape)
    return np.minimum(life, limit), life <= limit


def scipy_jumps(values, observed):
    cdf = stats.ecdf(stats.CensoredData.right_censored(values, ~observed)).cdf
    jumps = np.diff(cdf.probabilities, prepend=0)
    return cdf.quantiles[jumps > 0], jumps[jumps > 0]


def quad(function, low, high):
    return integrate.quad(function, low, high, epsabs=0, epsrel=1e-12, limit=200)[0]


@given(samples)
def test_weights_are_kaplan_meier_jumps(sample):
    ours = life_tables(*sample, None, None, None)[None]
    np.testing.assert_allclose((ours.events.values, ours.weights), scipy_jumps(*sample), rtol=1e-12)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("h", [1e-4, 0.05, 2.0])
def test_a_fixed_bandwidth_gives_the_mixture(kernel, h):
    z, s = scipy_jumps(DOZEN, SEEN)
    x = np.array([[1.1], [1.62], [2.2], [3.9]])
    fit = density(DOZEN, SEEN, at=x, kernel=kernel, bandwidth=h, hazard="ratio")
    law = (
        stats.lognorm(h**0.5, scale=z) if kernel == "lognormal" else stats.invgauss(z * h, 0, 1 / h)
    )
    np.testing.assert_allclose(fit.density, law.pdf(x) @ s, rtol=1e-10)
    np.testing.assert_allclose(fit.survival, 1 - law.cdf(x) @ s, rtol=1e-10)
    np.testing.assert_allclose(fit.hazard, fit.density / fit.survival)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_local_bandwidth_is_the_posterior_mean(kernel):
    z, s = scipy_jumps(DOZEN, SEEN)
    fit = density(DOZEN, SEEN, at=[1.0, 2.4, 4.5], kernel=kernel, prior=(3, 0.1))

    def moment(x, power):
        def term(t):
            return np.exp(t * (power - 3) - 0.1 * np.exp(-t)) * (
                KERNELS[kernel](x, z, np.exp(t)) @ s
            )

        return quad(term, -9, 16)

    expected = [moment(x, 1) / moment(x, 0) for x in fit.value.values]
    np.testing.assert_allclose(fit.bandwidth, expected, rtol=1e-10)
    sums = KERNELS[kernel](fit.value.values[:, None], z, np.c_[expected]) @ s
    np.testing.assert_allclose(fit.density / sums, fit.density[0].item() / sums[0], rtol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("options", [{}, {"bandwidth": "cv"}, {"prior": (2, 0.05)}])
@pytest.mark.parametrize("limit", [np.inf, 4.5])
def test_mass_and_survival_are_integrals_of_the_density(kernel, options, limit):
    x = np.geomspace(1e-4, min(limit, 1e5), 20_001)
    fit = density(DOZEN, SEEN, at=x, kernel=kernel, upper_limit=limit, hazard="ratio", **options)
    below = integrate.cumulative_simpson(fit.density.values * x, x=np.log(x), initial=0)
    assert fit.attrs["mass"] == pytest.approx(scipy_jumps(DOZEN, SEEN)[1].sum())
    assert below[-1] == pytest.approx(fit.attrs["mass"], abs=2e-5)
    np.testing.assert_allclose(fit.survival, np.where(x <= 4.4, 1 - below, np.nan), atol=2e-5)


@given(samples, st.sampled_from([1e-12, 1e3, 1e12]), st.sampled_from(list(KERNELS)), st.booleans())
def test_the_unit_and_the_order_do_not_matter(sample, unit, kernel, cv):
    values, observed = sample
    options = {"kernel": kernel, "bandwidth": "cv" if cv else "bayes"}
    x = np.array([2.5, 6.0, 19.0])
    fit = density(values, observed, at=x, **options)
    scaled = density(unit * values[::-1], observed[::-1], at=unit * x, **options)
    np.testing.assert_allclose(unit * scaled.density, fit.density, rtol=1e-6)
    np.testing.assert_allclose(scaled.survival, fit.survival, rtol=1e-6)


@given(samples)
def test_default_curves_are_proper(sample):
    fit = density(*sample)
    assert fit.sizes["value"] == 512
    assert np.isfinite(fit.hazard.sel(value=slice(sample[0].max()))).all()
    assert (fit.density >= 0).all()
    assert (fit.survival.dropna("value").diff("value") <= 1e-12).all()
    assert fit.density.integrate("value") == pytest.approx(fit.attrs["mass"], rel=2e-3)


@pytest.mark.parametrize("kernel", KERNELS)
def test_condensing_a_large_sample_keeps_the_result(kernel):
    sample, x = weibull(20_000), np.linspace(0.1, 2.5, 30)
    z, s = scipy_jumps(*sample)
    fit = density(*sample, at=x, kernel=kernel, bandwidth=0.01)
    np.testing.assert_allclose(fit.density, KERNELS[kernel](x[:, None], z, 0.01) @ s, rtol=1e-4)


def test_a_large_sample_keeps_its_posterior_mean():
    sample = weibull(20_000)
    z, s = scipy_jumps(*sample)
    x = np.geomspace(z[-1], z[0], 30)
    b = 0.01 + np.log(x[:, None] / z) ** 2 / 2
    fit = density(*sample, at=x, prior=(5, 0.01))
    np.testing.assert_allclose(fit.bandwidth, (b**-4.5 @ s) / (b**-5.5 @ s) / 4.5, rtol=1e-3)


def test_cross_validation_finds_the_brute_force_minimum():
    sample = weibull(60)
    z, s = scipy_jumps(*sample)
    gaps, s = np.log(z[:, None] / z), s / s.sum()
    pairs = np.outer(s, s) - np.diag(s**2)

    def score(h):
        left_out = (pairs * stats.norm.pdf(gaps, scale=h**0.5)).sum() / pairs.sum()
        return s @ stats.norm.pdf(gaps, scale=(2 * h) ** 0.5) @ s - 2 * left_out

    best = min(np.geomspace(0.005, 2, 200), key=score)
    assert density(*sample, bandwidth="cv").bandwidth[0] == pytest.approx(best, rel=0.05)


@pytest.mark.parametrize("bandwidth", ["bayes", "cv"])
def test_rounded_values_do_not_give_a_comb(bandwidth):
    values = np.round(np.random.default_rng(0).lognormal(np.log(20), 0.2, 100_000))
    x = np.linspace(15, 26, 100)
    fit = density(values, at=x, bandwidth=bandwidth)
    np.testing.assert_allclose(fit.density, stats.lognorm.pdf(x, 0.2, scale=20), rtol=0.06)


def test_two_modes_are_kept_apart():
    rng = np.random.default_rng(0)
    values = rng.lognormal(0, 0.1, 2000) * rng.choice([1, 5], 2000)
    fit = density(values, at=[1, 5])
    np.testing.assert_allclose(fit.density, stats.norm.pdf(0) / 0.2 / np.array([1, 5]), rtol=0.12)


def test_an_upper_limit_has_no_spill_and_no_dip():
    values = np.random.default_rng(0).uniform(0, 2, 20_000)
    fit = density(values, at=[-1, 0, 1, 1.9, 2, 2.001], upper_limit=2)
    np.testing.assert_allclose(fit.density, [0, 0, 0.5, 0.5, 0.5, 0], rtol=0.07)
    np.testing.assert_allclose(fit.survival, [1, 1, 0.5, 0.05, 0, 0], atol=0.01)


def test_the_hazard_holds_up_to_the_end_of_a_study():
    life = np.random.default_rng(0).exponential(size=200_000)
    fit = density(np.minimum(life, 1), life <= 1, at=[0.3, 0.9, 1])
    np.testing.assert_allclose(fit.hazard, 1, rtol=0.06)


@pytest.mark.parametrize("hazard", ["likelihood", "ratio"])
def test_intervals_cover(hazard):
    law, hits = stats.weibull_min(1.5), []
    x = law.ppf([0.2, 0.4, 0.6, 0.8])
    truth = {"": law.pdf(x), "hazard_": law.pdf(x) / law.sf(x)}
    for seed in range(60):
        fit = density(*weibull(200, seed=seed), at=x, level=0.9, resamples=200, hazard=hazard)
        hits.append([(fit[f"{k}lower"] <= v) & (v <= fit[f"{k}upper"]) for k, v in truth.items()])
    np.testing.assert_allclose(np.mean(hits, axis=(0, 2)), 0.9, atol=0.06)


def test_limits_from_few_values_cover_two_modes():
    law = stats.Mixture([stats.Normal(mu=6.0, sigma=1.0), stats.Normal(mu=13.0, sigma=1.5)])
    rng, x = np.random.default_rng(2), law.icdf(np.linspace(0.05, 0.9, 12))
    fits = [density(law.sample(25, rng=rng), at=x, level=0.95, resamples=200) for _ in range(30)]
    assert np.mean([fit.upper < law.pdf(x) for fit in fits]) < 0.05
    assert np.mean([fit.lower > law.pdf(x) for fit in fits]) < 0.015


def test_the_error_falls_with_the_sample_size():
    x = np.linspace(0.14, 1.74, 40)

    def error(size, runs):
        fits = [density(*weibull(size, seed=seed), at=x).density for seed in range(runs)]
        return np.mean((np.array(fits) - stats.weibull_min.pdf(x, 1.5)) ** 2)

    assert error(100, 40) > 6 * error(3000, 10)


def test_kinds_of_input_agree():
    expected = density(DOZEN, SEEN, level=0.9)
    for arguments in [
        (stats.CensoredData.right_censored(DOZEN, ~SEEN),),
        (list(DOZEN), [int(flag) for flag in SEEN]),
        (pd.Series(DOZEN, dtype="Float64"), pd.Series(SEEN, dtype="boolean")),
        (da.from_array(DOZEN, 5), da.from_array(SEEN, 5)),
    ]:
        xr.testing.assert_equal(density(*arguments, level=0.9), expected)
    gappy = np.ma.masked_equal([*DOZEN, np.nan, np.inf, -999], -999)
    with pytest.warns(UserWarning, match="3 missing"):
        xr.testing.assert_equal(density(gappy, [*SEEN, 1, 1, 1], level=0.9), expected)


def test_labels_types_and_files(tmp_path):
    values = xr.DataArray(DOZEN.astype("float32"), name="$load_$", attrs={"units": "GPa"})
    fit = density(values, SEEN, level=0.95)
    assert (fit.density.dtype, fit.hazard_upper.units, fit.value.units) == ("f4", "GPa-1", "GPa")
    fit.to_netcdf(tmp_path / "fit.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "fit.nc"), fit)
    figure = sk.plot.density(fit)
    figure.savefig(tmp_path / "fit.png")
    np.testing.assert_array_equal(figure.axes[2].lines[0].get_ydata(), fit.hazard)


@pytest.mark.parametrize(
    ("values", "options"),
    [([2.0], {"bandwidth": 0.1}), ([2, 3], {"observed": [1, 0]}), ([1, 2], {}), (1e5 + DOZEN, {})],
)
def test_scant_or_narrow_samples(values, options):
    fit = density(values, **options)
    assert fit.density.integrate("value") == pytest.approx(fit.attrs["mass"], rel=2e-3)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        ([1, 0, 2], {}, r"values\[1\] is 0"),
        ([1, 2], {"observed": [0, 0]}, "all censored"),
        ([], {}, "empty"),
        ([2, 2], {}, "every value is 2"),
        (["a"], {}, "real numbers"),
        (np.ones((2, 2)), {}, "one dimension"),
        ([1, 2], {"observed": [1]}, "1 items and values 2"),
        ([1, 2], {"observed": [1, 2]}, "observed holds 2"),
        (stats.CensoredData([1, 2], left=[3]), {}, "right-censored only"),
        ([1, 2], {"counts": [1, 0.5]}, r"whole numbers of units, but counts\[1\] is 0.5"),
        ([1, 2], {"counts": [1, 1e17]}, "counts add up to over"),
        ([1, 2], {"entry": [0, 2]}, r"less than its value, but entry\[1\] is 2"),
        ([1, 5, 6], {"entry": [0, 2, 3]}, "every unit at risk fails at 1"),
        ([1, 2], {"by": "sex"}, "a label for each value"),
        (np.arange(1, 2000), {"by": np.arange(1, 2000)}, "1999 labels"),
        (stats.CensoredData([1, 2]), {"counts": [1, 2]}, "keeps no order"),
        ([1, 2], {"hazard": "kernel"}, "hazard='kernel'"),
        ([1, 2], {"b_lives": [100]}, "between 0 and 100"),
        ([1, 2], {"kernel": "gauss"}, "kernel='gauss'"),
        ([1, 2], {"bandwidth": -1}, "bandwidth=-1"),
        ([1, 2], {"bandwidth": "cv"}, "three distinct"),
        ([1, 2], {"prior": (0.5, 1)}, "shape > 0.5"),
        ([1, 2], {"prior": (5, 1), "bandwidth": "cv"}, "no effect"),
        ([1, 2], {"upper_limit": 1.5}, "largest value, 2"),
        ([1, 2], {"level": 95}, "level=95"),
        ([1, 2], {"at": [np.nan]}, "finite"),
        (np.arange(1, 3e4), {"bandwidth": 1e-13}, "over the limit"),
    ],
)
def test_bad_input_is_named(values, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        density(values, **options)
