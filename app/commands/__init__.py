"""What the `leastwise` command does. Each is imported only when it is run, to start quickly."""
