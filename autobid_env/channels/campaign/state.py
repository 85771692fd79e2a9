"""The state of a batch of multi-channel campaigns."""

from typing import NamedTuple

from autobid_env.bidding.heuristics import HEURISTIC_STATE
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array

HISTORY_DAYS = 8
"""The days that a seat's history covers: today and the previous seven."""

# These index the statistics of one seat on one channel. The daily history has the first three.
COST = 0
VALUE = 1  # predicted conversions
REPORTED_CONVERSIONS = 2
CONVERSIONS = 3
EXPECTED_CONVERSIONS = 4  # the sum of the true conversion rates
WINS = 5
WEIGHTED_MARGINAL_COST = 6  # cost * the marginal cost of a true conversion
HISTORY_STAT_COUNT, STAT_COUNT = 3, 7

CHANNELS_PARAMS = make_record_dtype(
    impressions="i8",
    ticks="i8",
    days="i8",
    warmup_days="i8",
    sample="f8",
    variation="f8",
    bias_strength="f8",
    affinity="f8",  # 0 with a single seat
    gamma="f8",
    reward_type="i8",  # an index into REWARDS
)

CHANNEL = make_record_dtype(share="f8", rate="f8", price="f8", spread="f8", bias="f8", pricing="i8")
"""The fields of `ChannelConfig`, with `density` applied."""

SEAT = make_record_dtype(
    budget="f8",  # per day
    cpa="f8",
    goal="i8",  # an index into GOALS
    noise_std="f8",
    heuristic=HEURISTIC_STATE,
    spend_today="f8",
    cumulative_reward="f8",
)

SEAT_CHANNEL = make_record_dtype(
    budget="f8",  # per day
    bias="f8",
    multiplier="f8",  # submitted for the next tick
    applied_multiplier="f8",  # after noise and clipping, and 0 if the budget was exhausted
    last_tick=("f8", STAT_COUNT),
    scored_totals=("f8", STAT_COUNT),  # summed over the days after the warm-up
    history=("f8", (HISTORY_DAYS, HISTORY_STAT_COUNT)),  # by the age of the spend in days
)
"""The state of one seat on one channel."""


class ChannelsState(NamedTuple):
    episodes: Array
    """Shape (num_envs,), dtype `EPISODE`. Ticks are counted from the start of the campaign."""
    done: Array
    """Shape (num_envs,)."""
    seats: Array
    """Shape (num_envs, seats), dtype `SEAT`."""
    rewards: Array
    """Shape (num_envs, seats)."""
    params: Array
    """Shape (1,), dtype `CHANNELS_PARAMS`."""
    base_channels: Array
    """Shape (channels,), dtype `CHANNEL`: the values around which each episode's are sampled."""
    traffic_cdf: Array
    """Shape (channels, ticks + 1): the fraction of a day's impressions before each tick."""
    delay_schedules: Array
    """Shape (channels, steps), dtype `DELAY_SCHEDULE`."""
    lognormal_tables: Array
    """Shape (channels + 1, table size): factors on each channel's price, then on seats' rates."""
    channels: Array
    """Shape (num_envs, channels), dtype `CHANNEL`."""
    seat_channels: Array
    """Shape (num_envs, seats, channels), dtype `SEAT_CHANNEL`."""
    tick_values: Array
    """Shape (num_envs, seats, channels, steps): the predicted conversions won in each tick."""
    pending_reports: Array
    """Shape (num_envs, seats, channels, steps, HISTORY_DAYS + 1): see `schedule_reports`."""
