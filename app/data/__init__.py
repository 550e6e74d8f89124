"""Parsing, type inference, storage and export of tabular data."""
