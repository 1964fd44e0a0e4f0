"""Kernel sums over points, and kernel masses in polygons."""
