"""Chunked, parallel reading of a stored table, on threads or on a Dask cluster."""
