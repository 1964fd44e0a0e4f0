import threading
import time

import dask.array as da
import numpy as np
import psutil
import pytest
import xarray as xr
from dask.callbacks import Callback
from hypothesis import given
from hypothesis import strategies as st

import spatialkernel as sk
from spatialkernel._core.chunks import footprint, limits
from spatialkernel._core.chunks.engine import map_windows
from spatialkernel._core.chunks.stream import stream
from spatialkernel._core.chunks.threads import thread_count, thread_map
from spatialkernel._core.chunks.tiles import Extent, fit_tiles, tiles
from spatialkernel._core.chunks.windows import Halo, Job
from spatialkernel.cli import main


class Meter:
    """A job that copies its input, and records the most padded cells that were in use at once."""

    def __init__(self):
        self.lock, self.cells, self.most, self.threads = threading.Lock(), 0, 0, set()

    def __dask_tokenize__(self):
        return id(self)

    def __call__(self, window):
        with self.lock:
            self.cells += window.inputs[0].size
            self.most = max(self.most, self.cells)
            self.threads.add(threading.get_ident())
        time.sleep(0.01)
        window.outputs[0][...] = window.inputs[0][window.core]
        with self.lock:
            self.cells -= window.inputs[0].size


@pytest.fixture
def small_process(monkeypatch):
    """The test run's own memory does not count against the budget."""
    monkeypatch.setattr(footprint, "_LOADED_LATER", -(10**12))


@pytest.mark.parametrize("threads", [1, 3])
def test_one_setting_gives_the_threads(threads):
    meter, before = Meter(), thread_count()
    with sk.set_limits(threads=threads):
        map_windows(Job(meter, [float], 100), [np.zeros((60, 50))], [Halo()] * 2)
        assert thread_map(lambda _: thread_count(), range(3)) == [1] * 3
    assert len(meter.threads) == threads
    assert thread_count() == before


@pytest.mark.parametrize(
    "limit", [{"threads": 0}, {"threads": 1.5}, {"memory": "lots"}, {"memory": 4}, {"memory": ""}]
)
def test_a_senseless_limit_is_refused(limit):
    with pytest.raises(ValueError, match=rf"{next(iter(limit))}=.* must be"):
        sk.set_limits(**limit)


@pytest.mark.parametrize("threads", [1, 4, 64])
def test_scratch_in_memory_keeps_to_the_budget(threads):
    meter, values = Meter(), np.arange(2e6).reshape(2000, 1000)
    with sk.set_limits(threads=threads, memory="300MB"):
        (out,) = map_windows(Job(meter, [float], scratch_bytes=1000), [values], [Halo(cells=9)] * 2)
    assert 100e6 < 1000 * meter.most <= 300e6
    assert len(meter.threads) >= min(threads, 4)
    np.testing.assert_array_equal(out, values)


@pytest.mark.usefixtures("small_process")
@pytest.mark.parametrize("threads", [1, 4, 64])
def test_a_stream_keeps_to_the_budget(threads):
    meter, values = Meter(), np.arange(8e6, dtype="f4").reshape(8000, 1000)
    out = np.empty_like(values)

    def sink(block, part):
        out[block.regions["v"]] = part

    with sk.set_limits(threads=threads, memory=limits.PROGRAM_BYTES + 10**9):
        job = Job(meter, ["f4"], scratch_bytes=2000)
        (lazy,) = map_windows(job, [da.from_array(values, 1000, name=False)], [Halo(cells=50)] * 2)
        stream({"v": xr.Variable(("y", "x"), -lazy)}, sink, report=lambda *_: None)
    assert 0.2e9 < 2000 * meter.most <= 1e9
    np.testing.assert_array_equal(out, -values)


@pytest.mark.usefixtures("small_process")
def test_a_stream_that_cannot_fit_is_refused_only_under_a_chosen_limit(monkeypatch):
    with footprint.declared(3e9):
        heavy = {"v": xr.Variable("x", da.zeros(4, chunks=1))}
    blocks = []
    with sk.set_limits(memory="2GB"), pytest.raises(ValueError, match=r"3\.40 GB.*--memory"):
        stream(heavy, lambda *_: blocks.append(None), report=lambda *_: None)
    assert not blocks
    monkeypatch.setattr(limits, "_process_memory", lambda: 4 * 10**9)
    stream(heavy, lambda *_: blocks.append(None), report=lambda *_: None)
    assert len(blocks) == 4


@given(
    st.lists(st.tuples(st.integers(1, 3000), st.integers(0, 300)), min_size=1, max_size=2),
    st.integers(1, 64),
    st.integers(-(10**8), 10**9),
)
def test_tiles_cover_the_block_and_fit_unless_one_thread_is_too_many(axes, threads, room):
    block = [Extent(size, depth, size + 2 * depth) for size, depth in axes]
    tiling = fit_tiles(Job(print, [float], scratch_bytes=100, core_bytes=50), block, threads, room)
    covered = np.zeros([size for size, _ in axes], "u1")
    for tile in tiles(covered.shape, tiling.sides):
        covered[tile] += 1
        padded = np.prod(np.add(covered[tile].shape, [2 * depth for _, depth in axes]))
        assert 100 * padded + 50 * covered[tile].size <= tiling.scratch_bytes
    assert (covered == 1).all()
    assert 1 <= tiling.threads <= threads
    assert tiling.threads == 1 or tiling.threads * tiling.scratch_bytes <= room


def test_tiles_are_not_squeezed_until_they_are_all_halo():
    tiling = fit_tiles(Job(print, [float]), [Extent(4000, 1000, 6000)] * 2, threads=1, room=0)
    assert 7 < np.prod(np.add(tiling.sides, 2000)) / np.prod(tiling.sides) <= 9


@pytest.mark.parametrize(("side", "threads"), [(900, 1), (1100, 4)])
def test_threads_share_an_array_of_a_million_cells(side, threads):
    job = Job(print, [float], tile_cells=2**26)
    assert fit_tiles(job, [Extent(side, 5, side)] * 2, 4, room=1e10).threads == threads


def test_tiles_are_not_squeezed_until_they_are_all_set_up():
    tiling = fit_tiles(Job(print, [float]), [Extent(4000, 0, 4000)] * 2, threads=1, room=0)
    assert 20_000 < np.prod(tiling.sides) < 50_000


def test_a_thread_needs_room_for_temporaries_and_for_blocks_that_wait():
    doubled = 2 * da.zeros(10**7, chunks=10**6)
    need = footprint.footprint(doubled.dask, block_bytes=8 * 10**6)
    assert (need.task_bytes, need.thread_bytes) == (32e6, 64e6)


def test_the_budget_leaves_room_for_what_tasks_will_load():
    with sk.set_limits(memory="100GB"):
        free = footprint.free_bytes(footprint.Footprint(0, 0))
    assert 100e9 - free - psutil.Process().memory_info().rss > 150e6


@pytest.mark.parametrize(("memory", "cells"), [("300MB", 250_000), ("750MB", 10**6), ("9TB", 3e6)])
def test_chunks_of_files_follow_a_tight_budget(memory, cells):
    with sk.set_limits(memory=memory):
        assert limits.chunk_cells() == cells


def test_a_batch_is_short_however_ample_the_memory():
    finished, batches = [], []
    values = {"v": xr.Variable("x", da.zeros(200, chunks=1))}
    with sk.set_limits(threads=2), Callback(start=lambda _: batches.append(len(finished))):
        stream(values, lambda *_: finished.append(None), report=lambda *_: None)
    assert 24 <= np.diff([*batches, 200]).max() <= 48


def test_an_axis_that_every_window_has_whole_is_not_cut():
    block = [Extent(1800, 1800, 5400), Extent(4000, 2000, 4000)]
    assert fit_tiles(Job(print, [float], 2**23), block, 1, room=6e8).sides == (900, 4000)


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/", {"memory.max": 5}),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 5, "memory.max": 9}),
        ("0::/job", {"job/memory.max": "max", "job/memory.high": 5}),
        ("3:cpu:/a\n2:memory:/docker/1", {"memory/memory.limit_in_bytes": 5}),
        ("2:memory:/job/step\n0::/", {"memory/job/memory.limit_in_bytes": 5}),
    ],
)
def test_the_limit_of_a_container_or_batch_job_is_found(tmp_path, listing, files):
    assert limits._cgroup_limits(tmp_path) == []
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": listing, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert min(limits._cgroup_limits(tmp_path)) == 5


def test_the_default_budget_is_half_of_the_least_limit(monkeypatch):
    monkeypatch.setattr(limits, "_process_memory", limits._process_memory.__wrapped__)
    monkeypatch.setattr(limits, "_cgroup_limits", lambda _: [2**63, 1_600_000_000])
    assert limits.memory_budget() == 800_000_000
    with sk.set_limits(threads=64):
        assert 1 < limits.affordable_threads() < 16
    small = limits.chunk_cells()
    with sk.set_limits(memory="2GB"):
        ample = limits.chunk_cells()
    with sk.set_limits(memory="64GiB"):
        assert small < ample == limits.chunk_cells()


def test_small_chunks_are_worked_together():
    windows = []
    job = Job(lambda window: windows.append(window.inputs[0].size), [float])
    (lazy,) = map_windows(job, [da.zeros((512, 40), chunks=(1, 40))], [Halo(cells=2)] * 2)
    lazy.compute(scheduler="sync")
    assert len(windows) >= 8
    assert sum(windows) < 1.1 * lazy.size


@pytest.mark.usefixtures("small_process")
def test_a_stream_computes_no_window_twice():
    cores = []
    job = Job(lambda window: cores.append(window.outputs[0].size), [float])
    (lazy,) = map_windows(job, [da.zeros((100, 92), chunks=4)], [Halo(cells=5), Halo(cells=3)])
    result = {"v": xr.Variable(("x", "y"), lazy.T[::-1] + 1)}
    stream(result, lambda *_: None, report=lambda *_: None)
    assert sum(cores) == lazy.size


@pytest.mark.parametrize("name", ["rodeo", "smooth"])
def test_a_command_runs_within_its_limits(monkeypatch, name):
    seen = []
    monkeypatch.setattr(
        f"spatialkernel.cli.{name}.run",
        lambda _: seen.append((thread_count(), limits.memory_budget())),
    )
    for threads in "3", "64":
        assert main([name, "in.nc", "out.nc", "--memory", "2GB", "--threads", threads]) == 0
    assert seen == [(3, 2e9), (13, 2e9)]
    assert limits.chosen_memory() is None


def most_held(variables, memory):
    """The most chunks of a million cells that a stream holds at once."""
    counts = []

    def count(key, result, graph, state, worker):
        counts.append(sum(np.size(value) == 10**6 for value in state["cache"].values()))

    with sk.set_limits(memory=limits.PROGRAM_BYTES + memory), Callback(posttask=count):
        stream(variables, lambda *_: None, report=lambda *_: None)
    return max(counts)


@pytest.mark.usefixtures("small_process")
def test_batches_shrink_where_chunks_must_wait():
    values = da.zeros((40, 10**6), chunks=(1, 10**6))  # 8 MB each, in name only
    anomaly = values.map_blocks(lambda chunk, _: chunk, values[:, :1].max(), meta=values._meta)
    assert most_held({"v": xr.Variable(("t", "z"), anomaly)}, 10**9) >= 40
    assert most_held({"v": xr.Variable(("t", "z"), anomaly)}, 120 * 10**6) <= 15


@pytest.mark.usefixtures("small_process")
def test_a_curtain_does_not_wait_for_a_series():
    values = da.zeros((40, 10**6), chunks=(1, 10**6))
    series = values[:, 0] - values[:, 0].max()
    variables = {"v": xr.Variable(("t", "z"), values), "s": xr.Variable("t", series)}
    with sk.set_limits(threads=1):
        assert most_held(variables, 10**10) <= 3


@pytest.mark.usefixtures("small_process")
@pytest.mark.parametrize(("memory", "rows"), [(10**9, 1200), (15 * 10**7, 800), (10**8, 400)])
def test_blocks_shorten_where_their_outputs_would_not_fit(memory, rows):
    cores, values = [], da.zeros((2000, 200), chunks=(100, 100))
    job = Job(lambda window: cores.append(window.outputs[0].shape), [float] * 100)
    with sk.set_limits(threads=1, memory=limits.PROGRAM_BYTES + memory):
        outputs = map_windows(job, [values], [Halo(cells=400), Halo(cells=200)])
        stream({"v": xr.Variable(("y", "x"), outputs[0])}, lambda *_: None, report=lambda *_: None)
    assert max(cores) == (rows, 200)


@pytest.mark.parametrize(("length", "rows"), [(2400, 1200), (3200, 800), (4800, 1200)])
def test_blocks_lengthen_only_if_both_threads_stay_busy(length, rows):
    cores, values = [], da.zeros((length, 20), chunks=(100, 20))
    job = Job(lambda window: cores.append(len(window.outputs[0])), [float])
    with sk.set_limits(threads=2):
        map_windows(job, [values], [Halo(cells=400), Halo()])[0].compute()
    assert max(cores) == rows
