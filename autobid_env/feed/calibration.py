"""Calibrate a policy to the target ad share on validation seeds."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.rollout import run_episodes
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.seeds import make_seed_list
from autobid_env.feed.config import FeedConfig

DEFAULT_EPISODES = 10_000


class RolloutSummary(NamedTuple):
    """The means per visit of a rollout."""

    expected_reward: float
    weighted_ads_shown: float
    weighted_slots_shown: float

    @property
    def ad_share(self) -> float:
        return self.weighted_ads_shown / self.weighted_slots_shown


def require_feed_config(config: Problem, policy: Policy) -> FeedConfig:
    """Return `config` if it is a feed's, and otherwise raise an error that names `policy`."""
    if not isinstance(config, FeedConfig):
        raise ValueError(
            f"{policy.name} allocates the slots of a feed, so it needs AutoBid-Feed-v0, "
            f"not a {type(config).__name__}"
        )
    return config


def evaluate_policy(
    config: FeedConfig, policy: Policy, episodes: int = DEFAULT_EPISODES
) -> RolloutSummary:
    """Run `policy` for `episodes` visits. `config` must come from `require_feed_config`."""
    # Seed list 1 keeps these visits apart from the default ones of --validation.
    seeds = make_seed_list("validation", 1, episodes)
    totals = run_episodes(
        cast(Problem, config), SeatAssignment([policy], np.zeros((episodes, 1, 1), int)), seeds
    )
    return RolloutSummary(**{name: float(totals[name].mean()) for name in RolloutSummary._fields})


def calibrate_ad_share(
    config: FeedConfig, policy_factory: Callable[[float], Policy], episodes: int = DEFAULT_EPISODES
) -> float:
    """Return the x in [-1, 1] for which the ad share of `policy_factory(x)` is nearest the target.

    The ad share must decrease as x increases.
    """
    from scipy.optimize import brentq

    def compute_share_error(x: float) -> float:
        error = evaluate_policy(config, policy_factory(x), episodes).ad_share - config.target_share
        return error if abs(error) > 5e-4 else 0.0  # An exact zero stops the root search early.

    if compute_share_error(-1) <= 0:
        return -1.0
    if compute_share_error(1) >= 0:
        return 1.0
    return float(brentq(compute_share_error, -1, 1, xtol=1e-4))
