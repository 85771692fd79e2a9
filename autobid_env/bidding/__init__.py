"""Budget and CPA bidding: in each tick, a campaign chooses a multiplier and bids it times value."""
