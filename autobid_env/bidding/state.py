"""The records and buffers that the kernels of every bidding environment use."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from autobid_env.bidding.heuristics import HEURISTIC_STATE
from autobid_env.bidding.observations import DEFAULT
from autobid_env.bidding.statistics import CAMPAIGN_STATS
from autobid_env.utils.records import allocate_packed, make_record_dtype
from autobid_env.utils.types import Array

type Reward = Literal["expected-score", "score", "conversions"]
REWARDS: tuple[str, ...] = get_args(Reward.__value__)
EXPECTED_SCORE, SCORE, CONVERSIONS = range(3)

NO_BID_BUFFER = -1
"""The `bid_buffer_offset` of a seat that bids a multiplier, and not per impression."""

EPISODE = make_record_dtype(key="u8", tick="i8")

VALUE_DISTRIBUTION = make_record_dtype(
    rate_mean="f4",  # of the true conversion rate in the next tick, before clipping at 0
    rate_std="f4",
    mean_value="f8",  # the exact mean of the predicted values in the next tick
    max_rate="f8",  # an upper bound on the true conversion rates in the next tick
    category="i4",
    is_first_in_category="?",
)

SEAT = make_record_dtype(
    stats=CAMPAIGN_STATS,
    heuristic=HEURISTIC_STATE,
    value_distribution=VALUE_DISTRIBUTION,
    multiplier="f8",  # for the next tick
    noise_std="f8",
    noise_factor="f8",  # the exploration factor on this tick's bids
    bid_buffer_offset="i8",  # the column of the seat's first bid in the impression bid buffer
    max_bid="f8",  # the highest of the seat's bids in that buffer
    reserve="f8",
    rank_weight="f8",
    expected_conversions="f8",  # the sum of the true conversion rates of its exposed ads
    pending_conversions="f8",  # conversions that are not yet reported in `stats`
    gamma="f8",
    reward_type="i8",  # an index into REWARDS
    cumulative_reward="f8",
    bias="f8",  # the mean predicted value divided by the mean true conversion rate
    last_value_ratio="f8",  # the predicted divided by the true conversions won in the last tick
    estimated_impressions="f8",  # the episode's impressions, extrapolated from the last tick
    estimated_mean_value="f8",  # the mean value of the last tick that had impressions
    bid_factor="f8",  # on this tick's bids: a price shock times the settings of rivals
    is_player="?",
    hides_lost_prices="?",
    is_absent="?",  # a rival that does not participate in this episode
    has_default_budget="?",
    has_default_cpa="?",
)

BID_PARAMS = make_record_dtype(
    rate_mean="f4",
    rate_std="f4",
    bid_scale="f4",  # weighted bid = bid_scale * (conversion rate, or bid in the bid buffer)
    has_prediction_noise="?",
    is_absent="?",
    bid_buffer_offset="i8",
    exposed_rate_sum="f8",  # with prediction noise: the sum of its exposed ads' conversion rates
    exposed_noisy_rate_sum="f8",  # the same, with each rate multiplied by its noise factor
)
"""What one bidder's bids are computed from during a tick."""


class Workspace(NamedTuple):
    """One thread's temporary arrays, besides its auction buffers."""

    bid_params: Array
    """Shape (seats,), dtype `BID_PARAMS`, by bidder index."""
    observation: Array
    """One default observation, for the heuristic that is running."""


def allocate_workspace(seat_count: int) -> Workspace:
    observation_spec = len(DEFAULT), np.dtype(np.float32)
    return Workspace(*allocate_packed((seat_count, BID_PARAMS), observation_spec))
