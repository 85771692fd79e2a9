"""The state of a batch of replayed episodes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array

EPISODE_RANGE = make_record_dtype(
    start="i8",  # the first row in the log
    stop="i8",
    day_start_time="i8",
    ticks_by_time="?",  # ticks have equal durations if true, and equal row counts if false
    campaign="i8",
    category="i8",
    budget="f8",
    cpa="f8",
    expected_daily_impressions="f8",
    mean_revenue="f8",  # per conversion
    has_predicted_revenue="?",  # rows without a conversion have a worth too, so it is a prediction
    calibration_factor="f8",  # the true conversion rate divided by the predicted one
    shading_index="i8",  # the campaign's distribution in the ShadingTable
)
"""One seat's rows and campaign in one episode."""

REPLAY_PARAMS = make_record_dtype(
    runs_auctions="?",  # the log has every seat's bid, and not only a price
    is_first_price="?",
    has_mixed_pricing="?",  # each row's auction_type overrides is_first_price
    draws_lost_outcomes="?",  # the log has no conversions for the auctions that it lost
    use_revenue="?",  # values and scores count revenue, and not conversions
    min_budget="f8",
)

CURSOR = make_record_dtype(
    episode_range=EPISODE_RANGE,
    is_controlled="?",  # a policy holds this seat; other seats bid as logged
    tick_start="i8",  # the first row of the next tick
    tick_stop="i8",
    max_value="f8",  # in the next tick
    mean_price="f8",  # in the next tick
    conversions="f8",  # summed over the episode
    expected_conversions="f8",  # summed over the episode
    revenue="f8",  # summed over the episode
    drawn_wins="f8",  # wins whose outcome or cost depends on a drawn price
    bids="f8",  # on rows whose price the seat could afford
    unidentified_bids="f8",  # bids above the row's max_identified_bid
)
"""One seat's position in the log, and its totals."""


class ReplayState(NamedTuple):
    episodes: Array
    """Shape (num_envs,), dtype `EPISODE`."""
    done: Array
    """Shape (num_envs,)."""
    seats: Array
    """Shape (num_envs, seats), dtype `SEAT`."""
    rewards: Array
    """Shape (num_envs, seats)."""
    params: Array
    """Shape (1,), dtype `REPLAY_PARAMS`."""
    traffic_profile: Array
    """Shape (ticks,): each tick's expected fraction of an episode's impressions."""
    cursors: Array
    """Shape (num_envs, seats), dtype `CURSOR`."""
    tie_break_order: Array
    """Shape (num_envs, seats): the seat index of each bidder. Later bidders win ties."""


_EMPTY_COLUMN = np.frombuffer(b"", np.float32)  # read-only, like a mapped column


class LogColumns(NamedTuple):
    """A log's columns, each of shape (rows,), or empty if the log lacks it."""

    price: Array
    value: Array
    conversion: Array
    worth: Array
    bid: Array
    time: Array
    sigma: Array
    won: Array
    floor: Array
    weight: Array
    auction_type: Array
    """1 for first price, and 0 for second price."""
    max_identified_bid: Array
    """The log has no evidence on what a higher bid would win. It is inf if the price is known."""
    min_certain_bid: Array
    """A bid of at least this wins whatever price was drawn. It is 0 where the price is known."""

    @classmethod
    def select(cls, columns: Mapping[str, Array]) -> LogColumns:
        """Take the fields from `columns`, which has the last two only if prices were drawn."""
        return cls(*(columns.get(name, _EMPTY_COLUMN) for name in cls._fields))
