"""The arrays that the market's CUDA kernels take."""

from typing import NamedTuple

from autobid_env.utils.records import make_record_dtype

AUCTION_CONTEXT = make_record_dtype(
    sample_weight="f8",
    clearing_price_sum="f8",
    min_budget="f8",
    sampled_count="i8",
    tick="i8",
    reserve="f4",
)
"""One market's scalar fields of `AuctionBuffers.context`, and its position."""


class DeviceState[T](NamedTuple):
    """`MarketState`, with each market's auction buffers. Arrays of records are flat."""

    keys: T
    """Shape (num_envs,): the RNG key of each episode."""
    params: T
    contexts: T
    """Shape (num_envs,), dtype `AUCTION_CONTEXT`."""
    seats: T
    """Shape (num_envs * seats,)."""
    budget_states: T
    """Shape (num_envs * seats,), by bidder index, as is `bid_params`."""
    bid_params: T
    rewards: T
    tie_break_order: T
    daily_profile: T
    day_fractions: T
    traffic_profiles: T
    shock_factors: T
    impression_counts: T
    normal_table: T
    table_sigmas: T
    exposure_probabilities: T
    """Shape (slots,)."""
    delay_schedule: T
    pending_reports: T
