"""Compare a custom policy for a feed's ad slots with CrossDQN. The users are synthetic."""

import numpy as np
import typer

import autobid_env
from autobid_env.base.registry import make_config
from autobid_env.feed.observations import PRICE
from autobid_env.feed.users import AD

FEED = "AutoBid-Feed-v0"
LAYOUT = make_config(FEED).layout


def follow_the_price(observations):
    """Show two ads if the next ad's price is high, none if it is low, and otherwise one."""
    price = LAYOUT.queues(observations)[:, AD, 0, PRICE]
    return np.select([price > 1.7, price > 0.85], [0b10001, 0b10000], 0b00000)


def main(episodes: int = 20_000):
    print(autobid_env.evaluate([follow_the_price, "fixed-slots", "crossdqn"], FEED, episodes))


if __name__ == "__main__":
    typer.run(main)
