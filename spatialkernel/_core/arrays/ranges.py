"""The whole numbers in many ranges at once."""

import numpy as np

from . import Array


def joined(starts: Array, stops: Array) -> Array:
    """Those of each range, one range after another."""
    lengths = stops - starts
    return np.asarray(np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths))


def union(starts: Array, stops: Array) -> Array:
    """Those that lie in any of the ranges, in order."""
    starts, stops = np.sort(starts, None), np.sort(stops, None)
    starts[1:] = np.maximum(starts[1:], stops[:-1])
    return joined(starts, stops)
