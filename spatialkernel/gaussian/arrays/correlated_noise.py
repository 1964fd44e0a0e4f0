"""Tell an image's noise from its signal, when the noise may be correlated.

The signal's power keeps rising towards low frequencies. The noise is white, plus a part that is
correlated over a few cells and so levels off. Both are fitted to the spectrum together. Texture
can have that same spectrum, but unlike noise it is stronger in some blocks than in others.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from scipy import fft, optimize

from ..._core.arrays import Array
from ..._core.arrays.weights import bell_of_squares
from .block_powers import BlockPowers
from .spectra import Spectrum

# Correlation as a function of the lags along each axis, in units of their lengths.
_SHAPES: dict[str, Callable[[Sequence[Array]], Array]] = {
    "gaussian": lambda lags: bell_of_squares(sum(lag**2 for lag in lags)),
    "exponential": lambda lags: np.exp(-np.sqrt(sum(lag**2 for lag in lags))),
    "autoregressive": lambda lags: np.exp(-sum(lags)),
    "box": lambda lags: reduce(np.multiply, (np.maximum(1 - lag / 2.5, 0) for lag in lags)),
}
_SHORTEST, _LONGEST = 0.15, 6.5  # cells
_STREAKED = 0.4  # cells: white along that axis, and so itself an image's finest part
_MODEL_ERROR = 0.1  # no band is expected to fit better than this
_OUTLIER = 2.5  # standard errors
# The rest were set together, on crops of photographs with white and with correlated noise.
_PROMINENT = (0.5, 0.9)  # the correlated part's least share of a band: with no white floor, and one
_LONGEST_BESIDE_WHITE, _NO_WHITE = 4.5, 0.004  # cells; a share of the correlated variance
_SIGNAL_LEFT = 0.75  # beside white noise; likewise a share
_MOST_DOUBT = 0.11
_FEW_BLOCKS = 40  # these tell so little that the doubt is halved
_LOUDER = 0.75  # how much it counts that even the quietest blocks hold more than the noise
_OTHER_FLOOR = 2.2  # how much more a white floor counts if it is no part of this noise
_GRAIN, _GRAIN_FLOOR = 2.1, 0.2  # a lens blurs texture over fewer cells; it counts as this flat
_EVEN_BLOCKS = 330  # over so few, grain is often as even as noise
_TEXTURAL_DOUBT = 7.5  # times as much for an exponential, the usual shape of natural textures


@dataclass(frozen=True)
class Noise:
    """Variances of the white and the correlated part, and the latter's shape."""

    white: float
    correlated: float = 0.0
    shape: str = "gaussian"
    lengths: tuple[float, ...] = ()

    @property
    def variance(self) -> float:
        return self.white + self.correlated

    def simulate(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Images with exactly this spectrum and random phases. The first axis counts them."""
        axes, density = range(1, len(shape)), np.array(self.white)
        if self.correlated:
            density = density + self.correlated * _density(self.shape, self.lengths, shape[1:])
        phases = fft.rfftn(rng.standard_normal(shape), axes=axes, norm="ortho")
        return fft.irfftn(density**0.5 * phases / np.abs(phases), shape[1:], axes, norm="ortho")


def fit_noise(images: Array) -> Noise:
    """The noise in images with NaN in their gaps. The first axis counts them."""
    if max(images.shape[1:]) < 2 or not (blocks := BlockPowers(images)).varies.any():
        return Noise(0.0)
    fit = min(map(_Model(Spectrum(images)).fit_lengths, _SHAPES), key=lambda fit: fit.misfit)
    if _could_be_noise(fit, blocks, images) and _doubt(fit.noise, blocks, images) < _MOST_DOUBT:
        return fit.noise
    return Noise(blocks.white_variance())


class _Fit(NamedTuple):
    noise: Noise
    misfit: float  # the mean deviance of the bands
    prominence: float  # the correlated part's largest share of any band


def _could_be_noise(fit: _Fit, blocks: BlockPowers, images: Array) -> bool:
    """A correlated part must stand out. Beside white noise it must be short, and leave signal."""
    noise = fit.noise
    is_alone = noise.white < _NO_WHITE * noise.correlated
    is_short = geometric_mean(noise.lengths) < _LONGEST_BESIDE_WHITE
    leaves_signal = np.nanvar(images) > noise.variance + _SIGNAL_LEFT * noise.correlated
    stands_out = fit.prominence > np.interp(blocks.flatness, (0, 1), _PROMINENT)
    return bool(stands_out and (is_alone or (is_short and leaves_signal)))


def _doubt(noise: Noise, blocks: BlockPowers, images: Array) -> float:
    """How unlike a draw of this noise the quieter half of the blocks are, where it has its power.

    The finest part of an image is always noise, so that counts only as far as a white floor could
    play the part. But a clean photograph's finest part is its grain, which is always doubted.
    """
    draw = noise.simulate(images.shape, np.random.default_rng(1)).astype(images.dtype)
    intact = BlockPowers(draw)
    simulated = BlockPowers(draw + 0 * images) if np.isnan(images).any() else intact
    means = intact.powers.mean(axis=0)
    weights = np.maximum(means - noise.white, 0) / (means + 0.01 * noise.variance) ** 2
    weights = weights * (blocks.orders > 1) + 1e-9  # the first order holds the signal's slope

    def levels(powers: Array) -> Array:
        sums = np.sort(powers @ weights)
        return np.array([sums[: len(sums) // 12 + 1].mean(), sums[len(sums) // 2]])

    least, median = np.log(levels(blocks.powers[blocks.varies]) / levels(simulated.powers))
    unlikeness = max(median, 0) - least + _LOUDER * max(least, 0)
    floor = min(intact.flatness, blocks.flatness)
    if min(noise.lengths) > _STREAKED:
        floor += _OTHER_FLOOR * max(blocks.flatness - simulated.flatness, 0)
        if len(noise.lengths) > 1 and np.mean(noise.lengths) < _GRAIN:
            floor = max(floor, _GRAIN_FLOOR) * (1 + _EVEN_BLOCKS / len(blocks.powers))
    if noise.shape == "exponential" and len(noise.lengths) > 1 and min(noise.lengths) > 1:
        floor *= _TEXTURAL_DOUBT
    return float(unlikeness * floor / (1 + _FEW_BLOCKS / len(blocks.powers)))


class _Model:
    """Whittle's likelihood, with the variances found by reweighted non-negative least squares."""

    def __init__(self, spectrum: Spectrum) -> None:
        self._spectrum = spectrum
        densities = (*_signal_densities(spectrum.frequencies), np.ones(()))
        self._columns = [spectrum.predicted(density) for density in densities]
        self._weights = (1 / spectrum.samples + _MODEL_ERROR**2) ** -0.5
        # Bands with next to no power say nothing about the noise that matters.
        is_fine = spectrum.averaged(spectrum.squares) > 0.1
        self._floor = 0.01 * np.average(spectrum.power, weights=spectrum.samples * is_fine + 1e-9)

    def fit(self, shape: str, lengths: tuple[float, ...]) -> _Fit:
        """Signal, white noise and a correlated part of this shape."""
        density = _density(shape, lengths, self._spectrum.shape)
        columns = [*self._columns, self._spectrum.predicted(density)]
        power = self._spectrum.power + self._floor
        design, fitted = np.maximum(np.transpose(columns), 0), power
        for _ in range(6):
            # A band far above the model holds a wave, which is signal: it loses its say.
            excess = np.maximum(self._weights * (power / fitted - 1) / _OUTLIER, 1)
            sizes = _least_squares(design, self._spectrum.power, self._weights / fitted / excess)
            fitted = design @ sizes + self._floor
        ratios = power / fitted
        deviances = 2 * self._weights**2 * (ratios - 1 - np.log(ratios))
        misfit = np.minimum(deviances, np.where(ratios > 1, 4 * _OUTLIER**2, np.inf)).mean()
        noise = Noise(sizes[-2], sizes[-1], shape, lengths)
        return _Fit(noise, misfit, np.max(design[:, -1] * sizes[-1] / fitted))

    def fit_lengths(self, shape: str) -> _Fit:
        def misfit(logs: Array) -> float:
            return self.fit(shape, tuple(np.exp(logs))).misfit

        ndim, limits = len(self._spectrum.shape), np.log([_SHORTEST, _LONGEST])
        start = min((np.full(ndim, log) for log in np.log([0.5, 0.8, 1.3, 2, 3, 4.5])), key=misfit)
        simplex = np.vstack([start, start - 0.4 * np.eye(ndim)])
        options = {"initial_simplex": simplex, "xatol": 0.03, "fatol": 0.03}
        found = optimize.minimize(
            misfit, start, method="Nelder-Mead", bounds=[limits] * ndim, options=options
        )
        return self.fit(shape, tuple(np.exp(found.x)))


def _signal_densities(frequencies: Sequence[Array]) -> list[Array]:
    """Power laws, for edges and texture in all directions or along one axis; and broad bumps."""
    differences = [(2 * np.sin(along / 2)) ** 2 for along in frequencies]
    squares = sum(differences) + np.array(1e-3)
    return [
        *(squares ** (-slope / 2) for slope in (2.3, 3, 4, 6)),
        *((squares + 15 * along) ** (-slope / 2) for along in differences for slope in (3, 5)),
        *(bell_of_squares(length**2 * squares) for length in (8, 12, 20)),
    ]


def _least_squares(design: Array, values: Array, weights: Array) -> Array:
    weighted = design * weights[:, None]
    norms = np.linalg.norm(weighted, axis=0) + 1e-300
    return optimize.nnls(weighted / norms, values * weights, maxiter=1000)[0] / norms


def _density(shape: str, lengths: Sequence[float], sizes: Sequence[int]) -> Array:
    """The spectral density, for unit variance, at the frequencies of a real FFT."""
    lags = [np.abs(fft.fftfreq(n, length / n)) for n, length in zip(sizes, lengths, strict=True)]
    return np.maximum(fft.rfftn(_SHAPES[shape](np.ix_(*lags))).real, 0)
