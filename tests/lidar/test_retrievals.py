import numpy as np
import pytest
import xarray as xr
from scipy.integrate import cumulative_trapezoid
from scipy.signal import savgol_filter

import spatialkernel as sk

from .helpers import RANGES, covered, noisy


def dial(scene, **options):
    return sk.lidar.dial_concentration(
        scene.on, scene.off, cross_section=scene.cross_section, **options
    )


def test_the_standard_atmosphere_matches_its_table():
    kilograms = np.array([1.2250, 0.73643, 0.41351, 0.088910, 0.018410, 0.0010269])
    ours = sk.lidar.standard_atmosphere(np.array([0, 5e3, 10e3, 20e3, 30e3, 50e3]))
    np.testing.assert_allclose(ours * 28.9644e-3 / 6.02214e23, kilograms, rtol=2e-4)


@pytest.mark.parametrize(
    ("nm", "square_metres"), [(355, 2.75e-30), (532, 5.17e-31), (1064, 3.13e-32)]
)
def test_rayleigh_cross_sections(nm, square_metres):
    assert sk.lidar.molecular_extinction(1, nm) / square_metres == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("options", [{}, {"noise": "poisson", "background": 0}])
def test_dial_finds_the_plume_and_covers_it(options):
    scene = sk.datasets.dial_plume(400, seed=5)
    gas, truth = dial(scene, **options), scene.concentration
    assert (gas.concentration - truth).std(skipna=False) < 0.17 * truth.std()
    assert (
        0.92
        < ((gas.concentration_lower < truth) & (truth < gas.concentration_upper)).mean()
        < 0.995
    )
    assert (gas.resolution_range.units, gas.resolution_time.units) == ("m", "s")


def test_zero_and_negative_cells_do_not_bias():
    ranges = xr.DataArray(r := np.arange(100.0, 1600, 10), {"range": r})
    rng, rate = np.random.default_rng(0), xr.ones_like(ranges).expand_dims(time=2000)
    on, off = (
        m.copy(data=rng.poisson(m + 2) - 2.0) for m in (2 * rate * np.exp(-1e-3 * ranges), 2 * rate)
    )
    assert (on <= 0).mean() > 0.3
    gas = sk.lidar.dial_concentration(on, off, cross_section=1e-24).concentration
    assert gas.mean(skipna=False) == pytest.approx(5e20, rel=0.05)


@pytest.mark.parametrize("subtracted", [False, True])
def test_counts_by_day(subtracted):
    scene, rng = sk.datasets.dial_plume(150, 100, photons=3e3), np.random.default_rng(0)
    for name, daylight in ("on", 2e4), ("off", 3e4):
        scene[name] = scene[name] + rng.poisson(daylight, scene[name].shape) - subtracted * daylight
    gas = dial(scene, noise="poisson", background=None if subtracted else (2e4, 3e4))
    assert (gas.concentration - scene.concentration).std() < 0.6 * scene.concentration.std()
    assert covered(gas, "concentration", scene.concentration) > 0.9


def test_every_input_may_have_its_own_units():
    scene = sk.datasets.dial_plume(20, 60)
    in_centimetres = sk.lidar.dial_concentration(scene.on, scene.off, cross_section="1e-20 cm2")
    xr.testing.assert_allclose(in_centimetres, dial(scene))
    kilometres = xr.DataArray([5.0], attrs={"units": "km"})
    air = sk.lidar.standard_atmosphere(kilometres, pressure="1013.25 hPa")
    assert air.item() == sk.lidar.standard_atmosphere(5000)
    expected = sk.lidar.molecular_extinction(air, 532)
    per_cm3 = (air / 1e6).assign_attrs(units="cm-3")
    np.testing.assert_allclose(sk.lidar.molecular_extinction(per_cm3, "0.532 um"), expected)


def test_no_signal_gives_no_number():
    scene = sk.datasets.dial_plume(60)
    scene["on"] = scene.on.where(scene.range < 1400, 0)
    assert dial(scene).concentration.sel(range=slice(1500, None)).isnull().all()


def test_kilometres_and_a_descending_range():
    scene = sk.datasets.dial_plume(80, 90)
    other = scene.assign_coords(range=("range", scene.range.values / 1e3, {"units": "km"}))
    expected, result = dial(scene), dial(other.isel(range=slice(None, None, -1)).transpose())
    for name in "concentration_upper", "resolution_range":
        np.testing.assert_allclose(result[name].T[:, ::-1], expected[name], rtol=1e-3)


@pytest.mark.parametrize("raman", [False, True])
def test_extinction_of_a_known_layer(raman):
    r = xr.DataArray(z := np.arange(300.0, 6000, 15), {"range": z})
    air, aerosol = (
        sk.lidar.standard_atmosphere(r, temperature=275),
        2e-4 * np.exp(-(((r - 2500) / 500) ** 2)),
    )
    back = 387 if raman else 355
    loss = aerosol * (1 + (355 / back) ** 1.5) + sum(
        sk.lidar.molecular_extinction(air, nm) for nm in (355, back)
    )
    mean = 1e-11 * air / r**2 * np.exp(-cumulative_trapezoid(loss, z, initial=0))
    counts = mean.copy(data=np.random.default_rng(0).poisson(mean))
    if raman:
        result = sk.lidar.raman_extinction(
            counts, wavelength=355, raman_wavelength=387, angstrom=1.5, density=air
        )
    else:
        result = sk.lidar.hsrl_extinction(
            counts * r**2, wavelength=355, density=air, range_corrected=True
        )
    assert abs(result.extinction - aerosol).mean(skipna=False) < 3e-6
    assert ((result.extinction_lower < aerosol) & (aerosol < result.extinction_upper)).mean() > 0.85


def test_earlinet_case_beats_every_savitzky_golay_window(data_dir):
    signals, solution = (
        xr.load_dataset(data_dir / "lidar" / f"earlinet_{n}.nc") for n in ("data", "solution")
    )
    counts = signals.phy.sel(channel="387_1", rangebin=slice(350, 12000)).sum("time")
    truth = solution.extinction.sel(channel="355_1", rangebin=slice(500, 7500))
    ours = sk.lidar.raman_extinction(counts, wavelength=355, raman_wavelength=387).extinction
    air = sk.lidar.standard_atmosphere(counts.rangebin)
    logs = np.log(air / counts / counts.rangebin**2)
    molecules = sum(sk.lidar.molecular_extinction(air, nm) for nm in (355, 387))
    for window in range(11, 152, 10):
        theirs = (savgol_filter(logs, window, 2, deriv=1, delta=15) - molecules) / (1 + 355 / 387)
        assert ((ours - truth) ** 2).mean() < ((theirs - truth) ** 2).mean()


def test_bad_input_is_named():
    scene = sk.datasets.dial_plume(10, 20)
    with pytest.raises(ValueError, match="m²"):
        sk.lidar.dial_concentration(scene.on, scene.off, cross_section=1.2)
    with pytest.raises(ValueError, match="one grid"):
        sk.lidar.dial_concentration(scene.on, scene.off[1:], cross_section=1e-24)
    with pytest.raises(ValueError, match="in nm"):
        sk.lidar.hsrl_extinction(scene.on, wavelength=0.532)
    with pytest.raises(ValueError, match="molecules per m³"):
        sk.lidar.hsrl_extinction(scene.on, wavelength=532, density=1.2)
    with pytest.raises(ValueError, match="m or km"):
        sk.lidar.hsrl_extinction(scene.on.drop_vars("range"), wavelength=532)


def test_a_fading_return_is_used_until_it_is_lost_in_its_noise():
    ranges = RANGES[:200]
    off, on = (3000 * np.exp(-ranges * rate) for rate in (1 / 600, 1 / 600 + 2e-4))
    off, on = noisy(off, 10, 60, 1, ranges=ranges), noisy(on, 10, 60, 2, ranges=ranges)
    gas = sk.lidar.dial_concentration(on, off, cross_section=1e-24, noise=10)
    assert covered(gas, "concentration", 1e20) > 0.95
    pilot = sk.rodeo(on, noise=10)
    assert gas.concentration.where(pilot.estimate < pilot.stderr).count() == 0
    assert gas.concentration.sel(range=3600).notnull().all()
