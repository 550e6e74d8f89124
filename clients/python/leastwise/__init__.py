"""A client for Leastwise, the linear-regression service."""

from leastwise.client import Client, Comparison
from leastwise.datasets import Dataset
from leastwise.errors import LeastwiseError, LeastwiseWarning
from leastwise.models import Model, Remedy, Report, Verdict

__all__ = [
    "Client",
    "Comparison",
    "Dataset",
    "LeastwiseError",
    "LeastwiseWarning",
    "Model",
    "Remedy",
    "Report",
    "Verdict",
]
