"""Coverage, width, error and speed of unfolding. SPATIALKERNEL_REPEATS sets the repeats."""

import os
import tempfile

import numpy as np

import spatialkernel as sk
from tests.stereology import study

from .harness import best_time, report, run_measured

REPEATS = int(os.environ.get("SPATIALKERNEL_REPEATS", "20"))
COUNTS = (200, 2000, 50_000)


def _trial(shape, probe, count, rng, compare):
    """Whether each band covers; and, if `compare`, our width and the kernel band's."""
    x, extent = shape.observe(probe, count, rng)
    fit, narrow = (study.unfold(probe, x, extent, level=level) for level in (0.95, 0.8))
    r = fit.radius.values
    truth = shape.pdf(r)
    covered = [
        study.covers(fit, truth),
        study.covers(narrow, truth),
        study.covers(fit, truth, "density_"),
        study.covers(narrow, truth, "density_"),
        study.covers(fit, truth * r**3 / shape.moment(3), "volume_density_"),
    ]
    if not compare:
        return covered, [0, 0]
    t = np.linspace(*np.quantile(x, [0.05, 0.99]), 60)
    lower, upper = np.clip(study.kernel_band(x, probe, extent, t), 0, None)
    ours = np.interp(t, r, fit.upper - fit.lower)
    return covered, [np.nanmean(ours), (upper - lower)[np.isfinite(ours)].mean()]


def _coverage(shapes):
    print("per count: % covered by intensity 95, 80; density 95, 80; volume 95; then width ratio")
    print(f"counts: {COUNTS}; targets: 93 and 78, width at most 1")
    for name, shape in shapes.items():
        for probe in ("line", "plane"):
            cells = []
            for count in COUNTS:
                rng = np.random.default_rng([count, 7])
                trials = [_trial(shape, probe, count, rng, k < 12) for k in range(REPEATS)]
                covered, widths = (np.mean(part, axis=0) for part in zip(*trials, strict=True))
                shares = " ".join(f"{100 * share:3.0f}" for share in covered)
                cells.append(f"{shares} {widths[0] / widths[1]:.2f}")
            print(f"{name:<17}{probe:<6}", " | ".join(cells), flush=True)


def bench_held_out():
    _coverage(study.HELD_OUT)


def bench_tuned():
    _coverage(study.TUNING)


def bench_extreme():
    _coverage(study.EXTREME)


def bench_error():
    for name, shape in (study.HELD_OUT | study.TUNING | study.EXTREME).items():
        rng = np.random.default_rng(7)
        ratios = [np.divide(*study.squared_errors(shape, n, REPEATS, rng)) for n in (2000, 20_000)]
        figure = ", ".join(f"{1 / ratio:.1f}×" for ratio in ratios)
        report(f"{name}: Saltykov's error over ours, 2,000 and 20,000 sections", figure, "2×")


def bench_images():
    for name in ("gamma 8", "Weibull 3", "shoulder", "NM"):
        shape, covered = (study.HELD_OUT | study.TUNING)[name], []
        for seed in range(REPEATS):
            slab, pixel = study.specimen(shape, (1000, 6000)[seed % 2], seed)
            image = slab.image(pixel_size=pixel) > 0
            fits = [
                sk.stereology.unfold_image(image, pixel_size=pixel, probe=probe)
                for probe in ("sections", "chords")
            ]
            covered.append(
                [study.covers(fit, slab.number_density * shape.pdf(fit.radius)) for fit in fits]
            )
        figure = ", ".join(f"{share:.0%}" for share in np.mean(covered, axis=0))
        report(f"{name}: binary images at 10 pixels a diameter; sections, chords", figure, "90%")


def bench_speed():
    shape = study.HELD_OUT["lognormal 0.4"]
    for probe in ("line", "plane"):
        for count, digits in ((1e3, 15), (1e6, 15), (1e6, 2), (1e7, 15)):
            x, extent = shape.observe(probe, count, np.random.default_rng(0))
            x = x.round(digits).clip(10.0**-digits)
            ours = best_time(lambda p=probe, x=x, e=extent: study.unfold(p, x, e), 5)
            sort = best_time(lambda x=x: np.sort(x), 4)
            report(
                f"{probe}, {count:,.0f} cuts" + (", rounded" if digits == 2 else ""),
                f"{1000 * ours:.0f} ms, {ours / sort:.1f}× numpy.sort",
                "10×" if count == 1e6 else "",
            )


def bench_pixels():
    from skimage.measure import label, regionprops_table

    slab, pixel = study.specimen(study.HELD_OUT["gamma 8"], 30_000, 0)
    image = slab.image(pixel_size=pixel) > 0
    ours = best_time(lambda: sk.stereology.unfold_image(image), 2)
    theirs = best_time(lambda: regionprops_table(label(image), properties=["area"]), 2)
    figure = f"{ours:.2f} s; scikit-image's table of areas alone: {theirs:.2f} s"
    report(f"unfold a binary image of {image.shape}", figure)


def bench_command():
    x, _ = study.HELD_OUT["gamma 8"].observe("plane", 3000, np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/a.csv", x, header="radius", comments="")
        arguments = ["unfold", f"{folder}/a.csv", "-o", f"{folder}/b.csv"]
        seconds, memory = run_measured(f"from spatialkernel.cli import main; main({arguments})")
    report("spatialkernel unfold, 3,000 rows, cold", f"{seconds:.1f} s, {memory:.2f} GB")
