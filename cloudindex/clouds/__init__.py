"""Pixels to clouds of points."""
