"""Plays the checkpoints of `input_version` 1, whose network reads observations directly."""
