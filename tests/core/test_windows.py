import pickle
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from spatialkernel._core.chunks import graph
from spatialkernel._core.chunks.engine import map_windows
from spatialkernel._core.chunks.windows import Halo, Job


def box_sums(reaches):
    """A job that sums the cells within each reach, and reports each cell's first index."""

    def fill(window):
        total = sum(window.inputs)
        for axis, (positions, reach) in enumerate(zip(window.positions, reaches, strict=True)):
            positions = np.arange(total.shape[axis]) if positions is None else positions
            near = np.abs(positions[window.core[axis], None] - positions) <= reach
            total = np.moveaxis(np.tensordot(near, total, (1, axis)), 0, axis)
        window.outputs[0][...] = total
        rows = np.arange(window.core[0].start, window.core[0].stop) + window.start[0]
        window.outputs[1].T[...] = rows

    return Job(fill, [float, int], tile_cells=40)


def brute_force(values, halos):
    for axis, halo in enumerate(halos):
        size = values.shape[axis]
        positions = np.arange(size) if halo.positions is None else halo.positions
        shifts = halo.period * np.arange(-40, 41) if halo.period else np.zeros(1)
        distances = np.abs(positions[:, None, None] - positions[:, None] + shifts)
        near = (distances <= halo.reach + halo.cells).sum(axis=-1)
        values = np.moveaxis(np.tensordot(near, values, (1, axis)), 0, axis)
    return values


@st.composite
def axes(draw):
    """Chunks, some empty, and a halo: none, counted or measured; open or periodic."""
    chunks = draw(st.lists(st.integers(0, 5), min_size=1, max_size=6).filter(sum))
    size, periodic = sum(chunks), draw(st.booleans())
    if draw(st.booleans()):
        return tuple(chunks), Halo(cells=draw(st.integers(0, 9)), period=size if periodic else None)
    positions = np.cumsum(draw(st.lists(st.integers(0, 4), min_size=size, max_size=size))) * 1.0
    period = np.ptp(positions) + 1 if periodic else None
    return tuple(chunks), Halo(positions, draw(st.integers(0, 9)), period=period)


@settings(max_examples=80)
@given(st.lists(axes(), min_size=1, max_size=3))
def test_any_chunks_and_halos_give_the_brute_force_sums(layout):
    chunks, halos = zip(*layout, strict=True)
    values = np.random.default_rng(0).normal(size=tuple(map(sum, chunks)))
    job = box_sums([halo.reach + halo.cells for halo in halos])
    lazy = map_windows(job, [da.from_array(values, chunks)], halos)
    assert [output.chunks for output in lazy] == [chunks, chunks]
    for sums, rows in (dask.compute(*lazy, scheduler="sync"), map_windows(job, [values], halos)):
        np.testing.assert_allclose(sums, brute_force(values, halos), atol=1e-9)
        assert (np.arange(len(values)) == rows.T).all()


@pytest.mark.parametrize(
    ("shape", "chunks", "cells"), [((2, 5), 1, 30), ((60, 60), 10, 20), ((93, 2), 2, 7)]
)
def test_halos_wider_than_chunks_keep_the_chunks(shape, chunks, cells, no_compute):
    values = da.random.default_rng(0).random(shape, chunks=chunks)
    halos = [Halo(cells=cells)] * 2
    with no_compute():
        sums, _ = map_windows(box_sums([cells] * 2), [values], halos)
    assert sums.chunks == values.chunks
    blocks = dask.compute(*sums.to_delayed().ravel())
    assert [block.shape for block in blocks] == [block.shape for block in values.blocks.ravel()]
    np.testing.assert_allclose(sums, brute_force(values.compute(), halos))


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_an_empty_array_gives_empty_outputs(wrap):
    halos = [Halo(np.empty(0), 1.0), Halo()]
    outputs = map_windows(box_sums([1, 0]), [wrap(np.empty((0, 3)))], halos)
    assert [np.asarray(output).shape for output in outputs] == [(0, 3), (0, 3)]


def test_inputs_may_be_chunked_differently_or_broadcast():
    values, row = np.random.default_rng(0).random((20, 12)), np.arange(12.0)
    arrays = [np.broadcast_to(row, (20, 12)), da.from_array(values, 7), da.from_array(values, 3)]
    halos = [Halo(cells=2), Halo()]
    sums, _ = map_windows(box_sums([2, 0]), arrays, halos)
    assert sums.chunks == arrays[1].chunks
    np.testing.assert_allclose(sums, brute_force(2 * values + row, halos))


def test_the_graph_holds_no_large_input_and_grows_linearly():
    def graph_bytes(rows):
        values = da.zeros((rows, 4000), chunks=1000)
        broadcast = np.broadcast_to(np.arange(4000.0), values.shape)
        halos = [Halo(cells=5)] * 2
        sums, _ = map_windows(Job(print, [float, float]), [values, broadcast], halos)
        return len(pickle.dumps(dict(sums.dask)))

    assert graph_bytes(40_000) < 2.1 * graph_bytes(20_000) < 2e6


HISTORY = {
    "crop": lambda a: a[1:, :-2],
    "flip": lambda a: a[::-1],
    "stride": lambda a: a[:, ::2],
    "pick": lambda a: a[np.arange(len(a)) % 5 != 1],
    "squeeze": lambda a: a[None].squeeze(0),
    "transpose": lambda a: a.T,
    "join": lambda a: np.concatenate([a, a[:4] + 1]),
    "stack": lambda a: np.stack([a, -a])[1],
    "arithmetic": lambda a: np.where(a > 0.1, a * a[::-1], 2),
    "anomaly": lambda a: a - a.mean(axis=0),
    "cumulate": lambda a: a.cumsum(axis=1),
    "rechunk": lambda a: a.rechunk((5, 3)) if isinstance(a, da.Array) else a,
    "persist": lambda a: a.persist() if isinstance(a, da.Array) else a,
    "windows": lambda a: map_windows(box_sums([1, 0]), [a], [Halo(cells=1), Halo()])[0],
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    values = np.random.default_rng(0).random((14, 18))
    path = tmp_path_factory.mktemp("history") / "in.zarr"
    da.from_array(values, (4, 6)).to_zarr(path)
    return values, {
        "zarr": da.from_zarr(path),
        "inlined": da.from_zarr(path, inline_array=True),
        "xarray": xr.DataArray(values).chunk({"dim_0": 4, "dim_1": 6}).data,
        "delayed": da.from_delayed(dask.delayed(np.copy)(values), values.shape, float).rechunk(6),
    }


@settings(max_examples=60)
@given(
    source=st.sampled_from(["zarr", "inlined", "xarray", "delayed"]),
    steps=st.lists(st.sampled_from(list(HISTORY)), max_size=3),
    twice=st.booleans(),
    optimized=st.booleans(),
)
def test_an_input_may_have_any_history(stored, source, steps, twice, optimized):
    values, lazy = stored[0], stored[1][source]
    for step in steps:
        values, lazy = HISTORY[step](values), HISTORY[step](lazy)
    halos = [Halo(cells=1), Halo(cells=2)]
    with mock.patch.object(graph, "_read_twice", return_value=twice):
        sums, _ = map_windows(box_sums([1, 2]), [lazy], halos)
    assert sums.chunks == lazy.chunks
    options = {"scheduler": "sync", "optimize_graph": optimized}
    expected = brute_force(values, halos)
    np.testing.assert_allclose(sums.compute(**options), expected, atol=1e-9)
    np.testing.assert_allclose(sums[2:5, 1:].compute(**options), expected[2:5, 1:], atol=1e-9)


def test_a_persisted_input_can_be_read_twice_on_a_cluster(stored, cluster):
    values, lazy = stored[0][::-1], stored[1]["zarr"].persist()[::-1]
    halos = [Halo(cells=1)] * 2
    with mock.patch.object(graph, "_read_twice", return_value=True):
        sums, _ = map_windows(Job(box_sums([1, 1]).fill, [float, int]), [lazy], halos)
    np.testing.assert_allclose(sums.compute(), brute_force(values, halos))


@pytest.mark.parametrize("step", ["transpose", "flip", "squeeze"])
def test_a_stored_array_is_read_twice_rather_than_held(tmp_path, monkeypatch, step):
    values = np.random.default_rng(0).random((100, 100))
    da.from_array(values, 10).to_zarr(tmp_path / "in.zarr")
    values, lazy = HISTORY[step](values), HISTORY[step](da.from_zarr(tmp_path / "in.zarr"))

    def most_chunks_held():
        held = [0]

        def count(key, result, graph, state, worker):
            held.append(
                sum(getattr(value, "shape", 0) == (10, 10) for value in state["cache"].values())
            )

        job = Job(box_sums([1, 1]).fill, [float, int], tile_cells=100)
        sums, _ = map_windows(job, [lazy], [Halo(cells=1)] * 2)
        out = np.empty_like(values)
        with dask.callbacks.Callback(posttask=count):
            da.store(sums, out, scheduler="sync")
        np.testing.assert_allclose(out, ndimage.correlate(values, np.ones((3, 3)), mode="constant"))
        return max(held)

    assert most_chunks_held() >= 10
    monkeypatch.setattr(graph, "_MOST_WAITING", 0)
    assert most_chunks_held() <= 4


@pytest.mark.parametrize(
    ("shape", "chunks", "kept"),
    [
        ((1001, 300), (1, 300), False),
        ((3, 600, 500), (1, 10, 50), False),
        ((1000, 300), (1, 300), True),
        ((93, 93), 2, True),
        ((2000, 8000), (1, 8000), False),
        ((4000, 4000), 100, True),
    ],
)
def test_only_many_slivers_are_merged(shape, chunks, kept):
    values = da.zeros(shape, chunks=chunks)
    (lazy,) = map_windows(Job(print, [float]), [values], [Halo(cells=1)] * len(shape))
    assert lazy.chunks == values.chunks if kept else 2 <= lazy.npartitions <= 8
    assert np.prod(lazy.chunksize) <= 2**21
