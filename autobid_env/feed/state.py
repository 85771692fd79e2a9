"""The records and arrays that hold a batch of visits. One visit is one episode."""

from typing import NamedTuple

import numpy as np

from autobid_env.feed.config import FeedConfig
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array

ATTRIBUTE_COUNT = 3

PARAMS = make_record_dtype(
    **{
        name: "i8" if field.annotation is int else "f8"
        for name, field in FeedConfig.model_fields.items()
        if field.annotation in (int, float)
    }
)
"""The scalar settings, in a form that kernels can read."""

ITEM = make_record_dtype(
    attributes=("f4", ATTRIBUTE_COUNT),
    category="i4",
    quality="f4",
    fee="f4",
    price="f4",  # Per click, and 0 for an organic item.
    candidate_index="i4",  # The index before ranking, which keys the item's random draws.
    utility="f8",  # Hidden: b = q + appeal_weight * w.x.
    exp_affinity="f8",  # Hidden: exp(2 w.x), which turns the tanh of a difference into a division.
    order_probability="f8",  # Hidden: conditional on a click.
)

SLOT = make_record_dtype(queue="i8", item_index="i8", click_probability="f8")
"""The item that one slot of a screen shows."""

STAT_NAMES = (
    "reward", "expected_reward", "ad_revenue", "fees", "experience", "clicks", "orders",
    "ads_shown", "slots_shown", "weighted_ads_shown", "weighted_slots_shown",
)  # fmt: skip
"""The entries of a visit's `step_stats` and `episode_stats`."""

VISIT = make_record_dtype(
    key="u8",
    preference_weights=("f8", ATTRIBUTE_COUNT),  # Hidden: w.
    aversion="f8",  # Hidden: s.
    screen_index="i8",  # The next screen, so also the number of screens shown.
    ad_count="i8",  # The number of ads shown.
    ad_gap="i8",  # Slots from the last ad to the next slot, capped at crowding_reach.
    generated_count=("i8", 2),  # The number of items of each queue that are filled in.
    last_pattern="i8",
    clicked_slot="i8",  # On the last screen, or -1 for no click.
    step_stats=("f8", len(STAT_NAMES)),
    episode_stats=("f8", len(STAT_NAMES)),
)


class FeedState(NamedTuple):
    """Kernels receive this as a plain tuple, which Numba unboxes faster, and rebuild it."""

    params: Array
    """`PARAMS` records, shape (1,)."""
    aversion_table: Array
    """Each aversion and its cumulative probability, shape (aversions, 2)."""
    slot_weights: Array
    """The weights in the ad share, shape (slots,)."""
    normal_table: Array
    """Standard normal samples, which each stream reads from a random offset."""
    episodes: Array
    """`VISIT` records, shape (num_envs,)."""
    queues: Array
    """`ITEM` records in rank order, shape (num_envs, 2, items). Axis 1 is organic, then ad."""
    user_features: Array
    """The profile and then the past items, shape (num_envs, (1 + history) * ATTRIBUTE_COUNT)."""
    done: Array
    """Whether each visit is over, shape (num_envs,)."""
    rewards: Array
    """The rewards of the last step, shape (num_envs,)."""
    excess_ads: Array
    """Each visit's weighted ads shown, minus the target share of its slots, shape (num_envs,)."""


def make_params(config: FeedConfig) -> Array:
    """Return the `PARAMS` record of `config`, shape (1,)."""
    params = np.zeros(1, PARAMS)
    for name in PARAMS.names or ():
        params[name] = getattr(config, name)
    return params
