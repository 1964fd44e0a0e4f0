"""Axes, units and the metadata of results."""
