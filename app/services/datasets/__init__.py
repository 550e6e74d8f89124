"""Taking tables in, and finding them."""
