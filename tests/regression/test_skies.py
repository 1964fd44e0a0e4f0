"""Turbulent skies, bright clouds and their shadows."""

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import spatialkernel as sk
from spatialkernel.regression.arrays import slabs

from . import skies
from .helpers import assert_same_fit, curtain


@pytest.mark.parametrize(("profiles", "step"), [(1440, 30), (720, 120), (576, 300)])
def test_every_zone_gains_and_is_covered(profiles, step):
    sky = sk.datasets.sky(profiles, step=step, seed=11)
    fit = sky.signal.kernel.rodeo(slope="range")
    errors = skies.errors(sky, fit.estimate.values)
    assert errors.max() < 0.8
    assert np.exp(np.log(skies.best_fixed(sky) / errors).mean()) > 2.3
    for stem in "", "slope_range":
        covered, widths = skies.intervals(sky, fit, stem)
        assert covered.min() > 0.88
        assert (widths < [3, 3, 3, 4.5]).all()
    assert abs(skies.by_zone(sky, np.log(fit.noise / sky.sd))).max() < 0.3


@pytest.mark.parametrize("step", [120, 300])
def test_correlated_noise_is_never_made_worse(step):
    sky = sk.datasets.sky(step=step, correlation=1.3, seed=12)
    assert skies.errors(sky, sky.signal.kernel.rodeo().estimate.values).max() < 1


def test_a_sky_in_chunks_agrees_with_the_whole():
    signal = sk.datasets.sky(5000, 100, step=60, correlation=1, seed=3).signal
    lazy = signal.chunk(time=3300, range=60).kernel.rodeo(slope="range")
    assert_same_fit(lazy.compute(), signal.kernel.rodeo(slope="range"))


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_sky_in_pieces_equals_the_whole(missing, monkeypatch):
    signal = sk.datasets.sky(900, 100, step=60, correlation=1, seed=3).signal
    signal = signal.where(np.random.default_rng(0).random(signal.shape) >= missing)
    whole = signal.kernel.rodeo(slope="range")
    monkeypatch.setattr(slabs, "_PIECE_CELLS", 1)
    assert len(slabs.pieces(signal.shape)) > 4
    assert_same_fit(signal.kernel.rodeo(slope="range"), whole)


@pytest.mark.parametrize("size", [3, 6])
def test_eddies_are_not_noise(size):
    rng = np.random.default_rng(size)
    wind = gaussian_filter1d(rng.normal(size=(150, 70)), size, axis=1)
    wind *= 0.6 / wind.std()
    fit = curtain(wind + rng.normal(0, 0.08, wind.shape)).kernel.rodeo()
    assert fit.noise.median() == pytest.approx(0.08, rel=0.2)
    assert (fit.estimate - wind).std() < 0.07


@pytest.mark.parametrize("depth", [1, 2])
def test_a_thin_cloud_that_changes_with_every_profile_is_not_noise(depth):
    rng, cloud = np.random.default_rng(0), np.zeros((200, 120))
    cloud[:, 50 : 50 + depth] = rng.exponential(300, (200, depth))
    fit = curtain(cloud + rng.normal(size=cloud.shape)).kernel.rodeo()
    assert np.abs(fit.estimate - cloud)[:, 50].mean() < 1.2


@pytest.mark.parametrize("wild", [1e4, 1e7, -1e12, 9.96921e36])
def test_a_wild_cell_harms_no_other(wild):
    values = np.random.default_rng(0).standard_normal((900, 120), "f4")
    values[400, 70] = wild
    fit = curtain(values).kernel.rodeo()
    assert fit.estimate[400, 70] == pytest.approx(wild, rel=1e-3)
    assert fit.stderr.notnull().all()
    others = fit.estimate.values.copy()
    others[400, 70] = 0
    assert np.abs(others).max() < 1
    assert others.std() < 0.03


@pytest.mark.parametrize("gate", [0, 30, 59])
def test_a_wild_count_keeps_its_own_error_at_an_end_or_a_gap(gate):
    counts = np.random.default_rng(0).poisson(5, (200, 60)).astype(float)
    counts[100, gate], counts[100, 31] = 10_000, np.nan
    fit = curtain(counts).kernel.rodeo(noise="poisson")
    assert fit.stderr[100, gate] == pytest.approx(100, rel=0.02)
    assert (abs(fit.estimate - 5) > 1).sum() == 1


def test_a_bright_cloud_leaks_nowhere():
    values = np.random.default_rng(1).standard_normal((900, 150), "f4")
    values[300:380, 60:63] += 1e7
    values[600, 20:90] += 1e6
    clear = curtain(values).kernel.rodeo().estimate.values[values < 10]
    assert np.abs(clear).max() < 5 and clear.std() < 0.15


def test_a_shadow_is_not_filled_in():
    rng, r = np.random.default_rng(2), np.arange(1, 401)
    truth = np.tile(np.where(r < 100, 6.0, 0.7), (300, 1))
    opaque = rng.random(300) < 0.15
    truth[opaque, 104:108], truth[opaque, 108:] = 2500, 0
    fit = curtain(truth + rng.normal(size=truth.shape) * (r / 100) ** 2).kernel.rodeo()
    assert (fit.lower[opaque, 150:] > 0).mean() < 0.05
    assert fit.estimate[opaque, 150:300].mean() < 0.15
    assert (fit.lower[~opaque, 150:300] > 0).mean() > 0.9


@pytest.mark.parametrize(
    ("name", "first", "step", "power"),
    [("altitude", 6000, -15, 2), ("height", 6000, -15, 0), ("range", 7e5, 15, 0)],
)
def test_shadows_seen_from_aircraft_and_satellites(name, first, step, power):
    rng, r = np.random.default_rng(2), np.arange(1, 401)
    truth, opaque = np.full((300, 400), 0.7), rng.random(300) < 0.15
    truth[opaque, 104:108], truth[opaque, 108:] = 500, 0
    data = curtain(truth + rng.normal(size=truth.shape) * 1.5 * (r / 150) ** power)
    fit = data.assign_coords(range=first + step * r).rename(range=name).kernel.rodeo()
    assert (fit.lower[opaque, 150:] > 0).mean() < 0.1
    assert fit.estimate[opaque, 150:300].mean() < 0.15
    assert (fit.lower[~opaque, 150:300] > 0).mean() > 0.9


def test_intervals_allow_for_shot_noise_that_daylight_hides():
    rng, r = np.random.default_rng(3), np.arange(1.0, 201)
    photons = np.tile(4e4 / r**2, (250, 1))
    cloud = (rng.random((250, 1)) < 0.1) & (abs(r - 100) < 3)
    photons += cloud * rng.uniform(1e4, 3e4, photons.shape)
    fit = curtain((rng.poisson(photons + 2000) - 2000) * r**2).kernel.rodeo()
    covered = (fit.lower < photons * r**2) & (photons * r**2 < fit.upper)
    assert covered.values[cloud].mean() > 0.9


@pytest.mark.parametrize("step", ["10s", "3s"])
def test_profiles_among_many_missing_ones_are_smoothed(step):
    slow = curtain(np.random.default_rng(0).normal(size=(200, 60)), "60s")
    joined = slow.reindex(time=xr.date_range(slow.time.values[0], slow.time.values[-1], freq=step))
    fit = joined.kernel.rodeo().sel(time=slow.time)
    assert fit.estimate.std() < 0.07
    assert fit.noise.mean(skipna=False) == pytest.approx(1, abs=0.1)


def shadowed(transmission, *, seed=4, correlation=0, cirrus=0, blind=0):
    """Clouds in a tenth of the profiles: the fit beyond them, and the truth there."""
    rng, r = np.random.default_rng(seed), np.arange(1, 401)
    truth = np.tile(np.where(r < 100, 6.0, 0.9), (300, 1))
    cloudy = rng.random(300) < 0.1
    truth[cloudy, 104:108], truth[cloudy, 108:] = 2500, 0.9 * transmission
    truth[cloudy, 130:134] += cirrus
    truth[:, :blind] = np.nan
    noise = gaussian_filter1d(rng.normal(size=truth.shape), correlation or 0.1, axis=1)
    fit = curtain(truth + noise / noise.std() * (r / 100) ** 2).kernel.rodeo()
    return fit.isel(time=cloudy, range=slice(170, 300)), 0.9 * transmission


@pytest.mark.parametrize(("transmission", "error"), [(0, 0.15), (0.5, 0.37), (1, 0.18)])
def test_the_air_beyond_a_cloud_is_as_bright_as_its_own_cells_say(transmission, error):
    fit, truth = shadowed(transmission)
    assert np.sqrt(((fit.estimate - truth) ** 2).mean()) < error
    assert ((fit.lower < truth) & (truth < fit.upper)).mean() > 0.95


def test_correlated_noise_is_not_taken_for_a_shadow():
    fit, truth = shadowed(1, correlation=1.5)
    assert fit.estimate.mean() > 0.85 * truth


def test_a_shadow_is_found_behind_a_cloud_of_several_strips():
    rng, r = np.random.default_rng(0), np.arange(1, 401)
    truth, opaque = np.tile(np.where(r < 106, 8.0, 0.8), (240, 1)), rng.random(240) < 0.1
    truth[opaque] = (truth[opaque] + 2000 * np.exp(-0.5 * ((r - 110) / 1.7) ** 2)) * (r < 117)
    fit = curtain(truth + rng.normal(size=truth.shape) * (r / 110) ** 2).kernel.rodeo()
    assert fit.estimate[opaque, 150:330].mean() < 0.2


def test_a_second_cloud_does_not_light_the_shadow_around_it():
    assert shadowed(0, cirrus=20)[0].estimate.mean() < 0.45


def test_a_shadow_is_found_beyond_a_blind_zone_and_is_never_quite_black():
    estimate = shadowed(0, blind=12)[0].estimate
    assert estimate.mean() < 0.15 and (estimate > 0).all()


@pytest.mark.parametrize("kind", ["wind", "one dim profile"])
def test_there_is_no_shadow_without_a_cloud(kind):
    rng, r = np.random.default_rng(0), np.arange(1, 401)
    eddies = gaussian_filter1d(rng.normal(size=(600, 400)), 8, axis=1)
    truth = 0.9 + (r < 100) * (eddies / eddies.std() if kind == "wind" else np.full((600, 1), 5.0))
    truth[150] *= 1 if kind == "wind" else 0.01
    fit = curtain(truth + rng.normal(size=truth.shape) * (r / 100) ** 2).kernel.rodeo()
    assert np.delete(fit.estimate[:, 200:300].mean("range"), 150).min() > 0.7


def test_only_a_receding_beam_has_shadows():
    values = np.random.default_rng(0).normal(0.1, 1, (300, 400))
    values[:, :100] += 6
    values[5::10, 104:108] = 2500
    beyond = curtain(values).kernel.rodeo().estimate[:, 250:]
    assert abs(beyond.diff("time")).max() < 0.01


def test_noise_casts_no_shadow():
    r = np.arange(1, 401)
    values = 0.3 + np.random.default_rng(0).normal(size=(300, 400)) * (r / 100) ** 2
    assert abs(curtain(values).kernel.rodeo().estimate[:, 200:].diff("time")).max() < 0.05


@pytest.mark.parametrize(("correlation", "height"), [(0, 6), (1.3, 4)])
def test_lone_specks_are_kept_and_the_air_around_stays_smooth(correlation, height):
    noise = np.random.default_rng(0).normal(size=(2000, 200))
    noise = gaussian_filter1d(noise, correlation or 0.1, axis=1, mode="wrap")
    specks = np.zeros(noise.shape)
    specks[50::100, 100:102] = height
    data = curtain(specks + noise / noise.std())
    fit = data.kernel.rodeo()
    assert ((fit.estimate - specks).values[specks > 0] ** 2).mean() < 3
    assert (abs(fit.estimate.drop_isel(range=range(90, 112))) > 1).sum() < 8
    again = data.kernel.local_polynomial(fit)
    np.testing.assert_allclose(again.estimate, fit.estimate, atol=1e-3)


def test_a_patch_of_undeclared_fill_values_spoils_no_error_bar():
    values = np.random.default_rng(0).standard_normal((300, 100), "f4")
    values[100:103, 50:53] = 9.96921e36
    fit = curtain(values).kernel.rodeo()
    assert fit.estimate[101, 51] == values[101, 51] and np.isfinite(fit.upper).all()
    assert abs(fit.estimate[:80]).max() < 1


def test_thin_strips_of_data_are_not_fitted_from_afar():
    gates = np.arange(200) // 2 % 40 == 7
    values = np.where(gates, np.random.default_rng(0).normal(size=(6000, 200)), np.nan).astype("f4")
    assert curtain(values).kernel.rodeo(noise=1).estimate.std() < 0.124


def test_a_lone_cell_of_fifteen_noise_widths_stays_put():
    values = np.random.default_rng(0).normal(size=(2000, 100))
    values[50::100, 30] += 15
    assert curtain(values).kernel.rodeo().estimate[50::100, 30].mean() > 13
