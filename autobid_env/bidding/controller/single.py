"""`Controller`: a bidder for a live campaign, from each tick's totals to the next multiplier."""

import json
from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from autobid_env.base.migrations import check_format_version
from autobid_env.bidding.controller import serialization
from autobid_env.bidding.controller.batch import BatchController, SettingAttributes
from autobid_env.bidding.controller.config import parse_amounts
from autobid_env.bidding.controller.serialization import FORMAT_VERSION, SavedState
from autobid_env.utils.types import Array


class Controller(SettingAttributes):
    """Bids for one campaign. Each tick, bid `multiplier()` * value, then call `record`.

    Args:
        policy: "planner", a rule-based bidder, or any other policy that gives one multiplier.
        budget: The budget for all `days`.
        impressions: The expected number of auctions in a day.
        mean_value: The expected mean of their predicted conversion rates.
        cpa: The CPA limit. Under lowest-cost, a typical cost per conversion.
        roas: The minimum revenue per cost, in place of `cpa`. Values and conversions are revenue.
        **settings: `goal`, `ticks`, `traffic`, `days`, `weekday_traffic`, `delay`, `min_budget`,
            `min_multiplier`, `max_multiplier`, `max_step_ratio`, `pricing`, `landscape` and `seed`.
    """

    def __init__(
        self,
        policy: Any = "planner",
        *,
        budget: float,
        impressions: float,
        mean_value: float,
        cpa: float | None = None,
        roas: float | None = None,
        **settings: Any,
    ) -> None:
        settings |= {"impressions": impressions, "mean_value": mean_value, "cpa": cpa, "roas": roas}
        budgets = parse_amounts("budget", budget, 1).reshape(1)
        self._batch = BatchController(policy, budget=budgets, **settings)

    @property
    def tick(self) -> int:
        """The number of completed ticks, which is the index of the current one."""
        return self._batch.tick

    @property
    def missing_ticks(self) -> list[int]:
        """The completed ticks that have no report."""
        return self._batch.missing_ticks

    @property
    def budget(self) -> float:
        """The budget for all days. An assignment calls `update`."""
        return float(self._batch.budget[0])

    @property
    def cpa(self) -> float:
        """The CPA limit, which is 1 / `roas` under a ROAS goal. An assignment calls `update`."""
        return float(self._batch.cpa[0])

    @property
    def cost(self) -> float:
        """The recorded cost, which can exceed the budget."""
        return float(self._batch.cost[0])

    @property
    def conversions(self) -> float:
        """The recorded conversions."""
        return float(self._batch.conversions[0])

    @property
    def budget_left(self) -> float:
        """The budget less the recorded cost, or 0."""
        return float(self._batch.budget_left[0])

    def multiplier(
        self,
        *,
        tick: int | None = None,
        impressions: float | None = None,
        mean_value: float | None = None,
    ) -> float:
        """Return a tick's multiplier, or 0 once the budget is exhausted. It is idempotent.

        Args:
            tick: The tick's index, by default the current one. Ticks that it skips are missing.
            impressions: The forecast of the tick's auctions. If it is omitted, the last non-empty
                tick is extrapolated along the traffic profile.
            mean_value: The forecast of their mean value, by default the last non-empty tick's.
        """
        multipliers = self._batch.multiplier(
            tick=tick, impressions=impressions, mean_value=mean_value
        )
        return float(multipliers[0])

    def bid(self, value: ArrayLike) -> Array:
        """Return the current multiplier times each `value`, shaded if there is a `landscape`."""
        return self._batch.bid(value, 0)

    def record(
        self,
        *,
        tick: int | None = None,
        impressions: float | None = None,
        mean_value: float | None = None,
        wins: float | None = None,
        cost: float | None = None,
        value: float | None = None,
        price: float | None = None,
        conversions: float | None = None,
        multiplier: float | None = None,
    ) -> None:
        """Record a tick. Its first report needs the arguments from `impressions` to `value`.

        A later report of the same `tick` replaces its `conversions` at any time, and its `cost`
        and `value` within the last 48 ticks, so a retry changes nothing.

        Args:
            tick: The tick's index, by default the current one. Ticks that it skips are missing.
            impressions: The tick's auctions, won or lost.
            mean_value: Their mean predicted conversion rate.
            wins: The number of slots won.
            cost: The money spent.
            value: The predicted conversions won.
            price: The minimum winning bid, averaged over the tick's auctions, if it is known.
            conversions: The tick's conversions so far, or those that were reported during it.
            multiplier: The multiplier that was bid, if it is not the last one returned.
        """
        self._batch.record(
            tick=tick,
            impressions=impressions,
            mean_value=mean_value,
            wins=wins,
            cost=cost,
            value=value,
            price=price,
            conversions=conversions,
            multiplier=multiplier,
        )

    def update(self, **changes: float | None) -> None:
        """Change settings from the next call of `multiplier` or `bid` on, even within a tick.

        Args:
            **changes: `budget` (the new total, which includes what is spent), `cpa` or `roas`,
                `min_budget`, `min_multiplier`, `max_multiplier` and `max_step_ratio`. None
                removes a bound.
        """
        self._batch.update(campaigns=None, **changes)

    def to_json(self) -> str:
        """Return the settings, the totals and the policy's name and memory as JSON."""
        with self._batch._lock:
            return serialization.encode_json(self._batch._get_state())

    @classmethod
    def from_json(cls, text: str | bytes, policy: Any = None) -> Self:
        """Restore a state. It is untrusted input, so pass `policy` unless that is a listed name."""
        with serialization.wrap_restore_errors("a Controller from this state"):
            state = json.loads(text.encode() if isinstance(text, str) else text)  # drops a BOM
            check_format_version("it", state["format"], FORMAT_VERSION)
            if state["format"] == 1:
                return cls._migrate_format_1(state, policy)
            controller = cls.__new__(cls)
            controller._batch = BatchController._restore_state(
                SavedState(state, state["arrays"]), policy
            )
            if len(controller._batch) != 1:
                raise ValueError(f"it has {len(controller._batch)} campaigns, not 1")
            return controller

    @classmethod
    def _migrate_format_1(cls, state: Mapping[str, Any], policy: Any) -> Self:
        """Format 1 lists each tick's forecast and totals, which are recorded again."""
        policy = serialization.get_saved_policy_spec(state) if policy is None else policy
        controller = cls(policy, **state["campaign"])
        for tick in state["ticks"]:
            controller.multiplier(**tick["forecast"])
            controller.record(**tick["totals"])
        if state.get("asked") is not None:
            controller.multiplier(**state["asked"])
        return controller
