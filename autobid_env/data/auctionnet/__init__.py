"""Importers for AuctionNet's raw logs and trajectory tables."""
