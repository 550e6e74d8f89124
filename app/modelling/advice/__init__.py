"""Remedies: searched for, tried out, and made into requests."""
