"""The default features, followed by the multipliers and by each extra constraint's features."""

from collections.abc import Sequence
from functools import cache

from autobid_env.base.features import Feature, clip_features
from autobid_env.bidding.multi_constraint.constraints import ALLOWED, CLICKS, USED, compute_side
from autobid_env.bidding.multi_constraint.kernels import compute_mean_click_rate
from autobid_env.bidding.observations import DEFAULT, write_default_observation
from autobid_env.utils.jit import jit_inline_ir, jit_kernel
from autobid_env.utils.numeric import clamped_log, safe_divide
from autobid_env.utils.types import Array, Record

CPA_MULTIPLIER_NAME = "last_cpa_multiplier"

VALUE_MULTIPLIER, CPA_MULTIPLIER, EXTRA_CONSTRAINTS_OFFSET = range(len(DEFAULT), len(DEFAULT) + 3)
MULTIPLIER, MARGIN, RATIO, LAST_RATIO, ALLOWANCE = range(FEATURES_PER_CONSTRAINT := 5)


@cache
def make_features(constraint_names: Sequence[str]) -> tuple[Feature, ...]:
    features = [
        *DEFAULT,
        Feature("last_value_multiplier", -10, 10, "log4(last multiplier of the value / CPA limit)"),
        Feature(CPA_MULTIPLIER_NAME, 0, 10, "Last multiplier of the CPA limit"),
    ]
    for name in constraint_names[1:]:
        allowance = "The amount that this tick's mean impression allows, over its worth"
        features += [
            Feature(f"last_{name}_multiplier", 0, 10, "Last multiplier of this limit"),
            Feature(f"{name}_margin", -10, 10, "(Allowed - used) / budget; below 0 it is violated"),
            Feature(f"{name}_ratio", 0, 20, "Used / allowed"),
            Feature(f"last_{name}_ratio", 0, 20, "Last tick's used / allowed"),
            Feature(f"{name}_allowance", 0, 20, allowance, exogenous=True),
        ]
    return tuple(features)


@jit_kernel
def write_observations(
    seats: Array, constraints: Array, seat_indices: Array, bias: float, bounds: Array, out: Array
) -> None:
    for i in range(seat_indices.size):
        _write_observation(seats[seat_indices[i]], constraints[seat_indices[i]], bias, out[i])
        clip_features(out[i], bounds)


@jit_inline_ir
def _write_observation(seat: Record, constraints: Record, bias: float, out: Array) -> None:
    stats, multipliers = seat.stats, constraints.applied_multipliers
    write_default_observation(stats, out)
    out[VALUE_MULTIPLIER] = clamped_log(multipliers[0] / stats.cpa, 4) if stats.tick else 0.0
    out[CPA_MULTIPLIER] = multipliers[1]
    for j in range(1, constraints.count):
        used = compute_side(constraints, j, USED, constraints.cumulative)
        allowed = compute_side(constraints, j, ALLOWED, constraints.cumulative)
        last_used = compute_side(constraints, j, USED, constraints.last_tick)
        last_allowed = compute_side(constraints, j, ALLOWED, constraints.last_tick)
        is_per_click = constraints.signals[j, ALLOWED] == CLICKS
        mean_signal = compute_mean_click_rate(seat, constraints, bias) if is_per_click else 1.0
        offset = EXTRA_CONSTRAINTS_OFFSET + FEATURES_PER_CONSTRAINT * (j - 1)
        out[offset + MULTIPLIER] = multipliers[1 + j]
        out[offset + MARGIN] = (allowed - used) / stats.budget
        out[offset + RATIO] = safe_divide(used, allowed)
        out[offset + LAST_RATIO] = safe_divide(last_used, last_allowed)
        out[offset + ALLOWANCE] = safe_divide(
            constraints.factors[j, ALLOWED] * mean_signal, stats.cpa * stats.forecast_mean_value
        )
