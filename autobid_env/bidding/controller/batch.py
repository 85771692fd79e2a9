"""`BatchController`: bidders for many live campaigns that share a clock."""

import json
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from autobid_env.base.migrations import check_format_version
from autobid_env.base.policy import Policy
from autobid_env.base.registry import make_policy
from autobid_env.base.settings import make_unknown_name_error, to_jsonable
from autobid_env.bidding.controller import config, kernels, serialization
from autobid_env.bidding.controller.config import parse_amounts, parse_indices
from autobid_env.bidding.controller.policy_runners import PolicyRunner, make_policy_runner
from autobid_env.bidding.controller.report_store import ReportStore, check_required_fields
from autobid_env.bidding.controller.serialization import FORMAT_VERSION, SavedState, read_array
from autobid_env.bidding.controller.state import CAMPAIGN, REPORT, SETTINGS, UNKNOWN
from autobid_env.bidding.landscape.model import BidLandscape
from autobid_env.bidding.market.problem import MarketProblem
from autobid_env.bidding.score import GOALS
from autobid_env.utils.threads import CopyableLock, synchronized
from autobid_env.utils.types import Array


class SettingAttributes:
    """Makes an assignment to the name of a setting call `update`, so that it applies or raises."""

    def update(self, **changes: Any) -> None:
        raise NotImplementedError

    def __setattr__(self, name: str, value: Any) -> None:
        if name in config.SETTING_NAMES:
            self.update(**{name: value})
        else:
            super().__setattr__(name, value)


class BatchController(SettingAttributes):
    """A `Controller` for many campaigns. Each amount is one number, or one per campaign.

    `budget` has one entry per campaign. The policy, `ticks`, `days`, `weekday_traffic`, `delay`,
    `pricing` and `landscape` are shared. `traffic` has shape (ticks,) or (campaigns, ticks).
    """

    def __init__(
        self,
        policy: Any = "planner",
        *,
        budget: ArrayLike,
        impressions: ArrayLike,
        mean_value: ArrayLike,
        cpa: ArrayLike | None = None,
        roas: ArrayLike | None = None,
        traffic: ArrayLike | None = None,
        landscape: BidLandscape | None = None,
        **settings: Any,
    ) -> None:
        budgets = parse_amounts("budget", budget, None)
        if budgets.ndim != 1 or not budgets.size:
            raise ValueError(f"budget must list each campaign's, but has shape {budgets.shape}")
        if (cpa is None) == (roas is None):
            raise ValueError("give exactly one of cpa and roas")
        if not isinstance(landscape, BidLandscape | None):
            raise ValueError(f"landscape must be a BidLandscape, not {type(landscape).__name__}")
        shared_names, size = settings.keys() & config.Schedule.model_fields, len(budgets)
        self._schedule = config.Schedule(**{name: settings.pop(name) for name in shared_names})
        settings |= {"cpa": cpa} if roas is None else {"roas": roas}
        settings |= {"budget": budgets, "impressions": impressions, "mean_value": mean_value}
        self._settings = config.apply_settings(
            np.zeros(size, SETTINGS), config.DEFAULT_SETTINGS | settings
        )
        for record in self._settings[budgets < self._settings["min_budget"]][:1]:
            raise ValueError(
                f"it would never bid: budget={record['budget']:g} is below "
                f"min_budget={record['min_budget']:g}"
            )
        self._traffic = config.parse_traffic(traffic, self._schedule.ticks, size)
        self._traffic_totals = self._traffic.sum(axis=1)
        day_weights = np.resize(self._schedule.weekday_traffic, self._schedule.days)
        self._day_fractions = day_weights / day_weights.sum()
        self._tick_count = self._traffic.shape[1] * self._schedule.days
        self._policy_spec = str(policy) if isinstance(policy, str | Path) else None
        self._landscape, self._lock = landscape, CopyableLock()
        self._runner = self._make_runner(make_policy(policy))
        self._campaigns, self._reports = self._make_campaigns(), ReportStore(size)
        self._decision: tuple[Array, Array] | None = None
        """The result of `_decide`, until one of its inputs changes."""
        self._last_issued: Array | None = None
        """Spares `bid` a write to every campaign when the multipliers have not changed."""
        self._is_multiplier_issued = False
        """Whether the caller has received this tick's multipliers."""

    def __len__(self) -> int:
        return len(self._settings)

    @property
    @synchronized
    def tick(self) -> int:
        """The number of completed ticks, which is the index of the current one."""
        return self._reports.tick

    @property
    @synchronized
    def missing_ticks(self) -> list[int]:
        """The completed ticks for which some campaign has no report."""
        return sorted(self._reports.missing_reports)

    @property
    @synchronized
    def budget(self) -> Array:
        """The budgets for all days."""
        return _copy_read_only(self._settings["budget"])

    @property
    @synchronized
    def cpa(self) -> Array:
        """The CPA limits, which are 1 / `roas` under a ROAS goal."""
        return _copy_read_only(self._settings["cpa"])

    @property
    @synchronized
    def cost(self) -> Array:
        """The recorded costs, which can exceed the budgets."""
        return _copy_read_only(self._campaigns["cost"])

    @property
    @synchronized
    def conversions(self) -> Array:
        """The recorded conversions."""
        return _copy_read_only(self._campaigns["conversions"])

    @property
    @synchronized
    def budget_left(self) -> Array:
        """The budgets less the recorded costs, or 0."""
        return _copy_read_only((self._settings["budget"] - self._campaigns["cost"]).clip(0))

    @synchronized
    def multiplier(
        self,
        *,
        tick: int | None = None,
        impressions: ArrayLike | None = None,
        mean_value: ArrayLike | None = None,
    ) -> Array:
        """Return each campaign's multiplier. See `Controller.multiplier`."""
        forecast = {
            f"requested_{name}": _parse_optional_amounts(name, argument, len(self))
            for name, argument in (("impressions", impressions), ("mean_value", mean_value))
        }
        if (tick := self._parse_tick(tick)) < self.tick:
            raise ValueError(f"tick {tick} is over: the current tick is {self.tick}")
        self._skip_to_tick(tick)
        for name, amounts in forecast.items():
            if (self._campaigns[name] != amounts).any():
                self._campaigns[name], self._decision = amounts, None
        return self._issue_multipliers().copy()

    @synchronized
    def bid(self, value: ArrayLike, campaigns: ArrayLike) -> Array:
        """Return the bids of the indices `campaigns`, which broadcast with `value`."""
        values, indices = parse_amounts("value", value, None), parse_indices(campaigns, len(self))
        self._check_ticks_remain()
        worths = self._issue_multipliers()[indices] * values
        return self._landscape.optimal_bid(worths, values) if self._landscape else worths

    @synchronized
    def record(
        self, *, tick: int | None = None, campaigns: ArrayLike | None = None, **totals: Any
    ) -> None:
        """Record or restate a tick. `totals` are the amounts that `Controller.record` takes.

        `campaigns` selects the indices to which the amounts belong, and requires `tick`. The
        others' reports of a new tick are missing until a later call supplies them.
        """
        if campaigns is not None and tick is None:
            raise ValueError("campaigns requires tick, because a tick can then take several calls")
        indices = self._parse_distinct_indices(campaigns)
        reports, has_explicit_tick = _make_reports(totals, len(indices)), tick is not None
        if (tick := self._parse_tick(tick)) < self.tick:
            return self._amend_tick(tick, indices, reports)
        check_required_fields(reports, tick)
        has_earlier_multiplier = self._campaigns["issued_multiplier"][0] != UNKNOWN
        if totals.get("multiplier") is None and not (
            self._is_multiplier_issued or (has_explicit_tick and has_earlier_multiplier)
        ):
            raise ValueError(
                f"tick {tick} has no multiplier yet: call multiplier() first, or give the one "
                "that was bid"
            )
        self._skip_to_tick(tick)
        return self._complete_tick(indices, reports)

    @synchronized
    def update(self, *, campaigns: ArrayLike | None = None, **changes: Any) -> None:
        """Change settings of all campaigns, or of `campaigns`. See `Controller.update`."""
        for name in changes.keys() & config.SETTING_NAMES - set(config.UPDATABLE_SETTINGS):
            raise ValueError(
                f"{name} is fixed: only {', '.join(config.UPDATABLE_SETTINGS)} can be updated"
            )
        indices, settings = self._parse_distinct_indices(campaigns), self._settings.copy()
        settings[indices] = config.apply_settings(settings[indices], changes)
        self._runner.update_settings(settings)
        self._settings, self._decision = settings, None

    @synchronized
    def save(self, path: str | Path) -> None:
        """Write the state to the file `path`, which is replaced atomically."""
        serialization.write_archive(Path(path), self._get_state())

    @classmethod
    def load(cls, path: str | Path, policy: Any = None) -> Self:
        """Restore the state that `save` wrote. Pass `policy` unless that is a listed name."""
        with (
            serialization.wrap_restore_errors(f"a BatchController from {path}"),
            serialization.open_archive(Path(path)) as state,
        ):
            return cls._restore_state(state, policy)

    def _get_state(self) -> SavedState:
        policy_state = self._runner.get_state()
        metadata = {
            "format": FORMAT_VERSION,
            "policy": self._policy_spec,
            "tick": self.tick,
            "is_multiplier_issued": self._is_multiplier_issued,
            "schedule": to_jsonable(self._schedule),
            "landscape": self._landscape and json.loads(self._landscape.to_json()),
        }
        arrays = {
            "settings": self._settings,
            "traffic": self._traffic,
            "campaigns": self._campaigns,
        }
        return SavedState(
            metadata | policy_state.metadata,
            {**arrays, **self._reports.get_arrays(), **policy_state.arrays},
        )

    @classmethod
    def _restore_state(cls, state: SavedState, policy: Any) -> Self:
        metadata, arrays = state
        check_format_version("it", metadata["format"], FORMAT_VERSION)
        settings = read_array("settings", arrays["settings"], SETTINGS, (-1,))
        arguments: dict[str, Any] = config.convert_to_arguments(settings)
        if landscape := metadata.get("landscape"):
            arguments["landscape"] = BidLandscape.from_json(json.dumps(landscape))
        # An update may have lowered a budget below `min_budget`, which the constructor rejects.
        arguments |= {"traffic": arrays["traffic"], "min_budget": 0, **metadata["schedule"]}
        policy = serialization.get_saved_policy_spec(metadata) if policy is None else policy
        batch = cls(policy, **arguments)
        batch.update(min_budget=settings["min_budget"])
        batch._runner.restore(state)
        batch._campaigns = read_array("campaigns", arrays["campaigns"], CAMPAIGN, settings.shape)
        tick = metadata["tick"]
        if not 0 <= tick <= batch._tick_count or (batch._campaigns["stats"]["tick"] != tick).any():
            raise ValueError(f"tick={tick} does not match its campaigns and its schedule")
        for name in ("cost", "value", "conversions"):
            parse_amounts(name, batch._campaigns[name], None, high=np.inf)
        batch._reports.restore(arrays, int(tick))
        batch._is_multiplier_issued = bool(metadata["is_multiplier_issued"])
        return batch

    def _make_runner(self, policy: Policy) -> PolicyRunner:
        """Configure `policy` as for a market with this schedule."""
        schedule = self._schedule
        pricing = schedule.pricing or ("first-price" if self._landscape else None)
        if pricing is None:
            policy.pricing_rules = ()  # no mismatch is reported against an unknown rule
        problem = MarketProblem(
            seats=1,
            ticks=self._traffic.shape[1],
            days=schedule.days,
            delay=schedule.delay,
            goal=GOALS[self._settings["goal"][0]],
            pricing=pricing or "gsp",
        )
        return make_policy_runner(policy, problem, self._settings)

    def _make_campaigns(self) -> Array:
        campaigns = np.zeros(len(self), CAMPAIGN)
        impressions = self._settings["impressions"] * self._schedule.days
        campaigns["stats"]["tick_count"] = self._tick_count
        campaigns["stats"]["expected_daily_impressions"] = impressions
        campaigns["estimated_impressions"] = impressions
        campaigns["estimated_mean_value"] = self._settings["mean_value"]
        for name in ("issued_multiplier", "requested_impressions", "requested_mean_value"):
            campaigns[name] = UNKNOWN
        return campaigns

    def _check_ticks_remain(self) -> None:
        if self.tick == self._tick_count:
            raise ValueError(
                f"the campaign's {self.tick} ticks are over: make a new controller, with days= "
                "for a budget of several days"
            )

    def _parse_tick(self, tick: Any) -> int:
        if tick is None:
            self._check_ticks_remain()
            return self.tick
        is_integer = isinstance(tick, Integral) and not isinstance(tick, bool)
        if not is_integer or not 0 <= tick < self._tick_count:
            raise ValueError(
                f"tick must be an integer from 0 to {self._tick_count - 1}, not {tick!r}"
            )
        return int(tick)

    def _parse_distinct_indices(self, campaigns: ArrayLike | None) -> Array:
        if campaigns is None:
            return np.arange(len(self))
        indices = parse_indices(campaigns, len(self)).ravel()
        if (counts := np.bincount(indices, minlength=1)).max() > 1:
            raise ValueError(f"campaigns lists index {counts.argmax()} more than once")
        return indices

    def _compute_traffic_fractions(self, tick: int) -> Array:
        """Return each campaign's expected fraction of all days' impressions in `tick`."""
        day, daily_tick = divmod(tick, self._traffic.shape[1])
        fractions = self._traffic[:, daily_tick] / self._traffic_totals * self._day_fractions[day]
        return np.full(len(self), fractions)

    def _decide(self) -> tuple[Array, Array]:
        """Return this tick's multipliers, and the factors by which bounds changed the policy's."""
        if self._decision is None:
            campaigns, settings = self._campaigns, self._settings
            traffic_fractions = self._compute_traffic_fractions(self.tick)
            kernels.write_policy_inputs(campaigns, settings, traffic_fractions)
            self._runner.act(campaigns)
            multipliers, factors = np.empty((2, len(self)))
            kernels.write_bounded_multipliers(campaigns, settings, multipliers, factors)
            self._decision = multipliers, factors
        return self._decision

    def _issue_multipliers(self) -> Array:
        multipliers, _ = self._decide()
        if multipliers is not self._last_issued:
            self._campaigns["issued_multiplier"] = self._last_issued = multipliers
        self._is_multiplier_issued = True
        return multipliers

    def _skip_to_tick(self, tick: int) -> None:
        while self.tick < tick:
            self._complete_tick(np.zeros(0, np.int64), np.zeros(0, REPORT))

    def _complete_tick(self, indices: Array, selected_reports: Array) -> None:
        """End the current tick. Campaigns that are not among `indices` get an empty report."""
        multipliers, factors = self._decide()
        reports, is_missing = np.zeros(len(self), REPORT), np.ones(len(self), bool)
        reports["multiplier"] = UNKNOWN
        reports[indices], is_missing[indices] = selected_reports, False
        reports["conversions"] = np.maximum(reports["conversions"], 0)
        for defaults in (self._campaigns["issued_multiplier"], multipliers):
            np.copyto(reports["multiplier"], defaults, where=reports["multiplier"] == UNKNOWN)
        self._runner.commit(self._campaigns, multipliers, factors)
        kernels.complete_tick(self._campaigns, reports)
        self._reports.append(reports, np.flatnonzero(is_missing))
        self._decision, self._is_multiplier_issued = None, False

    def _amend_tick(self, tick: int, indices: Array, reports: Array) -> None:
        if not indices.size:
            return
        increments, is_first = self._reports.replace(tick, indices, reports)
        if is_first.any() or increments.view(float).any():
            traffic_fractions = self._compute_traffic_fractions(tick)
            kernels.amend_tick(
                self._campaigns, indices, increments, is_first, tick, traffic_fractions
            )
            self._decision = None


def _parse_optional_amounts(name: str, argument: Any, size: int) -> Array | float:
    return UNKNOWN if argument is None else parse_amounts(name, argument, size)


def _make_reports(totals: dict[str, Any], size: int) -> Array:
    reports, names = np.empty(size, REPORT), REPORT.names or ()
    for name in totals.keys() - names:
        raise make_unknown_name_error("total", name, names)
    for name in names:
        reports[name] = _parse_optional_amounts(name, totals.get(name), size)
    return reports


def _copy_read_only(array: Array) -> Array:
    """An assignment to an entry raises, instead of changing only the copy."""
    copy = array.copy()
    copy.flags.writeable = False
    return copy
