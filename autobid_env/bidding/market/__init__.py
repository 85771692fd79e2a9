"""The synthetic market of `AutoBid-v0`, `AutoBid-Dense-v0` and `AutoBid-Randomized-v0`."""
