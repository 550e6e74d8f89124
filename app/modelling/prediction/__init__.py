"""The one prediction path, and what is built on it."""
