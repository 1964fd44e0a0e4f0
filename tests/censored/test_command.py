from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from spatialkernel.censored import density
from spatialkernel.cli import main

VALUES, SEEN = [12, 19.5, 25, 31, 38, 44], [1, 1, 0, 1, 1, 0]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(header, event, censored):
    rows = (f"{v}{event if seen else censored}" for v, seen in zip(VALUES, SEEN, strict=True))
    Path("in.csv").write_text("\n".join([header, *rows]))


@pytest.mark.parametrize(
    ("header", "event", "censored", "options"),
    [
        ("time,status", ",1", ",0", []),
        ("Load (N);Censored", ";no", ";YES", []),
        ("hours,event", ",T", ",F", []),
        ("hours,status", ",F", ",S", []),
        ("hours,status", ",failed", ",censored", []),
        ("hours", "", "+", []),
        ("a,b,c", ",7,0", ",7,1", ["--column", "A", "--censored", "c"]),
    ],
)
def test_ways_to_mark_censoring(header, event, censored, options, capsys):
    save(header, event, censored)
    assert main(["density", "in.csv", "out.csv", *options]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv").density, density(VALUES, SEEN).density)
    assert "6 values, 2 censored" in capsys.readouterr().out


def test_options_reach_the_fit():
    save("load (N),observed", ",1", ",0")
    line = "density in.csv out.nc --plot out.png --bandwidth 0.02 --level 0.9 --upper-limit 50"
    assert main(line.split()) == 0
    fit = xr.load_dataset("out.nc")
    xr.testing.assert_allclose(
        fit, density(VALUES, SEEN, bandwidth=0.02, level=0.9, upper_limit=50)
    )
    assert fit.value.units == "N"
    assert Path("out.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hours,flag\n5,1\n6,0\n", "'flag' may mark censoring"),
        ("hours,status\n5,1\n6,2\n", "row 3, column 'status'"),
        ("hours\n5\n-6\n", "row 3, column 'hours': '-6' is not positive"),
        ("hours,event\n5,0\n6,0\n", "all censored"),
        ("a,b\n5,7\n6,8\n", "--column"),
    ],
)
def test_mistakes_get_one_line_and_no_output(text, cause, capsys):
    Path("in.csv").write_text(text)
    assert main(["density", "in.csv", "out.csv"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [path.name for path in Path().iterdir()] == ["in.csv"]
