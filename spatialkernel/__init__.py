"""Kernel smoothing for xarray, dask and geopandas. Importing it registers `.kernel`."""

import lazy_loader

from . import accessors  # noqa: F401

# The exports are listed in __init__.pyi and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
