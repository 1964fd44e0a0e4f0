"""Sphere sizes from chords and sections."""
