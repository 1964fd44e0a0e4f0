"""Densities of positive, right-censored data."""

from .fit import density

__all__ = ["density"]
