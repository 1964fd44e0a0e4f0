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
        ("hours,state", ",Broken", ",run-out", []),
        ("hours,how it ended", ",F", ",still running", []),
        ("hours,status", ",1", ",Susp.", []),
        ("hours,status", ",2", ",1", ["--event", "2"]),
        ("hours,mode", ",bearing", ",", ["--observed", "mode", "--event", "Bearing"]),
        ("hours,failures,suspensions", ",1,0", ",0,1", []),
        ("hours,failed,lot", ",1,7", ",0,8", []),
        ("hours,failed,cost", ",1,7", ",0,8", ["--column", "hours", "--ignore", "cost"]),
        ("a,b,c", ",7,0", ",7,1", ["--column", "A", "--censored", "c", "--ignore", "b"]),
    ],
)
def test_ways_to_mark_censoring(header, event, censored, options, capsys):
    save(header, event, censored)
    assert main(["density", "in.csv", "out.csv", *options]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv").density, density(VALUES, SEEN).density)
    assert "6 values, 2 censored" in capsys.readouterr().out


@pytest.mark.parametrize(("batch", "status"), [(9, 0), (25, 1)])
def test_only_a_crowd_makes_a_batch_number_look_like_a_count(batch, status):
    Path("in.csv").write_text(f"time,status,batch\n5,F,1\n6,F,1\n7,F,1\n9,S,{batch}\n")
    assert main(["density", "in.csv", "out.csv"]) == status


@pytest.mark.parametrize(("codes", "status"), [(8, 1), (20, 0)])
def test_a_column_of_many_words_is_no_status(codes, status):
    rows = (f"{10 + k},w{k % codes}" for k in range(40))
    Path("in.csv").write_text("\n".join(["time,note", *rows]))
    assert main(["density", "in.csv", "out.csv"]) == status


@pytest.mark.parametrize(("late", "status"), [(2, 0), (5, 1)])
def test_a_column_is_no_entry_unless_it_could_change_the_result(late, status):
    rows = (f"{10 + k},F,{29.5 if k >= 40 - late else 0.5}" for k in range(40))
    Path("in.csv").write_text("\n".join(["time,status,cost", *rows]))
    assert main(["density", "in.csv", "out.csv", "--column", "time"]) == status


def test_options_reach_the_fit():
    save("load (N),observed", ",1", ",0")
    line = "density in.csv out.nc --plot out.png --bandwidth 0.02 --level 0.9 --upper-limit 50"
    assert main([*line.split(), "--hazard", "ratio", "--b-lives", "5"]) == 0
    fit = xr.load_dataset("out.nc")
    options = {"bandwidth": 0.02, "level": 0.9, "upper_limit": 50, "hazard": "ratio"}
    xr.testing.assert_allclose(fit, density(VALUES, SEEN, b_lives=[5], **options))
    assert fit.value.units == "N"
    assert Path("out.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hours,flag\n5,1\n6,0\n", "'flag' may mark censoring"),
        (
            "hours,status\n5,1\n6,2\n",
            "row 3, column 'status': '2' is not a known status; pass --event",
        ),
        ("hours\n5\n-6\n", "row 3, column 'hours': '-6' is not positive"),
        ("hours,event\n5,F\n6,F\n", "pass --event"),
        ("hours,mode\n5,seal\n6,\n7,shaft\n", "'mode' may mark censoring"),
        ("hours,lot\n5,A\n6,B (survived)\n", "'lot' may mark censoring"),
        ("hours,failed,runout\n5,y,y\n6,n,n\n", "each of"),
        ("time,status,Stück\n5,F,2\n6,S,900\n", "pass --counts 'Stück'"),
        ("time,status,No.\n5,F,1\n5,F,1\n6,F,2\n9,S,300\n", "pass --counts 'No.'"),
        ("time,status,sample size\n5,F,2\n6,S,9\n", "pass --counts 'sample size'"),
        ("time,status,weight\n5,F,0.2\n6,S,0.9\n", "pass --counts 'weight'"),
        ("time,status,qty\n5,F,0.2\n6,S,9\n", "'0.2' is not a number of units"),
        ("time,status,bought at\n5,F,0.5\n60,S,30.5\n", "pass --entry 'bought at'"),
        ("time,status,entry\n5,F,2019\n6,S,2020\n", "is not an entry before 'time'"),
        ("time,status\n5,F\n6,left-censored\n", "only right censoring"),
        ("time,status\n5,F\n6,I\n", "only right censoring"),
        ("time,kind\n5,exact\n6,interval\n", "only right censoring"),
        ("time\n5\n<6\n7\n", "only right censoring"),
        ("time\n5\n6-8\n7\n", "only right censoring"),
        ("left,right\n5,7\n6,8\n", "only right censoring"),
        ("time,time2,event\n5,7,3\n6,6,1\n", "only right censoring"),
        ("hours,inspected,failed\n4,39,0\n10,53,4\n", "only right censoring"),
        ("a,b\n5,7\n6,8\n", "--column"),
    ],
)
def test_mistakes_get_one_line_and_no_output(text, cause, capsys):
    Path("in.csv").write_text(text)
    assert main(["density", "in.csv", "out.csv"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


def test_counts_entry_and_groups_are_used(capsys):
    table = {"Life": VALUES, "Status": SEEN, "Qty": [1, 2, 3, 1, 2, 9], "Entry": [0, 5, 0, 9, 0, 2]}
    pd.DataFrame(table | {"plant": list("ababab")}).to_csv("in.csv", index=False)
    assert main(["density", "in.csv", "out.csv", "--by", "plant", "--plot", "out.png"]) == 0
    fit = density(VALUES, SEEN, counts=table["Qty"], entry=table["Entry"], by=list("ababab"))
    found = pd.read_csv("out.csv").groupby("plant").kaplan_meier.apply(list)
    np.testing.assert_allclose(found.tolist(), fit.kaplan_meier)
    assert "plant b: 12 values, 9 censored" in capsys.readouterr().out


def test_columns_of_numbers_failed_and_suspended(capsys):
    Path("in.csv").write_text("week,failed,suspended\n1,2,0\n2,0,8\n4,5,5\n")
    assert main(["density", "in.csv"]) == 0
    printed = capsys.readouterr().out
    assert "20 values, 13 censored" in printed
    assert "where the data end: 0.45 " in printed


def test_a_test_without_failures_gets_binomial_limits(capsys):
    Path("in.csv").write_text("hours,status,count\n1000,S,59\n")
    assert main(["density", "in.csv", "--level", "0.9", "--b-lives", "5", "--plot", "a.png"]) == 0
    printed = capsys.readouterr().out
    assert f"90% limits {0.05 ** (1 / 59):.4g} to 1" in printed
    assert "not reached  (B5; 90% limits 1000 or more)" in printed


def test_covariates_raise_no_question(capsys):
    rng = np.random.default_rng(0)
    days = np.ceil(rng.exponential(300, 200)) + 4
    table = {"time": days, "status": rng.integers(1, 3, 200), "ward": rng.integers(1, 6, 200)}
    pd.DataFrame(table | {"age": rng.integers(40, 80, 200)}).to_csv("in.csv")
    assert main(["density", "in.csv", "--event", "2"]) == 0
    assert "'ward', 'age'" in capsys.readouterr().out
    assert main(["density", "in.csv", "--event", "3"]) == 1
    assert "does not hold --event '3'" in capsys.readouterr().err
