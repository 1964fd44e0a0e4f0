import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import spatialkernel as sk
from spatialkernel._core.chunks.long_reads import rechunked


class Store:
    """An array on disk that counts its reads."""

    def __init__(self, values):
        self.values, self.reads = values, 0
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __getitem__(self, index):
        self.reads += bool(self.values[index].size)
        return self.values[index]


HISTORIES = {
    "crop": lambda x: x[2:, ..., 1:-1],
    "pick": lambda x: x[:, 1] if x.ndim > 2 else x,
    "flip": lambda x: x[::-1],
    "stride": lambda x: x[..., ::2],
    "shuffle": lambda x: x[np.arange(len(x)) * 7 % len(x)],
    "join": lambda x: np.concatenate([x, x[1:]]),
    "join across": lambda x: np.concatenate([x[..., 1:], x], axis=-1),
    "new axis": lambda x: x[:, None],
    "transpose": lambda x: x.T,
    "scale": lambda x: 2 * x * np.arange(x.shape[-1], dtype="f4").reshape(x[:1].shape[-1:]),
    "by row": lambda x: x - x[..., :1],
    "by mean": lambda x: x - x.max(),
    "mask": lambda x: np.where(x > 50, x, x * x).astype("f8").clip(3, 5000),
    "persisted": lambda x: x.persist(scheduler="sync"),
    "optimized": lambda x: dask.optimize(x)[0],
    "running": lambda x: x.cumsum(0),
    "in blocks": lambda x: x.map_blocks(np.flipud),
}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(list(HISTORIES)), max_size=3),
    st.tuples(*[st.integers(1, 9)] * 3),
    st.integers(2, 12),
    st.booleans(),
)
def test_values_are_dasks_own_whatever_the_history(history, chunks, side, inline):
    values = np.arange(9 * 8 * 10, dtype="f4").reshape(9, 8, 10)
    lazy = da.from_array(Store(values), (1, *chunks[1:]), name=False, inline_array=inline)
    lazy = lazy if chunks[0] > 2 else lazy.rechunk({0: chunks[0]})
    for step in history:
        lazy = HISTORIES[step](lazy) if min(lazy.shape) > 2 else lazy
    wanted = da.empty(lazy.shape, chunks=side).chunks
    result = rechunked(lazy, wanted, {})
    assert (result.chunks, result.dtype) == (wanted, lazy.dtype)
    np.testing.assert_array_equal(*da.compute(result, lazy, scheduler="sync"))


@pytest.mark.parametrize(
    ("prepare", "reads"),
    [
        (lambda data: data, 6),
        (lambda data: data.isel(time=slice(7, -7), range=slice(3, None)), 6),
        (lambda data: np.log10(1e6 * data * data["range"] ** 2).where(data > 0.1), 6),
        (lambda data: data.isel(time=slice(None, None, -1), range=slice(None, None, 2)), 6),
        (lambda data: (2 * data).T.drop_isel(time=[5, 900]), 6),
        (lambda data: data - data.isel(range=slice(-30, None)).mean("range"), 12),
    ],
)
def test_files_of_single_profiles_are_read_in_few_calls(prepare, reads):
    values = np.random.default_rng(0).random((3, 600, 2, 300), "f4")
    stores = list(map(Store, values))
    profiles = da.concatenate([da.from_array(store, (1, 1, 300), name=False) for store in stores])

    def smoothed(cells):
        data = xr.DataArray(cells, {"range": np.arange(1, 301)}, ("time", "channel", "range"))
        return sk.iterated_smooth(prepare(data.isel(channel=1)), 2).values

    np.testing.assert_allclose(smoothed(profiles), smoothed(np.concatenate(values)), rtol=1e-5)
    assert sum(store.reads for store in stores) <= reads


def test_merging_slivers_leaves_the_trace_of_arithmetic_on_a_valid_range():
    profiles = da.from_array(Store(np.ones((1100, 300), "f4")), (1, 300), name=False)
    data = xr.DataArray(1000 * profiles, dims=("time", "range"), attrs={"valid_max": 2})
    np.testing.assert_allclose(sk.iterated_smooth(data, 2), 1000)


def test_profiles_that_lie_far_apart_are_read_alone():
    sizes = []

    class Measured(Store):
        def __getitem__(self, index):
            sizes.append(self.values[index].size)
            return self.values[index]

    values = np.arange(4000.0).reshape(400, 10)
    sparse = da.from_array(Measured(values), (1, 10), name=False)[::20]
    np.testing.assert_array_equal(rechunked(sparse, ((10, 10), (10,)), {}), values[::20])
    assert sum(sizes) == values[::20].size


def test_a_running_sum_is_not_repeated_for_each_merged_chunk():
    calls = []
    ones = da.ones((60, 4), chunks=(1, 4)).map_blocks(
        lambda x: calls.append(1) or x, meta=np.ones(0)
    )
    total = rechunked(ones.cumsum(0), ((5,) * 12, (4,)), {}).compute(scheduler="sync")
    np.testing.assert_array_equal(total[:, 0], np.arange(1, 61))
    assert len(calls) == 60


def test_masks_survive_merging():
    values = np.ma.masked_greater(np.arange(60.0).reshape(20, 3) % 7, 5)
    flipped = da.from_array(values, (1, 3), asarray=False)[::-1]
    merged = rechunked(flipped, ((10, 10), (3,)), {}).compute()
    np.testing.assert_array_equal(merged.mask, values.mask[::-1])
