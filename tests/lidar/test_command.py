import numpy as np
import pytest
import xarray as xr

import spatialkernel as sk
from spatialkernel.cli import main

from .helpers import RANGES, noisy, slab

SKY = sk.datasets.sky(48, 120, step=600, seed=3)


def instrument_file(name):
    """Each has a station 500 m above the sea, and a laser near 532 nm but for the CL61's."""
    beta, metres = SKY.signal, {"units": "m"}
    if name == "E-PROFILE":
        beta = (1e6 * beta).assign_attrs(units="1E-6*1/(m*sr)").rename(range="altitude")
        beta = beta.assign_coords(altitude=("altitude", SKY.range.values + 500, metres))
        return xr.Dataset(
            {"attenuated_backscatter_0": beta, "l0_wavelength": 532, "station_altitude": 500}
        )
    if name == "PollyXT":
        beta = beta.rename(range="height").drop_attrs(deep=False).assign_attrs(unit="sr^-1 m^-1")
        colours = {"attenuated_backscatter_355nm": 3 * beta, "attenuated_backscatter_532nm": beta}
        depolarisation = {
            "volume_depolarization_ratio_532nm": (beta.dims, (SKY.cross / SKY.co).data)
        }
        return xr.Dataset(colours | depolarisation | {"altitude": ("constant", [500.0])})
    if name == "CL61":
        return xr.Dataset({"beta_att": beta, "p_pol": SKY.co, "x_pol": SKY.cross, "elevation": 500})
    site = {"wavelength": ((), 0.532, {"units": "um"}), "altitude": ((), 500.0, metres)}
    if name == "CHM15k":
        return xr.Dataset({"beta_raw": (beta / 3e-12).assign_attrs(units=""), "cho": 0, **site})
    return xr.Dataset({"beta": beta.where(beta > 1e-6), "beta_raw": beta, **site})


@pytest.mark.parametrize("name", ["E-PROFILE", "PollyXT", "CL61", "CHM15k", "Cloudnet"])
def test_each_instrument_is_recognised(name):
    returns = sk.lidar.channels(instrument_file(name))
    scale = 1e6 if name == "E-PROFILE" else 1
    assert returns.instrument == name
    assert returns.wavelength == pytest.approx(910.55 if name == "CL61" else 532)
    np.testing.assert_allclose(returns.backscatter, scale * SKY.signal, rtol=1e-5)
    np.testing.assert_allclose(
        sk.lidar.geometry(returns.backscatter).gate_altitude, SKY.range + 500
    )
    if name in ("PollyXT", "CL61"):
        np.testing.assert_allclose(returns.cross[:, :50], SKY.cross[:, :50], atol=1e-10, rtol=1e-3)


def test_a_calibrated_signal_is_preferred_to_photons():
    file = instrument_file("Cloudnet")
    file["beta_raw"] = (1e12 * file.beta_raw).assign_attrs(units="photons m^2")
    np.testing.assert_array_equal(sk.lidar.channels(file).backscatter, file.beta)


def test_the_choice_of_channel():
    polly = instrument_file("PollyXT")
    ultraviolet = sk.lidar.channels(polly, wavelength=355)
    np.testing.assert_allclose(ultraviolet.backscatter, 3 * SKY.signal)
    with pytest.raises(ValueError, match=r"not among the file's: \[355.0, 532.0\]"):
        sk.lidar.channels(polly, wavelength=1064)
    with pytest.raises(ValueError, match="name its attenuated backscatter"):
        sk.lidar.channels(SKY)
    assert sk.lidar.channels(SKY, variable="truth").instrument == "unknown"


def test_there_is_no_depolarisation_in_a_shadow():
    total = noisy(np.where(RANGES < 500, 1e-6, slab(500, 560, 3e-4) + 4e-8), 1e-9)  # an afterglow
    day = sk.lidar.products(xr.Dataset({"beta_att": total, "p_pol": total, "x_pol": total / 50}))
    assert day.depolarisation.sel(range=300).notnull().all()
    assert day.depolarisation.sel(range=slice(700, None)).isnull().all()


def test_a_nominal_calibration_is_not_trusted_for_extinction():
    file = instrument_file("CHM15k")
    assert sk.lidar.products(file).direction == "backward"
    day = sk.lidar.products(file, calibration=1 / 6e-12)
    assert day.direction == "forward"
    assert (day.attenuated_backscatter / SKY.truth.values).median() == pytest.approx(2, rel=0.02)


def test_files_go_to_products_and_a_quicklook(tmp_path):
    file = instrument_file("CL61")
    for k in 0, 1:
        file.isel(time=slice(24 * k, 24 * k + 24)).to_netcdf(tmp_path / f"part{k}.nc")
    out, png = tmp_path / "out.nc", tmp_path / "out.png"
    options = ["--lidar-ratio", "40", "--min-height", "0.15km", "--plot", str(png)]
    assert main(["lidar", str(tmp_path / "part*.nc"), str(out), *options]) == 0
    stored, expected = xr.load_dataset(out), sk.lidar.products(file, lidar_ratio=40, min_height=150)
    assert set(stored) == set(expected) and png.stat().st_size > 10_000
    for name, array in expected.items():
        np.testing.assert_allclose(
            stored[name], array, atol=1e-3 * abs(array).fillna(0).max().item()
        )
        assert stored[name].long_name and (name == "feature" or stored[name].units)
    assert stored.feature.flag_meanings == "clear aerosol cloud attenuated"
    assert (abs(stored.boundary_layer_top - SKY.boundary_layer_top) < 90).mean() > 0.9


def test_pollys_two_kinds_of_file_are_read_together(tmp_path):
    file, name = instrument_file("PollyXT"), "volume_depolarization_ratio_532nm"
    file.drop_vars(name).to_netcdf(tmp_path / "day_att_bsc.nc")
    file[[name]].to_netcdf(tmp_path / "day_vol_depol.nc")
    assert main(["lidar", str(tmp_path / "day*"), str(tmp_path / "out.nc"), "--keep=depol*"]) == 0
    found = xr.load_dataset(tmp_path / "out.nc").depolarisation
    assert abs(found - SKY.depolarisation.values).median() < 0.01


def test_a_mistake_is_one_line_and_no_file(tmp_path, capsys):
    SKY[["signal"]].to_netcdf(tmp_path / "in.nc")
    assert main(["lidar", str(tmp_path / "in.nc"), str(tmp_path / "out.nc")]) == 1
    assert "wavelength" in capsys.readouterr().err and not (tmp_path / "out.nc").exists()
    options = ["--wavelength=532", "--keep=cloud_base", f"--plot={tmp_path / 'out.png'}"]
    assert main(["lidar", str(tmp_path / "in.nc"), str(tmp_path / "out.nc"), *options]) == 1
    assert capsys.readouterr().err.startswith("spatialkernel: error: a quicklook needs")


def test_oslo_agrees_with_its_instrument(data_dir):
    file = xr.load_dataset(next((data_dir / "lidar").glob("L2_*")))
    day, theirs = sk.lidar.products(file), file.cloud_base_height[:, 0]
    assert (abs(day.cloud_base - theirs) <= 90)[theirs < 2000].mean() > 0.85
    fog = day.sel(time=slice("2021-09-09T01:30", "2021-09-09T06:00"))
    assert fog.boundary_layer_top.isnull().all() and fog.extinction.isnull().all()
    assert (fog.feature.sel(altitude=slice(1000, None)) == 3).all()


@pytest.mark.parametrize(
    ("name", "base"),
    [("live_2021*", 1440), ("raw_chm15k*", 15), ("2021*att_bsc*", 1000)],
)
def test_real_files_have_their_clouds(data_dir, name, base):
    day = sk.lidar.products(xr.load_dataset(next((data_dir / "lidar").glob(name))))
    assert day.time.dtype.kind == "M" and abs(day.cloud_base.quantile(0.25) - base) < 90
