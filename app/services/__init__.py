"""The use cases, and their transactions."""
