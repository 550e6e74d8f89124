"""`method: auto`: the search for a model, and its fit to every row."""
