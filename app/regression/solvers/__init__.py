"""The ways to find a line."""
