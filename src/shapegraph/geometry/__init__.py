"""Shapes and the geometry done on them, in NumPy."""
