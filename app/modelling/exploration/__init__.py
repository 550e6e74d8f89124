"""Questions asked of a table."""
