"""`bandwidth="cv"` on scikit-image's sample images, against the known truth."""

import numpy as np

import spatialkernel as sk

from ..gaussian.scenes import PATCHES, SAMPLE_IMAGES, relative_errors, sample_crop, sample_image
from .harness import report


def _study(*levels):
    for level in levels:
        found = [relative_errors(*sample_image(name, level, seed=61)) for name in SAMPLE_IMAGES]
        peers = zip(("best width's", "input's"), np.transpose(found), ("1.25", "1"), strict=True)
        for peer, ratios, target in peers:
            worst = f"worst {ratios.max():.3f} ({SAMPLE_IMAGES[ratios.argmax()]})"
            what = f"squared error with cv / the {peer}, noise {level:.0%} of the range"
            report(what, f"median {np.median(ratios):.2f}, {worst}", target)


def bench_faint_noise():
    _study(0.01, 0.02, 0.03, 0.05)


def bench_strong_noise():
    _study(0.1, 0.25, 0.5)


def _crops(of_crop, seed):
    rng = np.random.default_rng(seed)
    crops = [sample_crop(rng, (0.01, 0.02, 0.04, 0.1, 0.25, 0.5), of_crop) for _ in range(200)]
    found = np.transpose([relative_errors(*images) for _, *images in crops])
    for peer, ratios, target in zip(("best width's", "input's"), found, (1.25, 1), strict=True):
        worst = f"worst {ratios.max():.2f} ({crops[ratios.argmax()][0]})"
        what = f"squared error with cv / the {peer}, 200 crops"
        report(what, f"{np.sum(ratios > target)} over {target}, {worst}", str(target))


def bench_crops():
    """Noise of 1% to 50% of the whole image's range."""
    _crops(False, 62)


def bench_crops_own_range():
    """Of the crop's range, which in a flat part puts it below the photograph's own noise."""
    _crops(True, 63)


def bench_fill_values():
    """Crops in whole numbers, with a patch of 0, 255 or -9999, or with their top saturated."""
    rng, ratios = np.random.default_rng(64), {}
    while len(ratios) < 100:
        name, noisy, truth = sample_crop(rng, (0.02, 0.04, 0.1, 0.25), False)
        noisy, side = noisy.round(), max(noisy.shape)
        patch, value = rng.choice([*PATCHES, "saturated"]), rng.choice([0, 255, -9999])
        if patch == "saturated":
            mask = noisy >= (value := noisy.quantile(0.75).round().item())
        else:
            mask = PATCHES[patch](*np.indices(noisy.shape) / side)
        widths = [sk.smoothing_criterion(noisy.where(~mask, v)).idxmin() for v in (value, np.nan)]
        errors = [
            sk.smoothing_criterion(noisy.where(~mask), [float(width)], reference=truth).item()
            for width in widths
        ]
        ratios[f"{name}, {patch}, {value:g}"] = errors[0] / errors[1]
    worst, over = max(ratios, key=ratios.get), sum(ratio > 1.25 for ratio in ratios.values())
    what = "squared error elsewhere with cv, the patch undeclared / masked, 100 crops"
    report(what, f"{over} over 1.25, worst {ratios[worst]:.2f} ({worst})", "1.25")
