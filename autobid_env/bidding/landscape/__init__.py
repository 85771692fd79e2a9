"""The distribution of the price to beat, fitted to censored auctions, and bid shading with it."""
