from itertools import pairwise

import numpy as np
import pytest
import xarray as xr

import spatialkernel as sk
from spatialkernel.stereology.classes import checked_classes
from tests.stereology import study

SHAPE = study.HELD_OUT["lognormal 0.4"]
X, AREA = SHAPE.observe("plane", 5000, np.random.default_rng(0))
unfold = sk.stereology.unfold_sections


@pytest.mark.parametrize("form", ["edges", "middles", "geometric middles", "areas"])
def test_classes_give_what_the_list_does(form):
    edges = (
        np.linspace(0, 12, 25) if form in ("edges", "middles") else 0.1 * 2 ** np.arange(0, 7, 0.5)
    )
    counts, _ = np.histogram(2 * X, edges)
    sizes = {
        "edges": {"diameters": edges},
        "middles": {"diameters": (edges[1:] + edges[:-1]) / 2},
        "geometric middles": {"diameters": np.sqrt(edges[1:] * edges[:-1])},
        "areas": {"areas": np.pi * edges**2 / 4},
    }[form]
    fit, full = (
        unfold(**sizes, counts=counts, section_area=AREA),
        unfold(radii=X, section_area=AREA),
    )
    assert fit.attrs["observations"] == counts.sum()
    assert study.covers(fit, SHAPE.pdf(fit.radius.values))
    for name, tolerance in {"D50": 0.03, "N_V": 0.04, "V_V": 0.012, "V_V_stderr": 0.1}.items():
        assert fit[name] == pytest.approx(float(full[name]), rel=tolerance), name


def test_order_repeats_and_omitted_empty_classes_change_nothing():
    middles, counts = np.arange(1.0, 13), np.array([9, 40, 90, 120, 80, 30, 12, 4, 0, 0, 0, 2])
    kept = np.flatnonzero(counts)[::-1]
    halves = np.tile(middles[kept], 2), np.append(counts[kept] - 1, np.ones(kept.size))
    xr.testing.assert_identical(
        sk.stereology.unfold_chords(halves[0], counts=halves[1]),
        sk.stereology.unfold_chords(middles, counts=counts),
    )


@pytest.mark.parametrize(
    ("sizes", "counts", "message"),
    [
        (range(1, 9), [50] * 5, "5 counts for 8"),
        (range(1, 7), [10.5] * 6, r"counts\[0\] is 10.5.*not a share"),
        (range(1, 7), [9, -1, 9, 9, 9, 9], r"counts\[1\] is -1"),
        (range(1, 7), [2] * 6, "too few observations: 12"),
        (range(1, 7), [0, 0, 50, 50, 50, 0], "only 3 classes"),
        (range(7, 0, -1), [50] * 6, "must rise"),
        ([1, 2, np.nan, 4, 5, 6], [50] * 6, r"diameters\[2\] is nan"),
    ],
)
def test_bad_classes_are_named(sizes, counts, message):
    with pytest.raises(ValueError, match=message):
        unfold(diameters=list(sizes), counts=counts)


def specimens(count, scale=1.0, seed=0, **options):
    rng = np.random.default_rng(seed)
    samples = (scale * SHAPE.observe("plane", 2000, rng)[0] for _ in range(count))
    return [unfold(radii=x, **{"units": "um"} | options) for x in samples]


def test_equal_specimens_seldom_differ_and_those_a_tenth_apart_do():
    fits, larger = specimens(30), specimens(10, 1.1, 1)
    equal = [sk.stereology.compare(a, b) for a, b in pairwise(fits)]
    assert sum(bool(each.significant.any()) for each in equal) <= 2
    scores = np.std([each.difference / each.stderr for each in equal], axis=0)
    assert np.all((scores > 0.45) & (scores < 1.3))
    apart = [sk.stereology.compare(a, b) for a, b in zip(fits, larger, strict=False)]
    assert all(each.significant.any() for each in apart)
    truth = [0.2 * SHAPE.quantile(0.5), 0.2 * SHAPE.quantile(0.5, 3), -6.643856 * np.log10(1.1)]
    assert sum(bool(((d.lower < truth) & (d.upper > truth)).all()) for d in apart) >= 9


def test_units_are_converted_and_a_shared_law_cancels():
    (a,), (b,) = specimens(1, shape="grain"), specimens(1, 1e-3, shape="grain", units="mm")
    found = sk.stereology.compare(a, sk.stereology.by_diameter(b))
    np.testing.assert_allclose(found.difference, 0, atol=1e-4)
    assert found.stderr.sel(quantity="grain_size") < a.grain_size_stderr
    panels = sk.plot.size_distribution(a, b, log=True).axes
    np.testing.assert_allclose(*(line.get_xydata() for line in panels[0].lines), rtol=1e-3)
    x, y = panels[0].lines[0].get_xydata()[1:].T
    assert panels[0].get_xscale() == "log"
    assert np.trapezoid(y, np.log(x)) == pytest.approx(1, abs=0.02)


def test_what_cannot_be_compared_is_named():
    (fit,) = specimens(1)
    with pytest.raises(ValueError, match="unfold both with units="):
        sk.stereology.compare(fit, *specimens(1, units=None))
    with pytest.raises(ValueError, match="unfold both with shape="):
        sk.stereology.compare(fit, *specimens(1, shape="grain"))
    with pytest.raises(ValueError, match="fit_b has no D50_stderr"):
        sk.stereology.compare(fit, xr.Dataset())


@pytest.mark.parametrize(("last", "classes"), [(16, 9), (14.5, 8)])
def test_only_an_even_series_gets_its_empty_classes_back(last, classes):
    middles = np.array([1, 1.4, 2, 2.8, 4, 5.6, 8, last])
    assert checked_classes("radii", middles, [20] * 8)[1].size == classes
