"""The mathematics of fitting. It sees only arrays, a block of rows at a time."""
