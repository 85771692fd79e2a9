"""A market with a pre-ranking stage before each auction, and a frozen replay of its auctions."""
