"""A campaign with a budget and several ratio constraints, and one multiplier for each."""
