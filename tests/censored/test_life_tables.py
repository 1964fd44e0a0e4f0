"""Hazards, limits, counts, late entry and groups."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import spatialkernel as sk
from spatialkernel.censored import density
from spatialkernel.censored.hazard import fit_hazard
from spatialkernel.censored.inputs import life_tables

from .lives import LAWS, late_sample, survival_limits

rows = st.lists(st.tuples(st.integers(2, 30), st.booleans(), st.integers(0, 5)), max_size=15).map(
    lambda more: tuple(map(np.array, zip((3, True, 1), (40, True, 2), *more, strict=True)))
)


def hazard(x, values, observed=None, entry=None, level=None):
    return fit_hazard(life_tables(values, observed, None, entry, None)[None]).curves(x, level)


@pytest.mark.parametrize("name", LAWS)
def test_the_hazard_is_unbiased(name):
    law, rng = LAWS[name], np.random.default_rng(3)
    x = law.quantile(np.linspace(0.1, 0.9, 17))
    fits = [hazard(x, *law.sample(1000, rng, censored=True))["hazard"] for _ in range(200)]
    tolerance = 0.08 if name == "deep bathtub" else 0.05
    np.testing.assert_allclose(np.mean(fits, axis=0), law.hazard(x), rtol=tolerance)


@pytest.mark.parametrize(
    ("name", "size", "most"), [("lognormal 0.5", 1000, 0.065), ("deep bathtub", 100, 0.29)]
)
def test_the_hazard_is_precise(name, size, most):
    law, rng = LAWS[name], np.random.default_rng(3)
    x = np.linspace(*law.quantile([0.1, 0.9]), 21)
    fits = [hazard(x, *law.sample(size, rng))["hazard"] for _ in range(100)]
    assert np.sqrt(np.mean((fits / law.hazard(x) - 1) ** 2)) < most


@pytest.mark.parametrize(
    ("name", "shares", "most"),
    [
        pytest.param("bathtub", [0.002, 0.01, 0.99, 0.998], 0.15, id="even knots in the tails"),
        pytest.param("deep bathtub", np.linspace(0.1, 0.9, 81), 0.09, id="rounding of bends"),
    ],
)
def test_an_ideal_sample_gives_the_hazard(name, shares, most):
    law = LAWS[name]
    x, values = law.quantile(shares), law.quantile(np.arange(0.5, 1000) / 1000)
    np.testing.assert_allclose(hazard(x, values)["hazard"], law.hazard(x), rtol=most)


def test_at_a_sudden_drop_the_survival_runs_along_the_80_percent_limits():
    values = np.append(np.random.default_rng(0).weibull(0.5, 300), np.full(300, 0.8))
    before, after = (stats.binomtest(int(np.sum(values > t)), 600) for t in (0.7999, 0.8))
    expected = before.proportion_ci(0.8).low, after.proportion_ci(0.8).high
    np.testing.assert_allclose(density(values, at=[0.7999, 0.8]).survival, expected, rtol=1e-6)


def test_a_small_sample_shows_most_of_a_late_trough():
    law, rng = LAWS["deep bathtub"], np.random.default_rng(3)
    fits = [hazard(np.array([1.0]), *law.sample(150, rng, True))["hazard"] for _ in range(100)]
    assert np.mean(fits) < 1.55 * law.hazard(1.0)


def test_a_small_sample_is_unbiased_from_its_first_events():
    law, rng = LAWS["Weibull 0.7"], np.random.default_rng(0)
    x = law.quantile([0.05, 0.5])
    fits = [hazard(x, *law.sample(15, rng))["hazard"] for _ in range(200)]
    np.testing.assert_allclose(np.median(fits, axis=0), law.hazard(x), rtol=0.15)


def test_rounded_values_give_a_level_hazard():
    weeks = np.ceil(np.random.default_rng(0).exponential(10, 100_000))
    fit = hazard(np.linspace(1, 20, 90), weeks.clip(max=20), weeks <= 20)
    np.testing.assert_allclose(fit["hazard"], 0.1, rtol=0.06)


@pytest.mark.parametrize("first_entry", [0, 0.3])
def test_the_survival_follows_from_the_hazard(first_entry):
    values = first_entry + stats.weibull_min.ppf(np.arange(0.5, 60) / 60, 2)
    x = np.linspace(first_entry, values.max(), 2001)
    fit = density(values, entry=np.full(60, first_entry), at=x)
    integral = integrate.cumulative_trapezoid(fit.hazard, x, initial=0)
    np.testing.assert_allclose(fit.survival, np.exp(-integral), rtol=2e-3)


@pytest.mark.parametrize("name", ["Weibull 3", "bathtub"])
def test_the_survival_of_a_small_sample_is_not_lifted_in_the_tail(name):
    law, rng = LAWS[name], np.random.default_rng(5)
    fits = [density(*law.sample(50, rng), at=law.quantile([0.9])).survival for _ in range(60)]
    assert 0.08 < np.mean(fits) < 0.115


@pytest.mark.parametrize("size", [100, 20_000])
def test_the_survival_keeps_within_its_limits_at_heavy_ties(size):
    life = np.random.default_rng(0).weibull(0.5, size)
    for values in (np.ceil(3 * life), np.append(life, np.full(size, 0.8))):
        fit = density(values, level=0.9, resamples=20)
        exact = [stats.binomtest(int(np.sum(values > t)), values.size) for t in (0.79, 0.8, 1, 2)]
        lower, upper = np.transpose([test.proportion_ci(0.9) for test in exact])
        survival = density(values, at=[0.79, 0.8, 1, 2]).survival
        assert ((lower <= survival) & (survival <= upper)).all()
        assert (fit.survival.diff("value") <= 0).all()


@pytest.mark.parametrize(
    ("values", "observed"), [([3, 7, 20], [1, 1, 1]), ([4, 7], [1, 0]), ([3, 3, 2], [1, 1, 0])]
)
def test_the_hazard_does_not_depend_on_the_unit(values, observed):
    x, values = np.array([2.5, 3]), np.array(values)
    fits = [unit * hazard(unit * x, unit * values, observed)["hazard"] for unit in (1e-12, 1, 1e3)]
    np.testing.assert_allclose(fits, [fits[1]] * 3, rtol=1e-6)


def test_time_without_failures_bounds_the_hazard():
    fit = density([90, 140, 200, 5000], [1, 1, 1, 0], counts=[2, 2, 2, 2000], at=[3000], level=0.95)
    assert 0.5 < fit.hazard_upper.item() / (3.7 / (2000 * 3500)) < 3


@pytest.mark.parametrize("size", [1, 12, 300])
def test_limits_without_censoring_are_binomial(size):
    life = np.arange(1.0, size + 1)
    x = np.array([0.5, 1, size / 2 + 0.25, size, size + 1])
    fit = density(life, at=x, bandwidth=0.1, level=0.95, resamples=20)
    exact = [stats.binomtest(int(np.sum(life > t)), size).proportion_ci() for t in x]
    np.testing.assert_allclose(np.transpose([fit.survival_lower, fit.survival_upper]), exact, 1e-7)


def test_limits_of_lives_without_censoring_are_order_statistics():
    fit = density(np.arange(1.0, 1001), level=0.95, resamples=20, b_lives=[0.1, 10, 50])
    assert (fit.b10, fit.b50, fit.b0_1_lower) == (100.5, 500.5, 0)
    for name, share in (("b10", 0.1), ("b50", 0.5)):
        ranks = stats.binom.ppf([0.025, 0.975], 1000, share) + np.array([0, 1])
        assert [fit[f"{name}_lower"], fit[f"{name}_upper"]] == list(ranks)


@pytest.mark.parametrize("size", [12, 50, 300])
def test_limits_cover_with_censoring(size):
    for low, high in survival_limits(LAWS["Weibull 3"], size, 200, np.random.default_rng(1)):
        assert high.max() <= 0.04
        assert (low + high).max() <= 0.07


def test_nothing_is_claimed_past_the_last_value():
    fit = density([3, 5, 9, 12], [1, 1, 1, 0], at=[12, 12.1, 50], level=0.95, b_lives=[90])
    for name in ("survival", "hazard", "hazard_upper", "kaplan_meier"):
        np.testing.assert_array_equal(fit[name].isnull(), [False, True, True])
    assert (fit.survival_lower[1:] == 0).all()
    assert np.isnan([fit.b90, fit.b90_upper]).all()


@given(rows)
def test_counts_are_repeated_rows(table):
    values, observed, counts = table
    options = {"at": [2, 10, 35], "level": 0.9, "resamples": 20}
    fit = density(values, observed, counts=counts, entry=values % 20 // 2 * (values > 3), **options)
    values, observed = values.repeat(counts), observed.repeat(counts)
    xr.testing.assert_identical(
        fit, density(values, observed, entry=values % 20 // 2 * (values > 3), **options)
    )


def test_late_entry_gives_the_product_limit():
    values, observed, entry = late_sample(LAWS["Weibull 3"], 80, np.random.default_rng(0))
    values, entry = np.ceil(20 * values), np.floor(20 * entry)
    x = np.unique(values)
    at_risk = ((entry < x[:, None]) & (x[:, None] <= values)).sum(axis=1)
    failed = ((x[:, None] == values) & observed).sum(axis=1)
    fit = density(values, observed, entry=entry, at=x)
    np.testing.assert_array_equal(fit.at_risk, at_risk)
    np.testing.assert_allclose(fit.kaplan_meier, np.cumprod(1 - failed / at_risk), atol=1e-14)


def test_late_entry_recovers_the_law():
    law = LAWS["Weibull 3"]
    values, observed, entry = late_sample(law, 20_000, np.random.default_rng(0))
    shares = np.array([0.1, 0.5, 0.9])
    x = law.quantile(shares)
    fit = density(values, observed, entry=entry, at=x, level=0.99)
    np.testing.assert_allclose(fit.hazard, law.hazard(x), rtol=0.05)
    np.testing.assert_allclose(fit.density, law.hazard(x) * (1 - shares), rtol=0.1)
    assert fit.b10_lower < x[0] < fit.b10_upper < 1.1 * fit.b10_lower
    assert density(values + 1, entry=entry + 1, at=[0.9]).survival.isnull().all()


def test_groups_are_fitted_alone_and_overlaid(tmp_path):
    frame = pd.DataFrame({"hours": [100.0, 200, 350, 400, 400, 600, 800, 1000]})
    frame["failed"], frame["alloy"] = [1, 1, 1, 0, 1, 1, 0, 0], ["$b"] * 6 + ["a"] * 2
    fit = density(frame.hours, frame.failed, by=frame.alloy, level=0.95)
    alone = density(frame.hours[:6], frame.failed[:6], at=fit.value, level=0.95)
    xr.testing.assert_allclose(fit[list(alone)].sel(alloy="$b", drop=True), alone)
    assert list(fit["size"]) == [6, 2]
    fit.to_netcdf(tmp_path / "fit.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "fit.nc"), fit)
    figure = sk.plot.density(fit)
    figure.canvas.draw()
    steps = [line for line in figure.axes[1].lines if line.get_drawstyle() == "steps-post"]
    assert np.nanmin(steps[0].get_ydata()) == 0
    ticks = figure.axes[2].get_xticks()
    assert list(ticks) == [0, 200, 400, 600, 800, 1000]
    numbers = [text.get_text() for text in figure.axes[2].texts[1:]]
    assert numbers == list("653100222221")


@pytest.mark.parametrize("observed", [[0, 0, 0, 1], [0, 0, 1, 1], [1, 0, 0, 0]])
def test_one_or_two_events_give_no_extreme_hazard(observed):
    found = hazard(np.array([4.0, 9.0]), [3, 5, 9, 9], observed)["hazard"]
    assert (np.abs(np.log10(found * 26 / sum(observed))) < 3.5).all()
