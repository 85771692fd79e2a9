"""AutoBid-Feed-v0: choose which slots of a feed show ads."""
