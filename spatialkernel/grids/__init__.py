"""Smoothing of gridded data: curtains, images and cubes."""
