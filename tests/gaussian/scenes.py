"""Images with known truth, and kinds of noise, for judging the choice of width."""

import numpy as np
import xarray as xr
from scipy import ndimage, signal
from skimage import data, transform

import spatialkernel as sk


def _blobs(y, x, rng):
    shapes = rng.uniform([0, 0, 0.04, -1], [1, 1, 0.13, 1], (12, 4))
    return sum(h * np.exp(-((y - b) ** 2 + (x - a) ** 2) / (2 * w**2)) for a, b, w, h in shapes)


SCENES = {
    "waves": lambda y, x, rng: np.sin(17 * x + 5 * y) + np.cos(11 * y),
    "blobs": _blobs,
    "shapes": lambda y, x, rng: (np.hypot(y - 0.4, x - 0.6) < 0.2) + 0.7 * (x + y < 0.6) + y,
    "photograph": lambda y, x, rng: transform.resize(data.astronaut()[..., 1], y.shape),
}
NOISES = {
    "white": lambda white: white,
    "uneven white": lambda white: white * np.linspace(0.2, 1.2, len(white)) ** 2,
    "blurred by 1": lambda white: ndimage.gaussian_filter(white, 1),
    "blurred by 2": lambda white: ndimage.gaussian_filter(white, 2),
    "autoregressive along x": lambda white: signal.lfilter([1], [1, -0.75], white),
    "white and blurred": lambda white: white[::-1] + 7 * ndimage.gaussian_filter(white, 1.5),
}
PATCHES = {
    "speck": lambda y, x: (abs(y - 0.4) < 0.015) & (abs(x - 0.3) < 0.015),
    "column": lambda y, x: x == x[0, 20],
    "diagonal": lambda y, x: x == y,
    "border": lambda y, x: np.minimum(y, x) < 0.06,
    "all but a disc": lambda y, x: np.hypot(y - 0.5, x - 0.5) > 0.25,
    "blotches": lambda y, x: np.sin(40 * x + 9 * y**2) * np.sin(31 * y) > 0.4,
}
SAMPLE_IMAGES = (
    *(
        "astronaut",
        "brick",
        "camera",
        "cell",
        "checkerboard",
        "chelsea",
        "clock",
        "coffee",
        "coins",
    ),
    *(
        "colorwheel",
        "grass",
        "gravel",
        "horse",
        "hubble_deep_field",
        "immunohistochemistry",
        "logo",
    ),
    *("microaneurysms", "moon", "page", "retina", "rocket", "shepp_logan_phantom", "text"),
)


def sample_image(name, level, seed, side=512):
    """The middle of one of scikit-image's, with white noise as a share of its range; and itself."""
    truth = getattr(data, name)().astype("float32")
    truth = truth[..., 1] if truth.ndim == 3 else truth
    truth = truth[tuple(slice(max(n - side, 0) // 2, (n + side) // 2) for n in truth.shape)]
    errors = level * np.ptp(truth) * np.random.default_rng(seed).standard_normal(truth.shape, "f")
    return xr.DataArray(truth + errors, dims=("y", "x")), xr.DataArray(truth, dims=("y", "x"))


def sample_crop(rng, levels, of_crop):
    """64 to 256 pixels of any sample image, one colour or grey; its name; as `sample_image`.

    The noise is a share of the crop's own range, or else of the whole image's.
    """
    name, side = rng.choice(SAMPLE_IMAGES), rng.choice([64, 96, 128, 192, 256])
    whole = getattr(data, name)().astype("float32")
    if whole.ndim == 3:
        whole = whole[..., :3] @ rng.choice([*np.eye(3), np.full(3, 1 / 3)]).astype("float32")
    top, left = (rng.integers(max(size - side, 0) + 1) for size in whole.shape)
    truth, level = whole[top : top + side, left : left + side], rng.choice(levels)
    if np.ptp(truth) == 0:
        return sample_crop(rng, levels, of_crop)
    errors = level * np.ptp(truth if of_crop else whole) * rng.standard_normal(truth.shape, "f")
    images = (xr.DataArray(image, dims=("y", "x")) for image in (truth + errors, truth))
    return f"{name}, {side} px, {level:.0%}", *images


def relative_errors(noisy, truth):
    """The squared error with "cv", over the least that any width gives and over the input's."""
    error = float(((sk.iterated_smooth(noisy, "cv") - truth) ** 2).sum())
    least = sk.smoothing_criterion(noisy, reference=truth).min()
    return error / float(least), error / float(((noisy - truth) ** 2).sum())


def noisy_scene(scene, noise, level, side, seed):
    """A noisy image and its truth; `level` is the ratio of their standard deviations."""
    rng = np.random.default_rng(seed)
    truth = SCENES[scene](*np.mgrid[:side, :side] / side, rng)
    errors = NOISES[noise](rng.standard_normal(truth.shape))
    noisy = truth + level * truth.std() * errors / errors.std()
    return xr.DataArray(noisy, dims=("y", "x")), xr.DataArray(truth, dims=("y", "x"))


def excess_error(*scene, seed, gaps=0.0):
    """The squared error with "cv" over the least that any width gives."""
    noisy, truth = noisy_scene(*scene, seed)
    noisy = noisy.where(np.random.default_rng(seed + 1).random(noisy.shape) >= gaps)
    return relative_errors(noisy, truth)[0]
