"""Type inference for columns, and conversion of cells to numbers, dates, booleans and levels."""
