"""Measurements of scores and correctness, which the manual reports."""
