"""Bidders for live campaigns: `BatchController`, and `Controller` as a batch of one."""
