"""Gathering the data that the plots and the report show."""
