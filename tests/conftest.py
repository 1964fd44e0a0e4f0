import os
from pathlib import Path

import dask
import hypothesis
import matplotlib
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
