"""The rule-based bidders as policies, with their configs. `heuristics.py` has their logic."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from autobid_env.base.policy import Policy
from autobid_env.base.problem import Problem
from autobid_env.base.registry import PolicyConfig
from autobid_env.base.types import Columns
from autobid_env.bidding import heuristics
from autobid_env.bidding.bias_estimation import (
    BIAS_STATE,
    estimate_calibration,
    make_delay_params,
    record_conversions,
)
from autobid_env.bidding.heuristics import (
    HEURISTIC_STATE,
    MAX_BID_RATIO,
    calibrate_observation,
    compute_bid_ratio,
    rescale_last_ratio,
    rescale_worth,
)
from autobid_env.bidding.observations import DEFAULT, HAS_CPA_CAP
from autobid_env.bidding.resumable_policy import ResumablePolicy
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.types import Array

# Every parameter is explicit, so that tuning a baseline's defaults never changes the market.
DEFAULT_RIVALS = (
    "constant:ratio=1.0",
    "pid:initial_ratio=1.1,proportional=2.0,integral=5.0,derivative=0.05",
    "pacer:initial_ratio=0.8,gain=2.0,max_ratio=1.0,cpa_slack_gain=0.5",
    "online-lp:initial_ratio=0.8,ema_window=0.3,max_step_ratio=1.2",
)

_STATE_FIELDS: dict[str, Any] = {"budget": "f8", "cpa": "f8", "heuristic": HEURISTIC_STATE}


class HeuristicPolicy(ResumablePolicy):
    """A rule-based bidder. A bidding simulator runs it inside its kernel, without calling `act`."""

    observation = "default"
    action_scale = "multiplier"
    state_dtype = make_record_dtype(**_STATE_FIELDS)

    def __init__(self, heuristic_id: int, parameters: Mapping[str, float]) -> None:
        self.heuristic_id = heuristic_id
        self._initial_state = np.zeros(1, HEURISTIC_STATE)
        for name, value in {"heuristic_id": heuristic_id, **parameters}.items():
            self._initial_state[name] = value

    def make_initial_states(self, seeds: Array) -> Array:
        """Return one `HEURISTIC_STATE` record per seed, as at the start of an episode."""
        states = self._initial_state.repeat(len(seeds))
        states["key"] = self.derive_keys(seeds)
        return states

    @staticmethod
    def derive_keys(seeds: Array) -> Array:
        """Return the RNG key of each seed. Keys are below 2^53, so JSON stores them exactly."""
        return np.asarray(seeds, np.uint64) % 2**53

    def reset(self, rows: Array, campaigns: Columns, seeds: Array) -> None:
        super().reset(rows, campaigns, seeds)
        self._states["heuristic"][rows] = self.make_initial_states(seeds)

    def update_campaigns(self, rows: Array, campaigns: Columns) -> None:
        budget_ratios = self._states["budget"][rows] / campaigns["budget"]
        for name in ("cost_rate", "worth_rate"):  # these are in budgets
            self._states["heuristic"][name][rows] *= budget_ratios
        super().update_campaigns(rows, campaigns)

    def rescale_multipliers(self, rows: Array, factors: Array) -> None:
        _rescale_last_ratios(self._states, rows, factors)

    def hold_multipliers(self, rows: Array, factors: Array, previous_states: Array) -> None:
        """PID skips the tick, or its integral would keep an error that a new budget removes."""
        super().hold_multipliers(rows, factors, previous_states)
        is_pid = previous_states["heuristic"]["heuristic_id"] == heuristics.PID
        self._states["heuristic"][rows[is_pid]] = previous_states["heuristic"][is_pid]

    def act(self, observations: Array, rows: Array, feedback: Columns) -> Array:
        if np.shape(observations) != (len(rows), len(DEFAULT)):
            raise ValueError(f"expected default observations, not shape {np.shape(observations)}")
        states, multipliers = self.get_states(rows), np.empty(len(rows))
        self._advance_states(states, np.array(observations, np.float32), feedback, multipliers)
        self.set_states(rows, states)
        return multipliers

    def _advance_states(
        self, states: Array, observations: Array, feedback: Columns, out: Array
    ) -> None:
        _write_multipliers(states, observations, out)


class BiasCorrectingPolicy(HeuristicPolicy):
    """Runs a heuristic on predictions that are multiplied by their estimated calibration."""

    state_dtype = make_record_dtype(**_STATE_FIELDS, bias=BIAS_STATE, calibration="f8")
    _delay_params = make_delay_params()

    def meet(self, problem: Problem) -> None:
        self._delay_params = make_delay_params(problem)

    def _advance_states(
        self, states: Array, observations: Array, feedback: Columns, out: Array
    ) -> None:
        totals = np.column_stack([feedback["value"], feedback["conversions"]]).astype(float)
        _calibrate_states(states, self._delay_params, totals.reshape(len(states), 2), observations)
        _write_multipliers(states, observations, out)
        out *= states["calibration"]


@jit_kernel
def _write_multipliers(states: Array, observations: Array, out: Array) -> None:
    for i in range(states.size):
        out[i] = compute_bid_ratio(states[i].heuristic, observations[i]) * states[i].cpa


@jit_kernel
def _rescale_last_ratios(states: Array, rows: Array, factors: Array) -> None:
    for i in range(rows.size):
        rescale_last_ratio(states[rows[i]].heuristic, factors[i])


@jit_kernel
def _calibrate_states(
    states: Array, delay_params: Array, totals: Array, observations: Array
) -> None:
    """Update each calibration from the last tick's value and conversions, and apply it."""
    for i in range(states.size):
        state, calibration = states[i], 1.0
        if state.calibration > 0:  # it is 0 before the first tick
            record_conversions(state.bias, delay_params[0], totals[i, 0], totals[i, 1])
            if observations[i, HAS_CPA_CAP]:
                calibration, _ = estimate_calibration(state.bias)
            rescale_worth(state.heuristic, observations[i], calibration / state.calibration)
        calibrate_observation(observations[i], calibration)
        state.calibration = calibration


class HeuristicConfig(PolicyConfig):
    """The parameters of a heuristic. Each field is copied to `HEURISTIC_STATE` by name."""

    heuristic_id: ClassVar[int]

    def build(self) -> Policy:
        return HeuristicPolicy(self.heuristic_id, dict(self))


class CorrectableConfig(HeuristicConfig):
    correct_bias: bool = False
    """Whether to estimate the predictions' bias from reported conversions, and correct for it."""

    def build(self) -> Policy:
        parameters = dict(self)
        policy_class = BiasCorrectingPolicy if parameters.pop("correct_bias") else HeuristicPolicy
        return policy_class(self.heuristic_id, parameters)


class ConstantConfig(CorrectableConfig):
    """Bids one multiplier for the whole episode."""

    heuristic_id = heuristics.CONSTANT
    ratio: float = Field(1.0, ge=0, le=1e12)
    """The multiplier divided by the CPA limit."""


class PidConfig(CorrectableConfig):
    """A PID controller on the lag of spend behind traffic, and on the slack in the CPA limit."""

    heuristic_id = heuristics.PID
    initial_ratio: float = Field(1.21, gt=0, le=MAX_BID_RATIO)
    """The first tick's multiplier divided by the CPA limit."""
    proportional: float = Field(1.68, ge=0, le=1e6)
    """The gain on the error."""
    integral: float = Field(0.279, ge=0, le=1e6)
    """The gain on the error's integral over the traffic."""
    derivative: float = Field(0.0218, ge=0, le=1e6)
    """The gain on the error's derivative with respect to the traffic."""


class PacerConfig(CorrectableConfig):
    """Paces spend along the traffic profile, within the CPA limit."""

    heuristic_id = heuristics.PACER
    initial_ratio: float = Field(1.0, gt=0, le=MAX_BID_RATIO)
    """The first tick's multiplier divided by the CPA limit."""
    gain: float = Field(0.767, ge=0, le=1e6)
    """The gain on the last tick's relative pacing error."""
    max_ratio: float = Field(1.25, gt=0, le=MAX_BID_RATIO)
    """The highest multiplier divided by the CPA limit, while the CPA is at its limit."""
    cpa_slack_gain: float = Field(0.147, ge=0, le=1e6)
    """The gain by which slack in the CPA limit raises max_ratio."""


class OnlineLpConfig(CorrectableConfig):
    """Solves a linear program on the cost and value of recent ticks."""

    heuristic_id = heuristics.ONLINE_LP
    initial_ratio: float = Field(0.926, gt=0, le=MAX_BID_RATIO)
    """The first tick's multiplier divided by the CPA limit."""
    ema_window: float = Field(0.528, ge=0)
    """The window of the moving averages, as a fraction of a day's traffic."""
    max_step_ratio: float = Field(1.19, gt=1, le=1e3)
    """The largest factor by which the multiplier changes in one tick."""


class RandomConfig(HeuristicConfig):
    """Samples a log-uniform multiplier in each tick."""

    heuristic_id = heuristics.RANDOM
    spread: float = Field(4.0, ge=1, le=1e12)
    """Multipliers lie between the CPA limit / spread and the CPA limit * spread."""


POLICIES: dict[str, type[PolicyConfig]] = {
    "constant": ConstantConfig,
    "pid": PidConfig,
    "pacer": PacerConfig,
    "online-lp": OnlineLpConfig,
    "random": RandomConfig,
}
