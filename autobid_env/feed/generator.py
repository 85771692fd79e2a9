"""Sample a visit's user, bids and items from its random key."""

import math

import numpy as np

from autobid_env.feed.state import ATTRIBUTE_COUNT, FeedState
from autobid_env.feed.users import AD, ORGANIC, compute_sigmoid, count_shown_items
from autobid_env.utils.jit import jit_inline
from autobid_env.utils.rng import (
    Key,
    sample_bits32,
    sample_normal,
    sample_table_offset,
    sample_uniform,
    split_key,
)
from autobid_env.utils.types import Array

# These streams are indexed by adding the queue, so each takes two numbers.
QUALITY_STREAM, ITEM_STREAM, CATEGORY_STREAM = 0, 2, 4
BID_STREAM, PREFERENCE_STREAM, AVERSION_STREAM, PROFILE_STREAM, RESPONSE_STREAM = range(6, 11)

_NORMALS_PER_ITEM = ATTRIBUTE_COUNT + 1  # The last is for the fee.


def count_normals_per_stream(item_count: int, history_length: int) -> int:
    """Return the maximum number of consecutive entries that a stream reads from `normal_table`."""
    return max(_NORMALS_PER_ITEM * (item_count + 1), ATTRIBUTE_COUNT * (history_length + 1))


@jit_inline
def sample_user(state: FeedState, env_index: int) -> None:
    """Sample the hidden preference weights and aversion, and the observed user features."""
    params, visit = state.params[0], state.episodes[env_index]
    key, weights = visit.key, visit.preference_weights
    weight_sum = 0.0
    for j in range(ATTRIBUTE_COUNT):  # Normalized gamma samples are Dirichlet distributed.
        weights[j] = _sample_gamma(
            split_key(split_key(key, PREFERENCE_STREAM), j), params.concentration
        )
        weight_sum += weights[j]
    index, draw = 0, sample_uniform(key, AVERSION_STREAM)
    while index < len(state.aversion_table) - 1 and draw >= state.aversion_table[index, 1]:
        index += 1
    visit.aversion = state.aversion_table[index, 0]

    # A standard normal x, reweighted by exp(history_pull * w.x), has mean history_pull * w.
    features, offset = state.user_features[env_index], sample_table_offset(key, PROFILE_STREAM)
    for j in range(ATTRIBUTE_COUNT):
        weights[j] /= weight_sum
        features[j] = weights[j] + params.profile_noise * state.normal_table[offset + j]
        for i in range(ATTRIBUTE_COUNT + j, features.size, ATTRIBUTE_COUNT):
            features[i] = params.history_pull * weights[j] + state.normal_table[offset + i]


@jit_inline
def sample_bids(state: FeedState, key: Key, bidders: Array, first_auction: int) -> None:
    """Write each candidate's ranking score as its bid in auction `first_auction` + queue.

    There is one more candidate than a visit can show, so that the last ad has a price.
    """
    params, offset = state.params[0], sample_table_offset(key, BID_STREAM)
    user_term = params.user_bid_spread * state.normal_table[offset]
    for candidate in range(state.queues.shape[2] + 1):
        log_factor = user_term + params.ad_bid_spread * state.normal_table[offset + 1 + candidate]
        bids = bidders[candidate].bid
        bids[first_auction + ORGANIC] = math.exp(_sample_quality(state, key, ORGANIC, candidate))
        ad_quality = _sample_quality(state, key, AD, candidate)
        bids[first_auction + AD] = params.median_bid * math.exp(ad_quality + log_factor)


@jit_inline
def generate_items(state: FeedState, env_index: int, lookahead: int) -> None:
    """Fill in each queue up to `lookahead` items past those shown.

    Items are generated on demand because most visits end before their last screen.
    """
    params, visit, normals = state.params[0], state.episodes[env_index], state.normal_table
    for queue in range(2):
        end = min(count_shown_items(params, visit, queue) + lookahead, state.queues.shape[2])
        for item_index in range(visit.generated_count[queue], end):
            item = state.queues[env_index, queue, item_index]
            candidate = item.candidate_index
            offset = (
                sample_table_offset(visit.key, ITEM_STREAM + queue) + _NORMALS_PER_ITEM * candidate
            )
            item.quality = _sample_quality(state, visit.key, queue, candidate)
            log_fee_factor = params.fee_spread * normals[offset + ATTRIBUTE_COUNT]
            item.fee = params.median_fee * math.exp(log_fee_factor)
            draw = sample_bits32(split_key(visit.key, CATEGORY_STREAM + queue), candidate)
            item.category = (np.int64(draw) * params.categories) >> 32
            if queue == AD:  # The auction priced the score exp(q) * bid, not the bid.
                item.price *= math.exp(-np.float64(item.quality))
            affinity = 0.0
            for j in range(ATTRIBUTE_COUNT):
                item.attributes[j] = normals[offset + j]
                affinity += visit.preference_weights[j] * normals[offset + j]
            item.utility = item.quality + params.appeal_weight * affinity
            item.exp_affinity = math.exp(2 * affinity)
            order_logit = params.order_logit + params.order_weight * item.utility
            item.order_probability = compute_sigmoid(order_logit)
        visit.generated_count[queue] = max(visit.generated_count[queue], end)


@jit_inline
def _sample_quality(state: FeedState, key: Key, queue: int, candidate: int) -> float:
    params = state.params[0]
    draw = state.normal_table[sample_table_offset(key, QUALITY_STREAM + queue) + candidate]
    return params.quality_spread * draw - params.ad_handicap * queue


@jit_inline
def _sample_gamma(key: Key, shape: float) -> float:
    """Sample Gamma(shape + 1) as in Marsaglia and Tsang (2000), and scale it to Gamma(shape)."""
    d, counter = shape + 2 / 3, 0
    while True:
        counter += 2
        x = sample_normal(split_key(key, counter))
        cube_root = 1 + x / math.sqrt(9 * d)
        v = cube_root * cube_root * cube_root
        if v > 0:
            log_threshold = x * x / 2 + d * (1 - v + math.log(v))
            if math.log(1 - sample_uniform(key, counter + 1)) < log_threshold:
                return d * v * (1 - sample_uniform(key, 0)) ** (1 / shape)
