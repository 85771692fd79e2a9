"""The feed's baseline policies. Each calibrates itself to the environment's target ad share."""

from functools import lru_cache, partial
from itertools import product
from typing import Annotated

import numpy as np
from pydantic import Field

from autobid_env.base.policy import FunctionPolicy, Policy, StatelessPolicy
from autobid_env.base.problem import Problem
from autobid_env.base.registry import PolicyConfig
from autobid_env.base.types import Columns
from autobid_env.feed.calibration import calibrate_ad_share, evaluate_policy, require_feed_config
from autobid_env.feed.config import SHARE_TOLERANCE, FeedConfig
from autobid_env.feed.observations import GAP, PRICE, QUALITY, SCREEN, ObservationLayout
from autobid_env.feed.users import AD, ORGANIC
from autobid_env.utils.rng import split_keys
from autobid_env.utils.types import Array


class FixedSlotsConfig(PolicyConfig):
    """Feed: shows ads in the same slots of every screen, the best that meet the target share."""

    def build(self) -> Policy:
        return FixedSlotsPolicy()


class FixedSlotsPolicy(Policy):
    """Each visit samples its pattern from the optimal mixture, which has at most two patterns."""

    def meet(self, config: Problem) -> None:
        self._pattern_cdf = np.cumsum(_solve_pattern_mixture(require_feed_config(config, self)))[
            :-1
        ]

    def start(self, size: int) -> None:
        self._patterns = np.zeros(size, int)

    def reset(self, env_indices: Array, campaigns: Columns, seeds: Array) -> None:
        self._patterns[env_indices] = np.searchsorted(self._pattern_cdf, seeds / 2**64, "right")

    def act(self, observations: Array, env_indices: Array, feedback: Columns) -> Array:
        return self._patterns[env_indices]


@lru_cache(maxsize=16)
def _solve_pattern_mixture(config: FeedConfig) -> Array:
    """Return the pattern probabilities that maximize reward at the target ad share."""
    from scipy.optimize import linprog

    constant_policies = (
        FunctionPolicy(lambda observations, pattern=pattern: np.full(len(observations), pattern))  # type: ignore[misc]
        for pattern in range(2**config.slots)
    )
    rewards, ad_counts, slot_counts = np.array(
        [evaluate_policy(config, policy) for policy in constant_policies]
    ).T
    constraints = [np.ones_like(ad_counts), ad_counts - config.target_share * slot_counts]
    return np.asarray(linprog(-rewards, A_eq=constraints, b_eq=[1, 0]).x)


class RankScoreConfig(PolicyConfig):
    """Feed: shows an ad where its revenue and engagement score beats the organic item's (GEA)."""

    def build(self) -> Policy:
        return RankScorePolicy()


class RankScorePolicy(StatelessPolicy):
    """LinkedIn's rank-score heuristic, with hyperparameters tuned on validation seeds."""

    def meet(self, config: Problem) -> None:
        self._compute_patterns = _tune_rank_score(require_feed_config(config, self))

    def act(self, observations: Array, env_indices: Array, feedback: Columns) -> Array:
        return self._compute_patterns(observations)


def compute_rank_score_patterns(
    config: FeedConfig,
    top_slot: int,
    min_gap: int,
    decay: float,
    engagement_weight: float,
    observations: Array,
) -> Array:
    """Return one pattern per observation, choosing the higher score for each slot in turn.

    An ad's score is multiplied by 1 - `decay` ** gap. No ad is shown in the first `top_slot` slots
    of a visit, or fewer than `min_gap` slots after the previous ad.
    """
    queues = ObservationLayout.from_config(config).queues(observations)
    env_indices = np.arange(len(observations))
    engagement = np.exp(queues[..., QUALITY])
    scores = engagement * (queues[..., PRICE] + engagement_weight)
    ad_gap = np.rint(observations[:, GAP] * config.crowding_reach)
    is_first_screen = observations[:, SCREEN] == 0
    patterns, ad_counts = np.zeros((2, len(observations)), int)
    for slot_index in range(config.slots):
        ad_scores = scores[env_indices, AD, ad_counts] * (1 - decay**ad_gap)
        shows_ad = ad_scores > scores[env_indices, ORGANIC, slot_index - ad_counts]
        shows_ad &= (ad_gap >= min_gap) & ~(is_first_screen & (slot_index < top_slot))
        patterns = 2 * patterns + shows_ad
        ad_counts = ad_counts + shows_ad
        ad_gap = np.where(shows_ad, 1, ad_gap + 1)
    return patterns


@lru_cache(maxsize=16)
def _tune_rank_score(config: FeedConfig) -> partial[Array]:
    """Grid-search (top_slot, min_gap, decay), calibrating `engagement_weight` for each point."""

    def calibrate_policy(hyperparameters: tuple[int, int, float], episodes: int) -> partial[Array]:
        def make_heuristic(x: float) -> partial[Array]:
            return partial(compute_rank_score_patterns, config, *hyperparameters, 1000**x)

        return make_heuristic(
            calibrate_ad_share(config, lambda x: FunctionPolicy(make_heuristic(x)), episodes)
        )

    def compute_objective(hyperparameters: tuple[int, int, float]) -> tuple[float, float]:
        summary = evaluate_policy(
            config, FunctionPolicy(calibrate_policy(hyperparameters, 2000)), 2000
        )
        return -max(
            abs(summary.ad_share - config.target_share), SHARE_TOLERANCE / 5
        ), summary.expected_reward

    min_gaps = sorted({1, min(2, config.crowding_reach), config.crowding_reach})
    return calibrate_policy(
        max(product((0, 1), min_gaps, (0.0, 0.3, 0.6, 0.85)), key=compute_objective), 10_000
    )


class RandomSlotsConfig(PolicyConfig):
    """Feed: shows an ad in each slot independently at random, to collect exploratory data."""

    share: Annotated[float, Field(ge=0, le=1)] | None = None
    """The probability that a slot shows an ad. None uses the environment's `target_share`."""

    def build(self) -> Policy:
        return RandomSlotsPolicy(self.share)


class RandomSlotsPolicy(Policy):
    """Each visit has its own random key, so its actions do not depend on the batch."""

    def __init__(self, share: float | None) -> None:
        self._requested_share = share

    def meet(self, config: Problem) -> None:
        feed_config = require_feed_config(config, self)
        self._slot_indices = np.arange(feed_config.slots)
        self._share = (
            feed_config.target_share if self._requested_share is None else self._requested_share
        )

    def start(self, size: int) -> None:
        self._keys = np.zeros(size, np.uint64)

    def reset(self, env_indices: Array, campaigns: Columns, seeds: Array) -> None:
        self._keys[env_indices] = seeds

    def act(self, observations: Array, env_indices: Array, feedback: Columns) -> Array:
        draws = split_keys(self._keys[env_indices, None], self._slot_indices)
        self._keys[env_indices] = split_keys(self._keys[env_indices], len(self._slot_indices))
        return (draws / 2**64 < self._share) @ 2**self._slot_indices


POLICIES: dict[str, type[PolicyConfig]] = {
    "fixed-slots": FixedSlotsConfig,
    "rank-score": RankScoreConfig,
    "random-slots": RandomSlotsConfig,
}
