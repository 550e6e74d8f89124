"""Fitting, checking and questioning models. It knows no database or store."""

from app.modelling.in_memory import fit

__all__ = ["fit"]
