"""Compilation, random numbers and other utilities that know nothing of auctions."""
