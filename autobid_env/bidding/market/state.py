"""The state of a batch of synthetic markets."""

from typing import Literal, NamedTuple, get_args

from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array

type Forecast = Literal["exact", "noisy", "none"]
FORECASTS: tuple[str, ...] = get_args(Forecast.__value__)
EXACT_FORECAST, NOISY_FORECAST, NO_FORECAST = range(3)
SEAT_GOAL = -1
"""The `goal` of an episode whose player has its seat's entry in the setting `goal`."""

MARKET_PARAMS = make_record_dtype(
    impressions="i8",
    ticks="i8",
    days="i8",
    size_factor="f8",  # impressions per seat, relative to those for which the base budgets hold
    budget_scale="f8",
    budget_ratio="f8",
    cpa_scale="f8",
    density="f8",
    goal="i8",  # the player's, as an index into GOALS, or SEAT_GOAL
    rival_participation="f8",
    rival_bid_scale="f8",
    sample="f8",
    pricing_type="i8",  # an index into PRICINGS
    mean_conversion_rate="f8",  # the settings' mean_value * density
    bias="f8",
    prediction_bias_std="f8",
    prediction_noise_std="f8",
    forecast_type="i8",  # an index into FORECASTS
    shock_rate="f8",
    shock_std="f8",
    outside_bids="i8",
    outside_mean_bid="f8",
    independent_weight="f4",  # of a seat's own normal draw
    shared_weight="f4",  # of the normal draw that all seats share
    max_abs_normal="f8",  # an upper bound on the weighted sum of the two
    max_value_factor="f8",  # an upper bound on a lognormal rate divided by its mean
    max_noise_factor="f8",
    # Indices into `table_sigmas`.
    independent_table="u4",
    shared_table="u4",
    noise_table="u4",
    outside_table="u4",
    price_feedback="?",
    has_random_profile="?",
    has_lognormal_values="?",
    has_impression_effects="?",  # values are lognormal or correlated, or predictions are noisy
)
"""The parameters of one episode."""


class MarketState(NamedTuple):
    episodes: Array
    """Shape (num_envs,), dtype `EPISODE`."""
    done: Array
    """Shape (num_envs,)."""
    seats: Array
    """Shape (num_envs, seats), dtype `SEAT`."""
    rewards: Array
    """Shape (num_envs, seats)."""
    params: Array
    """Shape (num_envs,), dtype `MARKET_PARAMS`."""
    daily_profile: Array
    """Shape (ticks,): each tick's expected fraction of a day's impressions."""
    day_fractions: Array
    """Shape (days,): each day's expected fraction of an episode's impressions."""
    traffic_profiles: Array
    """Shape (num_envs, steps): each tick's expected fraction of its episode's impressions."""
    shock_factors: Array
    """Shape (num_envs, steps, SHOCK_COUNT): the levels of traffic, prices and values."""
    table_sigmas: Array
    """Shape (num_envs * 4,), float32. Each defines a table of lognormal factors that is not stored:
    `compute_factor` derives its entries from those of `normal_table`."""
    seat_factors: Array
    """The result of `make_seat_factors`. Reading the most used table is faster than deriving it."""
    normal_table: Array
    """The result of `get_normal_table`."""
    chunk_maxima: Array
    """The result of `get_chunk_maxima`."""
    impression_counts: Array
    """Shape (num_envs, steps)."""
    tie_break_order: Array
    """Shape (num_envs, seats): the seat index of each bidder. Later bidders win ties."""
    delay_schedule: Array
    """Shape (steps,), dtype `DELAY_SCHEDULE`, or empty if conversions are reported at once."""
    pending_reports: Array
    """Shape (num_envs, bidders, len(delay_schedule), 1): the conversions each tick will report."""
