"""`autobid benchmark`: the standard leaderboard. Torch is imported only to train an agent."""
