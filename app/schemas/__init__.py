"""Every request and reply, defined once."""
