"""A slow reference implementation of the feed, written from its manual, and test helpers."""

import itertools
import math

import numpy as np
from scipy.special import expit

from autobid_env.feed.kernels import generate_all_items

ENV_ID = "AutoBid-Feed-v0"


def make_reset_simulator(config, seeds):
    simulator = config.build(len(seeds), 1)
    simulator.reset(np.arange(len(seeds)), seeds, np.ones((len(seeds), 1), bool))
    return simulator


def get_hidden_state(config, seed):
    """Return a visit's record and both of its queues, with every item generated."""
    state = make_reset_simulator(config, [seed]).state
    generate_all_items(tuple(state))
    return state.episodes[0], state.queues[0]


def simulate_reference(config, user, queues, patterns):
    """Yield each screen's items, click probabilities, reward and probability of continuing."""
    queue_iterators, ad_gap, earlier_ad_count = [iter(queue) for queue in queues], math.inf, 0
    for pattern in patterns:
        ads = [int(bit) for bit in f"{pattern:0{config.slots}b}"]
        items, crowding = [next(queue_iterators[ad]) for ad in ads], []
        for ad in ads:
            crowding.append(0.5 ** (ad_gap - 1) if ad and ad_gap < 4 else 0)
            ad_gap = 1 if ad else ad_gap + 1
        v = [user.preference_weights @ item.attributes for item in items]
        b = np.array(
            [item.quality + 0.3 * affinity for item, affinity in zip(items, v, strict=True)]
        )
        z = b - 2.2 - 0.15 * np.arange(config.slots) - 0.8 * np.array(crowding)
        for k, n in itertools.permutations(range(config.slots), 2):
            if abs(k - n) == 1:
                z[k] += 0.8 * np.tanh(v[k] - v[n]) - 0.8 * (items[k].category == items[n].category)
        clicks, orders = np.exp(z) / (1 + np.exp(z).sum()), expit(-1.1 + 0.5 * b)
        prices, fees = np.array([[item.price, item.fee] for item in items], float).T
        reward = clicks @ (prices + fees * orders + 0.2 * (1 + orders))
        annoyance = 0.4 * sum(ads) + 0.4 * sum(crowding) + 0.15 * earlier_ad_count
        yield items, clicks, reward, (1 - clicks @ orders) * expit(2 - user.aversion * annoyance)
        earlier_ad_count += sum(ads)


def compute_lagrangian(config, user, queues, patterns, price=0.0):
    total, reach_probability = 0.0, 1.0
    for pattern, (*_, reward, continue_probability) in zip(
        patterns, simulate_reference(config, user, queues, patterns), strict=True
    ):
        excess = (config.patterns[pattern] - config.target_share) @ config.slot_weights
        total, reach_probability = (
            total + reach_probability * (reward - price * excess),
            reach_probability * continue_probability,
        )
    return total
