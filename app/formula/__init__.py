"""Parse R-style formulas into terms, and encode data frames as blocks of the design matrix."""
