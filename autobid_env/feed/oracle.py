"""An upper bound on the expected reward at the target ad share, given each user and queue."""

from functools import lru_cache

import numpy as np

from autobid_env.base.seeds import make_seed_list
from autobid_env.feed.config import FeedConfig
from autobid_env.feed.kernels import generate_all_items
from autobid_env.feed.patterns import make_patterns, make_slot_weights
from autobid_env.feed.simulator import FeedSimulator
from autobid_env.feed.state import SLOT, FeedState
from autobid_env.feed.users import compute_screen_probabilities
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array

TRANSITION = make_record_dtype(reward="f4", continue_probability="f4", ad_gap="i1", ad_count="i1")
"""The result of one pattern in one state. `ad_count` counts the ads of this screen."""
_TRANSITIONS_PER_BATCH = 10**7
_CALIBRATION_EPISODES = 512


def compute_upper_bound(config: FeedConfig, seeds: Array) -> Array:
    """Return each visit's maximum Lagrangian: reward - price * ads in excess of the target.

    At the target share the excess sums to zero, so the mean bounds every policy that meets it.
    """
    price, batch_size = compute_ad_price(config), _compute_batch_size(config)
    batches = (seeds[start : start + batch_size] for start in range(0, len(seeds), batch_size))
    return np.concatenate(
        [
            solve_visits(config, compute_transitions(config, batch), price)[0][:, 0]
            for batch in batches
        ]
    )


@lru_cache(maxsize=8)
def compute_ad_price(config: FeedConfig) -> float:
    """Return the Lagrange multiplier at which optimal play meets the target on validation seeds."""
    from scipy.optimize import bisect

    seeds = make_seed_list("validation", 0, min(_CALIBRATION_EPISODES, _compute_batch_size(config)))
    transitions = compute_transitions(config, seeds)
    min_weight = make_slot_weights(config.position_weights, config.slots).min()
    max_price = float(transitions["reward"].max()) * config.screens / min_weight + 1e-9

    def compute_excess(price: float) -> float:
        return float(solve_visits(config, transitions, price)[0][:, 1].sum())

    if compute_excess(max_price) >= 0 or compute_excess(-max_price) <= 0:
        return max_price if compute_excess(max_price) >= 0 else -max_price
    return float(bisect(compute_excess, -max_price, max_price, xtol=max_price * 1e-6))


def compute_transitions(config: FeedConfig, seeds: Array) -> Array:
    """Return `TRANSITION` records, indexed by (visit, screen, ad_count, ad_gap - 1, pattern)."""
    simulator = FeedSimulator(config, len(seeds), 1)
    simulator.reset(np.arange(len(seeds)), seeds, np.ones((len(seeds), 1), bool))
    generate_all_items(tuple(simulator.state))
    transitions = np.zeros((len(seeds), *_get_transition_shape(config)), TRANSITION)
    _fill_transitions(tuple(simulator.state), np.zeros(config.slots, SLOT), transitions)
    return transitions


def solve_visits(config: FeedConfig, transitions: Array, price: float) -> tuple[Array, Array]:
    """Return each visit's Lagrangian and excess ads, shape (visits, 2), and the best patterns.

    The patterns are indexed by (visit, screen, ad_count, ad_gap - 1).
    """
    slot_weights = make_slot_weights(config.position_weights, config.slots)
    excess_ads = (make_patterns(config.slots) - config.target_share) @ slot_weights
    max_ad_count = config.screens * config.slots
    values = np.zeros((config.screens + 1, max_ad_count + 1, config.crowding_reach, 2))
    outcomes, best_patterns = (
        np.empty((len(transitions), 2)),
        np.zeros(transitions.shape[:-1], np.uint8),
    )
    _run_backward_induction(
        transitions, excess_ads, price, config.slots, values, outcomes, best_patterns
    )
    return outcomes, best_patterns


def _get_transition_shape(config: FeedConfig) -> tuple[int, ...]:
    max_ad_count = config.slots * (config.screens - 1)
    return config.screens, max_ad_count + 1, config.crowding_reach, 2**config.slots


def _compute_batch_size(config: FeedConfig) -> int:
    return max(8, _TRANSITIONS_PER_BATCH // int(np.prod(_get_transition_shape(config))))


@jit_kernel
def _fill_transitions(state_arrays: tuple[Array, ...], slots: Array, transitions: Array) -> None:
    state = FeedState(*state_arrays)
    params = state.params[0]
    for env_index in range(len(transitions)):
        queues, aversion = state.queues[env_index], state.episodes[env_index].aversion
        for screen_index in range(params.screens):
            for ad_count in range(screen_index * slots.size + 1):
                for ad_gap in range(
                    1 if ad_count else params.crowding_reach, params.crowding_reach + 1
                ):
                    for pattern in range(transitions.shape[4]):
                        transition = transitions[
                            env_index, screen_index, ad_count, ad_gap - 1, pattern
                        ]
                        reward, order_probability, scroll_probability, next_gap = (
                            compute_screen_probabilities(
                                params,
                                queues,
                                aversion,
                                screen_index,
                                ad_count,
                                ad_gap,
                                pattern,
                                slots,
                            )
                        )
                        transition.reward, transition.ad_gap = reward, next_gap
                        transition.continue_probability = (
                            1 - order_probability
                        ) * scroll_probability
                        for k in range(slots.size):
                            transition.ad_count += slots[k].queue


@jit_kernel
def _run_backward_induction(
    transitions: Array,
    excess_ads: Array,
    price: float,
    slot_count: int,
    values: Array,
    out: Array,
    best_patterns: Array,
) -> None:
    """The last axis of `values` holds a state's Lagrangian-to-go and its expected excess ads."""
    screen_count, gap_count = transitions.shape[1], transitions.shape[3]
    for env_index in range(len(transitions)):
        for screen_index in range(screen_count - 1, -1, -1):
            for ad_count in range(screen_index * slot_count + 1):
                for gap_index in range(0 if ad_count else gap_count - 1, gap_count):
                    current_values = values[screen_index, ad_count, gap_index]
                    current_values[0] = -np.inf
                    for pattern in range(transitions.shape[4]):
                        transition = transitions[
                            env_index, screen_index, ad_count, gap_index, pattern
                        ]
                        next_values = values[
                            screen_index + 1, ad_count + transition.ad_count, transition.ad_gap - 1
                        ]
                        value = transition.reward - price * excess_ads[pattern]
                        value += transition.continue_probability * next_values[0]
                        if value > current_values[0]:
                            (
                                current_values[0],
                                best_patterns[env_index, screen_index, ad_count, gap_index],
                            ) = value, pattern
                            current_values[1] = (
                                excess_ads[pattern]
                                + transition.continue_probability * next_values[1]
                            )
        out[env_index, 0], out[env_index, 1] = (
            values[0, 0, gap_count - 1, 0],
            values[0, 0, gap_count - 1, 1],
        )
