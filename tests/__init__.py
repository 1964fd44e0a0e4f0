"""A regular package, or else the `tests` that gcm-filters installs would hide the benchmarks."""
