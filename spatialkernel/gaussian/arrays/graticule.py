"""Great-circle Gaussians on a grid of parallels and evenly spaced meridians. Angles are radians.

Between two parallels the weights depend only on the difference of longitude. So after a Fourier
transform of each row, each wavenumber is a short sum over rows, and wide kernels keep few of them.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from ..._core.arrays import Array
from ..._core.arrays.constants import ROUNDED_LONGITUDE
from ..._core.arrays.discrete_gaussian import REACH
from ..._core.arrays.sphere import arcs, heat_variance, zonal_reach
from ..._core.arrays.weights import bell_of_squares
from .ground_graph import CellMetric

# Along a row the kernel and its spectrum are both cut at this many widths. What is cut off rings
# along the whole row, so it must be next to nothing.
ROW_REACH = 6.5
_COARSEST = math.radians(4)  # between samples: round a pole or an antipode, the kernel is no bell
_AT_A_POLE = 8  # times the conductance of slices of a cap, whose cells are really one place
_FFT_COST = 50  # for each cell, in a matrix's entries
_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Graticule:
    """Rows at ascending latitudes, of `columns` cells `step` apart.

    `widths` are the kernel's, northward and eastward.
    """

    lat: Array
    step: float
    columns: int
    widths: tuple[float, float]

    @property
    def turn(self) -> int | None:
        """The cells in a whole turn, if that is a whole number."""
        cells = 2 * math.pi / self.step
        return round(cells) if abs(cells - round(cells)) < ROUNDED_LONGITUDE else None

    @property
    def repeats(self) -> int:
        """How many of the last columns are the first ones again."""
        return max(self.columns - (self.turn or self.columns), 0)

    @property
    def reach(self) -> int:
        """The most columns that a cell reads to each side."""
        farthest = zonal_reach(np.abs(self.lat).max(), min(ROW_REACH * self.widths[1], math.pi))
        return math.ceil(farthest / self.step)

    @property
    def goes_round(self) -> bool:
        return (self.columns + self.reach) * self.step >= 2 * math.pi or (
            self.reach * self.step >= math.pi
        )

    @property
    def can_transform(self) -> bool:
        return self.turn is not None or not self.goes_round

    def means(self, planes: Array, rows: slice) -> Array:
        """Area-weighted means for some rows of each plane. Planes have no repeated columns."""
        columns = planes.shape[2]
        length = self.turn if self.goes_round else fft.next_fast_len(columns + self.reach, True)
        assert length is not None
        firsts = self.lat.searchsorted(self.lat - REACH * self.widths[0], "left")
        stops = self.lat.searchsorted(self.lat + REACH * self.widths[0], "right")
        cosines, areas = np.cos(self.lat).clip(1e-12), np.diff(np.sin(self._edges))
        kept = _sampling(length, self._sample_step(1.0))[1]
        transform = _RowTransform(columns, length, kept)
        spectra = transform.spectra(planes).view(float)
        (ones,) = transform.spectra(np.ones((1, 1, columns)))[0]
        out = np.empty((len(planes), rows.stop - rows.start, columns), planes.dtype)
        at_once = transform.rows_at_once(len(planes))
        for top in range(rows.start, rows.stop, at_once):
            block = range(top, min(top + at_once, rows.stop))
            sums = np.zeros((len(block), len(planes) + 1, kept), complex)
            for row, total in zip(block, sums, strict=True):
                near = slice(firsts[row], stops[row])
                rises, products = self.lat[near] - self.lat[row], cosines[near] * cosines[row]
                gains = self._gains(rises, products, areas[near], length)
                parts = gains.shape[1]
                out_parts = total[:-1].view(float)[:, :parts]
                np.einsum("jm,jbm->bm", gains, spectra[near, :, :parts], out=out_parts)
                total[-1].view(float)[:parts] = gains.sum(axis=0) * ones.view(float)[:parts]
            cells = transform.cells(sums).swapaxes(0, 1)
            out[:, top - rows.start : block.stop - rows.start] = cells[:-1] / cells[-1]
        # Rounding must not make a positive image negative.
        return out.clip(planes.min((1, 2), keepdims=True), planes.max((1, 2), keepdims=True), out)

    def metric(self) -> CellMetric:
        north, east = map(heat_variance, self.widths)
        heights, areas = np.diff(self._edges), np.diff(np.sin(self._edges))
        masses = areas * self.step
        eastward = heights**2 / masses * east
        eastward[np.cos(self.lat) < 1e-6] *= _AT_A_POLE
        northward = np.cos(self._edges[1:-1]) * self.step / np.diff(self.lat) * north
        onward, seam = eastward[:, None], self._seam
        if seam > 1:
            onward = onward / np.append(np.ones(self.columns - 1), seam)
        return CellMetric(masses[:, None], np.append(northward, 0)[:, None], onward, seam > 0)

    @property
    def _seam(self) -> int:
        """The steps from the last column to the first; 0 if they leave out over a width."""
        if self.turn is None:
            return 0
        lacking = max(self.turn - self.columns, 0)
        return lacking + 1 if lacking <= max(self.widths[1] / self.step, 1) else 0

    @property
    def _edges(self) -> Array:
        if len(self.lat) == 1:
            return (self.lat + np.array([-0.5, 0.5]) * self.step).clip(-math.pi / 2, math.pi / 2)
        padded = np.pad(self.lat, 1, "reflect", reflect_type="odd")
        return np.asarray((padded[1:] + padded[:-1]) / 2).clip(-math.pi / 2, math.pi / 2)

    def _sample_step(self, product: float) -> float:
        """The cells between samples of the kernel, on parallels whose cosines have this product."""
        angle = math.pi / ROW_REACH * self.widths[1] / math.sqrt(product)
        return min(angle, _COARSEST) / self.step

    def _gains(self, rises: Array, products: Array, areas: Array, length: int) -> Array:
        """Each nearby row's weight at each wavenumber, twice: for real and imaginary parts."""
        north, east = self.widths
        stride, kept = _sampling(length, self._sample_step(products.max()))
        sine = ROW_REACH * east / (2 * math.sqrt(products.min()))
        farthest = min(2 * math.asin(min(sine, 1)) / self.step, self.reach, length / 2)
        count = int(farthest / stride + 1e-6) + 1
        angles = np.arange(count) * (stride * self.step * 0.5)
        up = np.square(2 * np.sin(rises / 2))[:, None]
        along = 4 * products[:, None] * np.square(np.sin(angles))
        chords = np.sqrt(up + along).clip(1e-300)
        squares = (up / north**2 + along / east**2) * np.square(arcs(chords) / chords)
        return np.asarray(
            (bell_of_squares(squares) * areas[:, None]) @ _cosines(length, stride, count, kept)
        )


def _sampling(length: int, wanted: float) -> tuple[float, int]:
    """A stride that divides half the length, if it is over one cell, and its wavenumbers."""
    kept = math.ceil(2 ** (math.ceil(4 * math.log2(max(length / (2 * wanted), 1))) / 4))
    return (length / (2 * kept), kept) if 2 * kept < length else (1.0, length // 2 + 1)


@lru_cache(8)
def _cosines(length: int, stride: float, count: int, kept: int) -> Array:
    """Takes the samples of one side of an even function to its spectrum."""
    offsets = np.arange(count)[:, None] * stride
    has_twin = (offsets > 0) & (offsets < length / 2 - 1e-6)
    table = (1 + has_twin) * np.cos(offsets * np.arange(kept) * (2 * math.pi / length))
    return np.asarray(table.repeat(2, axis=1))


class _RowTransform:
    """Between rows of cells, padded to `length`, and their first `kept` wavenumbers.

    Where the padding dwarfs the row, a matrix does that for less than a fast transform.
    """

    def __init__(self, columns: int, length: int, kept: int) -> None:
        self._columns, self._length, self._kept = columns, length, kept
        self._waves = None
        if columns * kept < _FFT_COST * (length - 2 * columns) and 2 * kept < length:
            phases = np.outer(np.arange(columns), np.arange(kept)) * (2 * math.pi / length)
            self._waves = np.exp(-1j * phases).view(float)

    def rows_at_once(self, planes: int) -> int:
        return max(
            _CELLS_AT_ONCE // (planes * (self._length if self._waves is None else self._columns)), 1
        )

    def spectra(self, planes: Array) -> Array:
        """By row, plane and wavenumber."""
        spectra = np.empty((planes.shape[1], len(planes), self._kept), complex)
        at_once = self.rows_at_once(len(planes))
        for top in range(0, len(spectra), at_once):
            cells = planes[:, top : top + at_once].astype(float, copy=False)
            if self._waves is None:
                found = fft.rfft(cells, self._length)[..., : self._kept]
            else:
                found = (cells @ self._waves).view(complex)
            spectra[top : top + at_once] = found.swapaxes(0, 1)
        return spectra

    def cells(self, spectra: Array) -> Array:
        """The reverse, up to a factor."""
        if self._waves is None:
            return np.asarray(fft.irfft(spectra, self._length)[..., : self._columns])
        return np.asarray(spectra.view(float) @ self._waves.T - spectra[..., :1].real / 2)
