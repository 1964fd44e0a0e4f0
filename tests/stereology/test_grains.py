"""Polyhedral grains: their laws, the choice of shape, and maps of their boundaries."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.ndimage import binary_opening, gaussian_filter, maximum_filter, minimum_filter
from scipy.spatial import KDTree
from skimage.segmentation import find_boundaries
from tifffile import imread

import spatialkernel as sk
from spatialkernel.stereology.laws import cut_laws
from spatialkernel.stereology.probes import LINE, PLANE
from tests.stereology import study

pytestmark = pytest.mark.filterwarnings("error:the sections are far")


@pytest.fixture(scope="module")
def polycrystal():
    """Planes of about 2,000 sections in all, N_V, the true diameters, and the mean intercept."""
    image, side, diameters = study.tessellation(2500, 0.3, 0)
    planes = [image(0.75, z) for z in np.linspace(0, side, 9, endpoint=False)]
    intercept = 0.75 / np.mean([np.diff(plane) != 0 for plane in planes])
    return planes, diameters.size / side**3, diameters, intercept


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(Path(__file__).parents[2] / "tools" / "grain_laws.py"))


def polyhedral_cuts(script, probe, count, seed=0, **options):
    rng = np.random.default_rng(seed)
    grains = sk.datasets.random_grains(300, seed=seed, **options)
    cuts = [script[probe](grain, 100, rng) for grain in grains.polyhedra()]
    sizes = np.concatenate([x for x, _ in cuts])
    weights = np.concatenate([np.broadcast_to(weight, x.shape) for x, weight in cuts])
    return rng.choice(sizes, count, p=weights / weights.sum()) * rng.normal(1, 1e-4, count), grains


def test_the_script_gives_the_stored_laws(script):
    stored = np.genfromtxt(script["TARGET"], delimiter=",", names=True)
    for name, column in script["laws"](250, 60).items():
        np.testing.assert_allclose(column, stored[name], atol=0.025 * stored[name].max())


@pytest.mark.parametrize("probe", [LINE, PLANE])
def test_cuts_add_up_to_the_volume(probe):
    x, cell = np.linspace(0, 2, 401), np.array([0.9995, 1.0005])
    for law in cut_laws(probe, "grain"):
        numbers = -np.diff(law.beyond(x, cell)[:, 0]) * 1000
        volume = probe.volume_factor * numbers @ (x[1:] - 0.0025) ** (3 - probe.power)
        assert volume == pytest.approx(4 / 3 * np.pi, rel=0.005)


def test_angular_law_has_the_surface_of_poisson_voronoi_cells():
    """Their mean surface is 5.821 at a mean volume of 1, and their mean caliper 1.458."""
    grains = sk.datasets.random_grains(400, diameter=np.cbrt(6 / np.pi))
    assert np.mean([grain.area for grain in grains.polyhedra()]) == pytest.approx(5.821, rel=0.01)
    caliper = cut_laws(PLANE, "grain")[0].beyond(np.zeros(1), np.array([0.9995, 1.0005])) * 1000
    assert caliper[0, 0] * grains.diameters.mean() / 2 == pytest.approx(1.458, rel=0.015)


def test_a_polycrystal_has_no_false_fines(polycrystal):
    planes, number, diameters, intercept = polycrystal
    fit = sk.stereology.unfold_image(planes, pixel_size=0.75, units="um")
    assert fit.attrs["shape"] == "grain"
    assert pytest.approx(np.median(diameters), rel=0.05) == fit.D50
    assert pytest.approx(np.quantile(diameters, 0.1), rel=0.15) == fit.D10
    assert pytest.approx(number, rel=0.15) == fit.N_V
    assert fit.mean_intercept == pytest.approx(intercept, rel=0.025)
    assert pytest.approx(1, abs=0.002) == fit.V_V
    assert fit.V_V_stderr < 0.001
    assert study.covers(fit, number * stats.gaussian_kde(diameters / 2, 0.15)(fit.radius))
    with pytest.warns(UserWarning, match="far from circular"):
        as_spheres = sk.stereology.unfold_image(planes, pixel_size=0.75, units="um", shape="sphere")
    assert float(as_spheres.N_V) > 1.3 * number
    assert as_spheres.grain_size == fit.grain_size


@pytest.mark.parametrize("probe", ["sections", "chords"])
@pytest.mark.parametrize(("packing", "count"), [(0, 2000), (0.25, 8000)])
def test_sizes_alone_show_grains(script, probe, packing, count):
    x, grains = polyhedral_cuts(script, probe, count, packing=packing)
    fit = study.unfold("line" if probe == "chords" else "plane", x, None, units="um")
    assert (fit.attrs["shape"], fit.attrs["shape_basis"]) == ("grain", "the sizes")
    error = abs(fit.D50 - np.median(grains.diameters))
    assert error < (0.05 * fit.D50 if probe == "sections" else 2 * fit.D50_stderr)
    intercept = 4 * grains.side**3 / sum(grain.area for grain in grains.polyhedra())
    assert fit.mean_intercept == pytest.approx(intercept, rel=0.045)
    assert abs(fit.mean_intercept - intercept) < 2.5 * fit.mean_intercept_stderr


@pytest.mark.parametrize("probe", ["line", "plane"])
@pytest.mark.parametrize("name", ["exponential", "gamma 2", "fines and coarse"])
def test_fine_spheres_are_not_taken_for_grains(probe, name):
    rng, shape = np.random.default_rng(0), (study.TUNING | study.HELD_OUT)[name]
    fits = [study.unfold(probe, *shape.observe(probe, n, rng)) for n in (500, 500, 2000)]
    assert {fit.attrs["shape"] for fit in fits} == {"sphere"}


def test_few_sparse_spheres_stay_spheres():
    rng, shape = np.random.default_rng(0), study.TUNING["NM"]
    samples = [shape.observe("plane", 200, rng) for _ in range(25)]
    assert {study.unfold("plane", x, 10 * area).attrs["shape"] for x, area in samples} == {"sphere"}


def test_many_fine_spheres_stay_spheres():
    """This sample's sizes favour grains by log odds between 4 and 6."""
    x, _ = study.HELD_OUT["exponential"].observe("plane", 2000, np.random.default_rng(300))
    assert sk.stereology.unfold_sections(radii=x).attrs["shape"] == "sphere"


def test_a_hundred_sections_leave_the_shape_in_doubt():
    rng, shape = np.random.default_rng(0), study.TUNING["gamma 2"]
    fits = [
        sk.stereology.unfold_sections(radii=shape.observe("plane", 100, rng)[0]) for _ in range(8)
    ]
    assert sum("chance of" in fit.attrs["shape_basis"] for fit in fits) >= 6


def test_errors_allow_for_the_shape_that_was_not_taken(script):
    sizes, _ = polyhedral_cuts(script, "sections", 3000, spread=0.4, packing=0.25)
    fits = [sk.stereology.unfold_sections(radii=x) for x in sizes.reshape(20, -1)]
    wrong = [fit for fit in fits if "chance of grains" in fit.attrs["shape_basis"]]
    assert len(wrong) >= 0.75 * sum(fit.attrs["shape"] == "sphere" for fit in fits) > 2
    for fit, x in zip(fits, sizes.reshape(20, -1), strict=True):
        if "chance of grains" in fit.attrs["shape_basis"]:
            sure = sk.stereology.unfold_sections(radii=x, shape="sphere")
            assert fit.D50 == sure.D50
            assert fit.mean_diameter_stderr > sure.mean_diameter_stderr
            assert fit.mean_intercept_stderr > 1.2 * sure.mean_intercept_stderr


@pytest.mark.parametrize(("count", "limit"), [(150, 0), (400, 0.5)])
def test_grains_that_pass_for_spheres_lie_within_the_errors(script, count, limit):
    sizes, grains = polyhedral_cuts(script, "chords", 20_000)
    samples = sizes[: 12 * count].reshape(12, -1)
    fits = [study.unfold("line", x[x > limit * np.median(x)], None) for x in samples]
    wrong = [fit for fit in fits if fit.attrs["shape"] == "sphere"]
    scores = [abs(fit.D50 - np.median(grains.diameters)) / fit.D50_stderr for fit in wrong]
    assert np.mean(np.less(scores, 2)) > 0.8


def test_a_slight_chance_of_the_other_shape_is_not_mentioned():
    rng, shape = np.random.default_rng(1), study.TUNING["gamma 2"]
    samples = [shape.observe("plane", 900, rng)[0] for _ in range(10)]
    bases = " ".join(sk.stereology.unfold_sections(radii=x).attrs["shape_basis"] for x in samples)
    assert 5 <= min(map(int, re.findall(r"(\d+)% chance", bases))) < 15


def test_where_sizes_do_not_tell_the_other_evidence_does(script):
    x, _ = polyhedral_cuts(script, "sections", 150)
    x = x[x > 5]
    area = np.pi * (x**2).sum()
    cases = [
        ({}, "sphere", "assumed"),
        ({"section_area": 1.1 * area}, "grain", "fill the probe"),
        ({"section_area": 1.4 * area}, "sphere", "assumed"),
        ({"section_area": 0.9 * area}, "sphere", "assumed"),
        ({"axis_ratios": [1.5]}, "grain", "not round"),
        ({"axis_ratios": [0.6], "section_area": 9 * area}, "grain", "not round"),
        ({"axis_ratios": [1.1], "section_area": area}, "sphere", "are round"),
        ({"shape": "grain"}, "grain", "given"),
    ]
    for options, shape, basis in cases:
        fit = sk.stereology.unfold_sections(radii=x, **options)
        assert fit.attrs["shape"] == shape
        assert basis in fit.attrs["shape_basis"]


def test_corner_cuts_that_were_not_traced_do_not_bias(script):
    x, grains = polyhedral_cuts(script, "sections", 4000)
    traced = x[x > 4 * np.random.default_rng(0).random(x.size) ** 0.3]
    area = np.pi * (x**2).sum()
    fit = sk.stereology.unfold_sections(radii=traced, section_area=area, shape="grain")
    assert pytest.approx(grains.number_density, rel=0.06) == fit.N_V
    assert fit.attrs["band_range"][0] > 3.8


def seldom_small(x):
    return x[np.random.default_rng(0).random(x.size) < (2 * x / np.median(x)) ** 3]


def test_grains_without_their_small_cuts_are_not_taken_for_spheres(script):
    x, grains = polyhedral_cuts(script, "sections", 3000)
    unsure = sk.stereology.unfold_sections(radii=seldom_small(x))
    assert "chance of grains" in unsure.attrs["shape_basis"]
    assert abs(unsure.D50 - np.median(grains.diameters)) < 2 * unsure.D50_stderr
    fit = sk.stereology.unfold_sections(radii=seldom_small(x), section_area=np.pi * (x**2).sum())
    assert fit.attrs["shape"] == "grain"
    assert pytest.approx(np.median(grains.diameters), rel=0.03) == fit.D50


def test_spheres_that_seem_to_fill_their_probe_keep_their_small_cuts():
    x, area = study.HELD_OUT["triangular"].observe("plane", 50_000, np.random.default_rng(0))
    fit = study.unfold("plane", x, area)
    assert fit.attrs["shape"] == "sphere" and fit.V_V > 0.8
    assert fit.attrs["band_range"][0] < 0.25 * np.median(x)


def test_a_slight_loss_of_small_cuts_does_not_cost_the_rest_of_them():
    rng = np.random.default_rng(0)
    x, _ = study.TUNING["lognormal 0.25"].observe("plane", 200_000, rng)
    x = x[(x > 0.4 * np.median(x)) | (rng.random(x.size) < 0.85)]
    assert study.unfold("plane", x, None).attrs["band_range"][0] < 0.35 * np.median(x)


def test_spheres_without_their_small_cuts_are_unfolded_from_the_rest():
    x, _ = study.TUNING["gamma 2"].observe("plane", 4000, np.random.default_rng(0))
    whole, rest = (
        study.unfold("plane", cuts, None, shape="sphere") for cuts in (x, seldom_small(x))
    )
    assert abs(rest.D50 - whole.D50) < 3 * rest.D50_stderr


def test_perimeters_give_the_surface_of_any_shape():
    sides = np.random.default_rng(0).uniform(1, 5, 200)
    fit = sk.stereology.unfold_sections(areas=sides**2, perimeters=4 * sides, section_area=1e4)
    assert pytest.approx(4 / np.pi * 4 * sides.sum() / 1e4) == fit.S_V
    with pytest.raises(ValueError, match="in the unit of the sizes"):
        sk.stereology.unfold_sections(areas=sides**2, perimeters=sides)
    with pytest.raises(ValueError, match="199 perimeters for 200"):
        sk.stereology.unfold_sections(areas=sides**2, perimeters=4 * sides[1:])


@pytest.mark.parametrize(("shape", "ratio"), [("sphere", 1.4), ("auto", 2.1)])
def test_only_sections_unlike_the_shape_are_warned_of(script, shape, ratio):
    x, _ = polyhedral_cuts(script, "sections", 200)
    with pytest.warns(UserWarning, match="far from circular"):
        sk.stereology.unfold_sections(radii=x, shape=shape, axis_ratios=[ratio])


@pytest.mark.parametrize("width", [1, 2, 3])
def test_boundary_lines_of_either_colour_give_the_grains(polycrystal, width):
    planes = polycrystal[0][:3]
    lines = [maximum_filter(p, width + 1) != minimum_filter(p, width + 1) for p in planes]
    labelled = sk.stereology.unfold_image(planes)
    white, black = (sk.stereology.unfold_image(each) for each in (lines, [~m for m in lines]))
    assert white.equals(black)
    assert white.attrs["image"] == "grains with light boundaries, filled in"
    assert white.mean_intercept == pytest.approx(float(labelled.mean_intercept), rel=0.015)
    assert pytest.approx(float(labelled.D50), rel=0.04) == white.D50
    assert not (sk.stereology.label_sections(lines[0]).status == 2).any()


def test_a_binder_with_pockets_is_a_phase_unless_filled():
    lines = find_boundaries(sk.datasets.random_grains(1000).image(pixel_size=0.4))
    grains = binary_opening(~lines, np.ones((3, 3)), 3)
    assert pytest.approx(grains.mean(), abs=0.005) == sk.stereology.unfold_image(grains).V_V
    assert sk.stereology.unfold_image(grains, fill_boundaries=True).V_V == 1


def test_thin_lines_are_filled_despite_a_patch(polycrystal):
    lines = find_boundaries(polycrystal[0][0])
    lines[100:118, 100:118] = True
    assert sk.stereology.unfold_image(lines).V_V == 1


def test_enlarged_pixels_add_no_surface():
    labels = sk.datasets.random_grains(1000).image(pixel_size=0.5)
    enlarged = sk.stereology.unfold_image(labels.repeat(2, 0).repeat(2, 1), pixel_size=0.5)
    assert pytest.approx(float(sk.stereology.unfold_image(labels).S_V), rel=0.01) == enlarged.S_V


def test_a_data_bar_is_cut_off(polycrystal):
    lines = find_boundaries(polycrystal[0][0])
    bar = np.ones((30, lines.shape[1]), bool)
    bar[10:20, 20:90] = False
    assert sk.stereology.unfold_image(np.vstack([lines, bar])).equals(
        sk.stereology.unfold_image(lines)
    )


def test_a_line_across_the_image_is_no_frame(polycrystal):
    lines = find_boundaries(polycrystal[0][0])
    lines[-40:-38] = True
    assert sk.stereology.label_sections(lines).status.shape == lines.shape


def test_gaps_in_boundaries_are_closed(polycrystal):
    lines = find_boundaries(polycrystal[0][0])
    kept = np.random.default_rng(0).random((73, 73)) > 0.03
    gappy = lines & kept.repeat(4, 0).repeat(4, 1)[1:, 1:]
    whole, closed = (float(sk.stereology.unfold_image(m).volume_D50) for m in (lines, gappy))
    assert closed == pytest.approx(whole, rel=0.03)
    assert sk.stereology.unfold_image(gappy, split=False).volume_D50 > 1.1 * whole


def test_lobes_are_not_cut_off():
    rng = np.random.default_rng(0)
    places = np.mgrid[:400, :400] + 130 * gaussian_filter(rng.normal(size=(2, 400, 400)), (0, 8, 8))
    lines = find_boundaries(KDTree(400 * rng.random((90, 2))).query(places.T)[1])
    whole, default, cut = (
        len(sk.stereology.measure_sections(lines, split=split)) for split in (False, None, True)
    )
    assert default < 1.05 * whole < 0.9 * cut


def test_fragments_of_lines_are_not_particles():
    dashes = np.zeros((300, 300), bool)
    dashes[5::10] = np.arange(300) % 30 > 8
    with pytest.raises(ValueError, match=r"lines that enclose.*background=0"):
        sk.stereology.unfold_image(dashes)


def test_nist_steel(data_dir):
    fit = sk.stereology.unfold_image(imread(data_dir / "sections" / "nist_steel_boundaries.tif"))
    assert fit.mean_intercept == pytest.approx(37.2, rel=0.03)
    assert fit.attrs["shape"] == "grain"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"count": 9}, "count=9"), ({"spread": 2}, "spread=2"), ({"packing": 0.6}, "packing=0.6")],
)
def test_simulator_names_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        sk.datasets.random_grains(**{"count": 300} | options)


def test_band_covers_the_sharp_peak_of_similar_grains(script):
    sizes, grains = polyhedral_cuts(script, "sections", 40_000, spread=0.3, packing=0.2)
    truth = stats.gaussian_kde(grains.diameters / 2, 0.2)
    fits = [sk.stereology.unfold_sections(radii=x, shape="grain") for x in sizes.reshape(20, -1)]
    assert sum(study.covers(fit, truth(fit.radius)) for fit in fits) >= 19
    # The estimate flattens such a peak, at times by over a quarter.
    assert (
        np.mean([(fit.upper / fit.density)[fit.density.argmax("radius")] for fit in fits]) > 1.355
    )
