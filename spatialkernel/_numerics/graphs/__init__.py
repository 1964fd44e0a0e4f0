"""Diffusion on weighted graphs: surfaces, and grids with barriers."""
