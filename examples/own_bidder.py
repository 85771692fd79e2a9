"""Evaluate a custom bidding policy and `pacer` on the same days."""

import autobid_env


def keep_pace(observations):
    """Map a batch of observations to actions. Action a bids CPA limit * 4**a * value."""
    traffic_left, budget_left = observations[:, 1], observations[:, 3]
    return 0.1 + (budget_left - traffic_left).clip(-1, 0.1)


if __name__ == "__main__":
    print(autobid_env.evaluate([keep_pace, "pacer"], "AutoBid-v0", episodes=96))
