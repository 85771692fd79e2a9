"""Measurements of time and memory, which docs/results/performance.md reports."""
