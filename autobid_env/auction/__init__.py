"""The compiled auction: ranking, pricing and settlement, with no notion of episodes or policies."""
