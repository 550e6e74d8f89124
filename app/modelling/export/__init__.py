"""A model outside the service: as a bundle, or as SQL or JavaScript."""
