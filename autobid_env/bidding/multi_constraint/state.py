"""The arrays that several constraints add to a market's state."""

from typing import NamedTuple

from autobid_env.bidding.multi_constraint.constraints import SIGNAL_COUNT
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array

BIDDER_SIGNALS = make_record_dtype(
    weights=("f8", SIGNAL_COUNT),  # a bid is their dot product with an impression's signals
    sums=("f8", SIGNAL_COUNT),  # over this tick's exposed ads
    nonconverting_clicks="f8",
    click_scale="f4",  # half of the seat's clicks_per_conversion
    table_offset="u4",  # where this chunk's draws start in `click_noise_table`
)
"""One bidder's bid formula and totals during a tick."""

LOGGED_RATE, LOGGED_CLICK_RATE, LOGGED_PRICES = range(3)
"""The rows of an impression log. `LOGGED_PRICES` is the first of one row per slot."""
LOG_CURSOR = make_record_dtype(seat_index="i8", impression_count="i8")


class ConstraintState(NamedTuple):
    constraints: Array
    """Shape (num_envs, seats), dtype `SEAT_CONSTRAINTS`."""
    bidder_signals: Array
    """Shape (bidders,), dtype `BIDDER_SIGNALS`. Each thread has its own."""
    click_noise_table: Array
    """Lognormal factors on click rates."""


class ImpressionLog(NamedTuple):
    """The rates and prices of an episode, for one seat per environment. The oracle reads it."""

    values: Array
    """Shape (num_envs, LOGGED_PRICES + slots, impressions), or empty if nothing is logged."""
    cursors: Array
    """Shape (num_envs,), dtype `LOG_CURSOR`."""
