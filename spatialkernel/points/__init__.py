"""Kernel estimates from point patterns."""
