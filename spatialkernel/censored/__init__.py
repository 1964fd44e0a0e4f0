"""Densities of positive, right-censored data."""
