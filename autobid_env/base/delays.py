"""Delayed conversions: when each is reported, and what fraction is reported by a given time."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from autobid_env.base.settings import Settings, make_unknown_name_error
from autobid_env.utils.jit import jit_function, jit_inline
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.rng import Key, sample_uniform
from autobid_env.utils.types import Array

Hours = Annotated[float, Field(ge=0, le=1e6)]

DELAY_SCHEDULE = make_record_dtype(
    delay_cdf="f8",  # entry k: P(a conversion is ready within k ticks of its own tick's end)
    reported_tick_count="i8",  # entry k: the ticks that reports cover at the end of tick k
    report_tick="i8",  # entry k: the tick that reports conversions that are ready in tick k
)


class Delay(Settings):
    """The distribution of the time from an impression to the report of its conversion."""

    means: tuple[Hours, ...] = Field((0.0,), min_length=1)
    """The mean delay in hours of each component of an exponential mixture."""
    weights: tuple[Annotated[float, Field(gt=0)], ...] = (1.0,)
    """The fraction of conversions in each component."""
    least: Hours = 0.0
    """The minimum delay in hours, which is added to every draw."""
    batch: Hours = 0.0
    """Hours between reports, counted from the first midnight. With 0, every tick reports."""

    @model_validator(mode="after")
    def _validate_mixture(self) -> Self:
        if len(self.means) != len(self.weights) or abs(sum(self.weights) - 1) > 1e-6:
            raise ValueError(
                "a delay needs one weight for each mean, and they must sum to 1, "
                f"but means={self.means} and weights={self.weights}"
            )
        return self

    def make_schedule(self, ticks_per_day: int, tick_count: int) -> Array:
        """Return `tick_count` `DELAY_SCHEDULE` records. Impressions count as shown in mid-tick."""
        hours_per_tick, tick_ends = 24 / ticks_per_day, np.arange(1, tick_count + 1)
        elapsed_hours = (tick_ends - 0.5) * hours_per_tick - self.least
        survival = np.exp(-np.maximum(elapsed_hours, 0)[:, None] / np.maximum(self.means, 1e-9))
        ticks_per_report = max(self.batch / hours_per_tick, 1.0)
        report_counts = np.floor(tick_ends / ticks_per_report + 1e-9)
        schedule = np.zeros(tick_count, DELAY_SCHEDULE)
        schedule["delay_cdf"] = 1 - np.average(survival, axis=1, weights=self.weights)
        schedule["reported_tick_count"] = report_counts * ticks_per_report + 1e-6
        schedule["report_tick"] = np.searchsorted(schedule["reported_tick_count"], tick_ends)
        return schedule

    def compute_reported_fractions(self, day_count: int) -> Array:
        """Return the fraction of each past day's conversions reported by midnight, latest first."""
        hour_count = 24 * day_count
        schedule = self.make_schedule(24, hour_count)
        unreported_hours = np.zeros(hour_count - schedule["reported_tick_count"][-1])
        hourly_fractions = np.r_[unreported_hours, schedule["delay_cdf"]][:hour_count]
        return np.asarray(hourly_fractions.reshape(day_count, 24).mean(axis=1))


NAMED_DELAYS: dict[str, dict[str, Any]] = {
    # 35% are reported within an hour, half within a day, and 13% after two weeks.
    "long-tail": {"means": (0.25, 12, 237), "weights": (0.344, 0.120, 0.536)},
    "next-day": {"least": 24, "batch": 24},
}


def _parse_delay(value: Any) -> Any:
    if isinstance(value, str):
        if value not in NAMED_DELAYS:
            raise make_unknown_name_error("delay", value, NAMED_DELAYS)
        return NAMED_DELAYS[value]
    if isinstance(value, int | float):
        if not 0 <= value <= 1e6:
            raise ValueError("a mean delay must be from 0 to 1,000,000 hours")
        return {"means": (value,)}
    return value


DelaySetting = Annotated[Delay, BeforeValidator(_parse_delay)]
"""A mean in hours, a key of `NAMED_DELAYS`, or the fields of a `Delay`."""


@jit_inline
def sample_report_tick(schedule: Array, tick: int, key: Key, conversion_index: int) -> int:
    """Sample the tick that reports a conversion of `tick`, or `schedule.size` if none does."""
    draw = sample_uniform(key, conversion_index)
    low, high = 0, schedule.size - tick
    while low < high:
        middle = (low + high) // 2
        if draw < schedule[middle].delay_cdf:
            high = middle
        else:
            low = middle + 1
    return int(schedule[tick + low].report_tick if tick + low < schedule.size else schedule.size)


@jit_function
def schedule_reports(
    schedule: Array,
    tick: int,
    ticks_per_day: int,
    key: Key,
    conversions: float,
    pending_reports: Array,
) -> None:
    """Add the conversions of `tick` to `pending_reports[report tick, age in days at report]`.

    The last column of `pending_reports` also counts all greater ages.
    """
    max_age = pending_reports.shape[1] - 1
    for conversion_index in range(int(conversions)):
        report_tick = sample_report_tick(schedule, tick, key, conversion_index)
        if report_tick < schedule.size:
            age = report_tick // ticks_per_day - tick // ticks_per_day
            pending_reports[report_tick, min(age, max_age)] += 1


@jit_inline
def get_reported_fraction(schedule: Array, tick: int, current_tick: int) -> float:
    """Return the expected fraction of `tick`'s conversions reported by `current_tick`'s end."""
    lag = schedule[current_tick].reported_tick_count - 1 - tick
    return float(schedule[lag].delay_cdf) if lag >= 0 else 0.0
