"""The state of a batch of campaigns on platforms. Each has one seat, the advertiser."""

from typing import NamedTuple

from autobid_env.bidding.heuristics import HEURISTIC_STATE
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array

# These index the statistics of one campaign on one platform. A supply curve has the first two.
COST = 0
CONVERSIONS = 1
EXPECTED_CONVERSIONS = 2
WEIGHTED_MARGINAL_COST = 3  # cost * the marginal cost of a conversion
STAT_COUNT = 4

NO_CONTROL = -1
"""The offset of budgets or of ROI targets in an action that does not set them."""

PLATFORMS_PARAMS = make_record_dtype(
    days="i8",
    budget="f8",  # per average day
    cpa="f8",
    gamma="f8",
    variation="f8",
    volatility="f8",
    max_budget="f8",
    budget_exponent="f8",
    budgets_offset="i8",  # the index of the first platform's budget in an action
    targets_offset="i8",  # the index of the first platform's ROI target in an action
)

EPISODE = make_record_dtype(
    key="u8", day="i8", spend="f8", cumulative_reward="f8", heuristic=HEURISTIC_STATE
)

PLATFORM_STATE = make_record_dtype(
    volume_factor="f8",  # the episode's factor on the platform's costs and conversions
    price_factor="f8",  # the episode's factor on the platform's costs
    daily_price_factor="f8",  # `price_factor` times the current day's noise
    last_day=("f8", STAT_COUNT),
    totals=("f8", STAT_COUNT),
)
"""The state of one campaign on one platform."""


class PlatformsState(NamedTuple):
    episodes: Array
    """Shape (num_envs,), dtype `EPISODE`."""
    done: Array
    """Shape (num_envs,)."""
    rewards: Array
    """Shape (num_envs,)."""
    params: Array
    """Shape (1,), dtype `PLATFORMS_PARAMS`."""
    supply_curves: Array
    """The result of `make_supply_curves`."""
    normal_table: Array
    """The result of `get_normal_table`."""
    platforms: Array
    """Shape (num_envs, platforms), dtype `PLATFORM_STATE`."""
    actions: Array
    """Shape (num_envs, action size)."""
