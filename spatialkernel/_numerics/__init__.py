"""Arrays in, arrays out. Knows only NumPy, SciPy and numba."""
