"""Ratio constraints, and the score that penalizes their violation.

A constraint holds while `used <= allowed`. Each side is one of four signals times a factor that
converts it to money, so a constraint's multiplier has no unit.
"""

from typing import Any, Literal, NamedTuple

from autobid_env.bidding.seat import compute_cumulative_objective
from autobid_env.bidding.state import CONVERSIONS, SCORE
from autobid_env.utils.jit import jit_inline
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array, Record

# The signals of an exposed ad. VALUE is its predicted conversions.
COST, EXPOSURES, CLICKS, VALUE = range(SIGNAL_COUNT := 4)


class ConstraintSignals(NamedTuple):
    used: int
    allowed: int


type ConstraintName = Literal["cpa", "cpc", "cpm", "ctr"]
CONSTRAINTS: dict[ConstraintName, ConstraintSignals] = {
    "cpa": ConstraintSignals(COST, VALUE),
    "cpc": ConstraintSignals(COST, CLICKS),
    "cpm": ConstraintSignals(COST, EXPOSURES),
    "ctr": ConstraintSignals(EXPOSURES, CLICKS),
}
USED, ALLOWED = range(2)

SEAT_CONSTRAINTS = make_record_dtype(
    count="i8",  # the first constraint is always the CPA limit
    signals=("i8", (len(CONSTRAINTS), 2)),  # indexed by [constraint, USED or ALLOWED]
    factors=("f8", (len(CONSTRAINTS), 2)),  # indexed by [constraint, USED or ALLOWED]
    bounds=("f8", len(CONSTRAINTS)),  # in the units of the settings
    requested_multipliers=("f8", len(CONSTRAINTS)),  # for the next tick
    applied_multipliers=("f8", 1 + len(CONSTRAINTS)),  # of the last tick, the value's first
    clicks_per_conversion="f8",  # this episode's mean
    last_tick=("f8", SIGNAL_COUNT),  # with predicted clicks and conversions
    cumulative=("f8", SIGNAL_COUNT),  # with predicted clicks and conversions
    nonconverting_clicks="f8",  # realized clicks that did not convert
    cumulative_reward="f8",
)


def compute_factors(name: ConstraintName, bound: Any, click_worth: Any = 1) -> tuple[Any, Any]:
    """Return the factors on a constraint's `USED` and `ALLOWED` signals.

    The CTR floor involves no cost, so `click_worth` converts its sides to money.
    """
    if name == "ctr":
        return click_worth * bound, click_worth
    return 1, bound / (1000 if name == "cpm" else 1)


@jit_inline
def compute_side(constraints: Record, index: int, side: int, signal_totals: Array) -> float:
    """Return the `USED` or `ALLOWED` side of constraint `index` for `signal_totals`, in money."""
    return float(constraints.factors[index, side] * signal_totals[constraints.signals[index, side]])


@jit_inline
def compute_compliance(constraints: Record, clicks: float) -> float:
    """Return the product of min(1, allowed / used) over all constraints except the CPA limit."""
    product = 1.0
    for index in range(1, constraints.count):
        used = compute_side(constraints, index, USED, constraints.cumulative)
        allowed = compute_side(constraints, index, ALLOWED, constraints.cumulative)
        if constraints.signals[index, ALLOWED] == CLICKS:
            allowed = constraints.factors[index, ALLOWED] * clicks
        if used > allowed:
            product *= allowed / used
    return product


@jit_inline
def count_realized_clicks(seat: Record, constraints: Record) -> float:
    return compute_cumulative_objective(seat, CONVERSIONS) + constraints.nonconverting_clicks


@jit_inline
def compute_constrained_objective(seat: Record, constraints: Record, reward_type: int) -> float:
    """Return `compute_cumulative_objective`, penalized for each violated extra constraint."""
    objective = compute_cumulative_objective(seat, reward_type)
    if reward_type == CONVERSIONS:
        return objective
    if reward_type == SCORE:
        clicks = count_realized_clicks(seat, constraints)
    else:
        clicks = constraints.cumulative[CLICKS]
    return objective * compute_compliance(constraints, clicks) ** seat.gamma
