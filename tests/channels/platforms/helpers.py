"""The settings and helpers that the tests of AutoBid-Platforms-v0 share."""

import numpy as np
from scipy import optimize

from tests.helpers.episodes import run_episode

ENV_ID = "AutoBid-Platforms-v0"
FIXED_MARKET = {"variation": 0, "volatility": 0}


def run_constant_action(env, *action, seed=0):
    """Return the last info of an episode in which every step takes `action`."""
    return run_episode(env, seed, lambda _: np.array(action, float))[2]


def solve_linear_program(offers, budget, cpa):
    """Return the most conversions that (conversions, cost) `offers` give within both limits."""
    conversions, costs = np.transpose(offers)
    constraints = [costs, costs - cpa * conversions]
    return -optimize.linprog(-conversions, constraints, [budget, 0], bounds=(0, 1)).fun
