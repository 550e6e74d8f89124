"""One file per resource or protocol."""
