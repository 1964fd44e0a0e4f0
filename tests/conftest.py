import os
from pathlib import Path

import dask
import hypothesis
import matplotlib
import matplotlib.pyplot as plt
import pytest

matplotlib.use("Agg")
hypothesis.settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real files, which are not part of the project."""
    if "SPATIALKERNEL_DATA" not in os.environ:
        pytest.skip("SPATIALKERNEL_DATA is not set")
    return Path(os.environ["SPATIALKERNEL_DATA"])


@pytest.fixture
def no_compute():
    """A context in which any dask computation fails the test."""

    def refuse(*_, **__):
        pytest.fail("a lazy array was computed")

    return lambda: dask.config.set(scheduler=refuse)


@pytest.fixture(scope="session")
def local_cluster():
    """Two worker processes on loopback. Tests of commands pass on its `scheduler_address`."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=0,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as workers:
        yield workers


@pytest.fixture
def cluster(local_cluster):
    """A client of the worker processes, which is dask's default scheduler during the test."""
    from distributed import Client

    with Client(local_cluster.scheduler_address) as client:
        yield client


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
