"""The training loop that all methods share, with validation and resumption."""
