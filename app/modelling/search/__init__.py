"""Trying models out on a sample. Remedies and automatic models share this."""
