"""Other systems' ways of asking for predictions."""
