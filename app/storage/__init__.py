"""The database, the file store and the artifact format."""
