"""HTTP: routes, schemas, access and error rendering."""
