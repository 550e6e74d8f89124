"""Leastwise: a linear-regression service."""
