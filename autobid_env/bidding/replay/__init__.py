"""`AutoBid-Replay-v0`: any bidder on a log of past auctions."""
