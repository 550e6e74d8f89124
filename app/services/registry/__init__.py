"""Finding models by id, name, version or alias."""
