"""A long series that is fitted in folds, against the same one fitted whole."""

import numpy as np
import pytest
import xarray as xr

import spatialkernel as sk
from spatialkernel.regression import folds

from .helpers import assert_same_fit

RNG, T = np.random.default_rng(0), np.arange(110_000)
SD = 1.5 + np.sin(T / 5000)
VALUES = 3 * np.sin(T / 300) + 5 * (T // 7001 % 2) + SD * RNG.normal(size=T.size)
TIMES = xr.date_range("2024-01-01 03:00:00.3", periods=T.size, freq="100ms")
PLAIN, TIMED = xr.DataArray(VALUES, dims="x"), xr.DataArray(VALUES, {"time": TIMES})

# The data, the options, and how many runs of folds they have.
CASES = {
    "either side of the middle": (PLAIN, {"slope": "x", "optimize": "slope"}, 2),
    "tenths of a second": (TIMED.rolling(time=3, min_periods=1).mean(), {}, 1),
    "missing values": (TIMED.where(RNG.random(T.size) > 0.1), {"fill_gaps": True}, 1),
    "missing times": (TIMED.drop_isel(time=np.arange(55_000, 55_013)), {}, 2),
    "given noise": (PLAIN, {"noise": PLAIN.copy(data=SD)}, 2),
    "two series": (xr.concat([TIMED, -TIMED], "channel"), {"dim": "time"}, 2),
    "rungs that do not repeat": (PLAIN, {"max_bandwidth": 200}, 0),
}


@pytest.mark.parametrize("case", CASES)
def test_folds_do_not_change_the_fit(case, monkeypatch):
    data, options, count = CASES[case]
    runs, side_by_side = [], folds._side_by_side
    monkeypatch.setattr(folds, "_side_by_side", lambda *a: runs.append(a) or side_by_side(*a))
    monkeypatch.setattr(folds, "_LONGEST_UNFOLDED", 2**15)
    with sk.set_limits(threads=1):
        folded = sk.rodeo(data, **options)
    assert len(runs) == count
    monkeypatch.setattr("spatialkernel.regression.job.folded", lambda series, *_: [series])
    assert_same_fit(folded, sk.rodeo(data, **options))
