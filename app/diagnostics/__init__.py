"""Whether a fit can be trusted: one file per assumption, and the verdict over them."""
