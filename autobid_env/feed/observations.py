"""The observation before a screen. It excludes the user's preference weights and aversion."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from autobid_env.base.features import Feature
from autobid_env.feed.config import FeedConfig
from autobid_env.feed.state import ATTRIBUTE_COUNT, FeedState
from autobid_env.feed.users import count_shown_items
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.types import Array

SCREEN, ADS_SHOWN, GAP = range(CONTEXT_SIZE := 3)
"""The indices of the context features in an observation."""
QUALITY, FEE, PRICE, CATEGORY = range(ATTRIBUTE_COUNT, ATTRIBUTE_COUNT + 4)
"""The indices within one item's features. A one-hot vector starts at CATEGORY."""
_FEATURE_BOUND = 20


class ObservationLayout(NamedTuple):
    """An observation holds the context, profile, history, next organic items and next ads."""

    slots: int
    history: int
    categories: int

    @classmethod
    def from_config(cls, config: FeedConfig) -> Self:
        return cls(config.slots, config.history, config.categories)

    @classmethod
    def from_feature_names(cls, names: Sequence[str]) -> Self:
        def count_matches(regex: str) -> int:
            return sum(bool(re.fullmatch(regex, name)) for name in names)

        return cls(
            slots=count_matches(r"ad_\d+_fee"),
            history=count_matches(r"history_\d+_attribute_1"),
            categories=count_matches(r"ad_1_category_\d+"),
        )

    @property
    def item_size(self) -> int:
        return CATEGORY + self.categories

    @property
    def items_offset(self) -> int:
        return CONTEXT_SIZE + ATTRIBUTE_COUNT * (1 + self.history)

    def get_user_features(self, observations: Any) -> Any:
        """Return the profile and past items, shape (batch, 1 + history, ATTRIBUTE_COUNT)."""
        features = observations[:, CONTEXT_SIZE : self.items_offset]
        return features.reshape(-1, 1 + self.history, ATTRIBUTE_COUNT)

    def queues(self, observations: Any) -> Any:
        """Return the next items of an array or tensor, shape (batch, 2, slots, item_size)."""
        return observations[:, self.items_offset :].reshape(-1, 2, self.slots, self.item_size)


@cache
def make_features(layout: ObservationLayout) -> tuple[Feature, ...]:
    """Return the name, bounds and description of each entry of an observation."""

    def make_attribute_features(prefix: str, description: str, exogenous: bool) -> list[Feature]:
        names = (f"{prefix}_attribute_{j + 1}" for j in range(ATTRIBUTE_COUNT))
        return [
            Feature(name, -_FEATURE_BOUND, _FEATURE_BOUND, description, exogenous) for name in names
        ]

    features = [
        Feature("screens_shown", 0, 1, "Screens shown, divided by screens"),
        Feature("ads_shown", 0, 1, "Ads shown, divided by screens * slots"),
        Feature("gap", 0, 1, "Slots from the last ad to the next slot, divided by crowding_reach"),
        *make_attribute_features("profile", "The user's preference weight, with noise", True),
    ]
    for index in range(layout.history):
        features += make_attribute_features(f"history_{index + 1}", "A past item's attribute", True)
    for item in (f"{queue}_{k + 1}" for queue in ("organic", "ad") for k in range(layout.slots)):
        features += make_attribute_features(item, "The item's attribute", False)
        features += [
            Feature(f"{item}_quality", -_FEATURE_BOUND, _FEATURE_BOUND, "The item's quality q"),
            Feature(f"{item}_fee", 0, _FEATURE_BOUND, "Fee per order, divided by median_fee"),
            Feature(f"{item}_price", 0, _FEATURE_BOUND, "Price per click, divided by median_bid"),
        ]
        features += [
            Feature(f"{item}_category_{category + 1}", 0, 1, "1 if the item is in this category")
            for category in range(layout.categories)
        ]
    return tuple(features)


@jit_kernel
def write_observations(state_arrays: tuple[Array, ...], env_indices: Array, out: Array) -> None:
    """Fill `out`, shape (env_indices, features).

    Past the end of a queue, which only a finished visit reaches, the last item repeats.
    Indices are unsigned so that Numba omits its check for negative ones.
    """
    state = FeedState(*state_arrays)
    params, item_count, user_features = state.params[0], state.queues.shape[2], state.user_features
    fee_scale, price_scale = 1 / params.median_fee, 1 / params.median_bid
    for i in range(env_indices.size):
        env_index = np.uint64(env_indices[i])
        visit, observation = state.episodes[env_index], out[i]
        for j in range(observation.size):
            observation[j] = 0
        observation[SCREEN] = visit.screen_index / params.screens
        observation[ADS_SHOWN] = visit.ad_count / item_count
        observation[GAP] = visit.ad_gap / params.crowding_reach
        for j in range(user_features.shape[1]):
            observation[np.uint64(CONTEXT_SIZE + j)] = user_features[env_index, j]
        offset = CONTEXT_SIZE + user_features.shape[1]
        for queue in range(2):
            start = count_shown_items(params, visit, queue)
            for k in range(params.slots):
                item = state.queues[env_index, queue, np.uint64(min(start + k, item_count - 1))]
                for j in range(ATTRIBUTE_COUNT):
                    observation[np.uint64(offset + j)] = item.attributes[j]
                fee, price = item.fee * fee_scale, item.price * price_scale
                observation[np.uint64(offset + QUALITY)] = item.quality
                observation[np.uint64(offset + FEE)] = min(fee, _FEATURE_BOUND)
                observation[np.uint64(offset + PRICE)] = min(price, _FEATURE_BOUND)
                observation[np.uint64(offset + CATEGORY + item.category)] = 1
                offset += CATEGORY + params.categories
