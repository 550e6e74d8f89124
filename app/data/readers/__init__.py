"""Bytes to cells, a file for each format."""
