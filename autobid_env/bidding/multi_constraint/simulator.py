"""The synthetic market with clicks, and with several multipliers per seat."""

import numpy as np

from autobid_env.auction.buffers import CHUNK_SIZE, get_ranked_slot_count
from autobid_env.base.features import get_feature_bounds
from autobid_env.base.types import ActionScale, Columns
from autobid_env.bidding.market.seat import scale_campaigns
from autobid_env.bidding.market.simulator import MarketSimulator
from autobid_env.bidding.multi_constraint import kernels
from autobid_env.bidding.multi_constraint.config import MultiConstraintConfig
from autobid_env.bidding.multi_constraint.constraint_cost import compute_max_excesses
from autobid_env.bidding.multi_constraint.constraints import (
    ALLOWED,
    CLICKS,
    CONSTRAINTS,
    EXPOSURES,
    SEAT_CONSTRAINTS,
    USED,
    ConstraintName,
    compute_compliance,
    compute_constrained_objective,
    compute_factors,
    count_realized_clicks,
)
from autobid_env.bidding.multi_constraint.observations import write_observations
from autobid_env.bidding.multi_constraint.state import (
    BIDDER_SIGNALS,
    LOG_CURSOR,
    LOGGED_PRICES,
    ConstraintState,
    ImpressionLog,
)
from autobid_env.bidding.state import EXPECTED_SCORE, SCORE
from autobid_env.bidding.streams import CLICK_LEVEL_STREAM
from autobid_env.utils.jit import jit_kernel
from autobid_env.utils.records import allocate_packed, copy_templates
from autobid_env.utils.rng import get_lognormal_table, split_keys
from autobid_env.utils.types import Array

MAX_CONSTRAINT_MULTIPLIER = 1e6
CLICK_LEVEL_RANGE = 0.7, 1.3
"""The range of a seat's clicks per conversion in an episode, relative to the market's mean."""
DEFAULT_CPC_RATIO, DEFAULT_CPM_RATIO, DEFAULT_CTR_RATIO = 1.1, 2.2, 2.2
"""The default limits, relative to a campaign that buys average impressions at its CPA limit.
At these ratios, each limit binds in some episodes and not in others."""


class MultiConstraintSimulator(MarketSimulator):
    def __init__(self, config: MultiConstraintConfig, num_envs: int, thread_count: int) -> None:
        self._config, self._feature_bounds = config, get_feature_bounds(config.features())
        self.constraints = np.zeros((num_envs, config.seats), SEAT_CONSTRAINTS)
        self.log = ImpressionLog(np.zeros((0, 0, 0), np.float32), np.zeros(num_envs, LOG_CURSOR))
        super().__init__(config, num_envs, thread_count, self._make_constraint_state)
        self._constraint_templates = np.stack(
            [self._make_initial_constraints(is_player) for is_player in (False, True)]
        )

    def start_logging(self, seats: Array) -> None:
        """Log the rates and prices that seat `seats[i]` meets in environment i from now on."""
        config = self._config
        row_count = LOGGED_PRICES + get_ranked_slot_count(config.slots, config.bidder_count)
        max_count = self.state.impression_counts.sum(axis=1).max()
        values = np.zeros((len(seats), row_count, max_count), np.float32)
        self.log = self.log._replace(values=values)
        self.log.cursors["seat_index"] = seats

    def reset_envs(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        constraints = self.constraints
        copy_templates(
            constraints, env_indices, self._constraint_templates, player_mask.astype(int)
        )
        keys = split_keys(self.state.episodes["key"][env_indices], CLICK_LEVEL_STREAM)
        draws = split_keys(keys[:, None], np.arange(self._config.seats)) / 2**64
        click_levels = np.interp(draws, (0, 1), CLICK_LEVEL_RANGE)
        constraints["clicks_per_conversion"][env_indices] = click_levels / self._config.cvr
        super().reset_envs(env_indices, seeds, player_mask)

    def step_envs(self, bid_buffer: Array) -> None:
        self.executor.run(kernels.step_envs, bid_buffer, tuple(self.log))

    def submit(self, seat_indices: Array, actions: Array, scale: ActionScale | None) -> None:
        super().submit(seat_indices, actions, scale)
        max_multiplier = MAX_CONSTRAINT_MULTIPLIER if scale == "multiplier" else 1.0
        _write_multipliers(self.constraints.ravel(), seat_indices, actions, max_multiplier)

    def observe(self, seat_indices: Array, observation_name: str) -> Array:
        bounds, constraints = self._feature_bounds, self.constraints.ravel()
        out = np.empty((len(seat_indices), bounds.shape[1]), np.float32)
        bias = self._config.bias
        write_observations(self.flat_seats, constraints, seat_indices, bias, bounds, out)
        return out

    def campaigns(self, seat_indices: Array) -> Columns:
        return {**super().campaigns(seat_indices), **self._get_extra_bounds(seat_indices)}

    def feedback(self, seat_indices: Array) -> Columns:
        return {**super().feedback(seat_indices), **self._get_click_feedback(seat_indices)}

    def totals(self, seat_indices: Array) -> Columns:
        constraints = self.constraints.ravel()
        scores, expected_scores, clicks = np.empty((3, len(seat_indices)))
        _write_totals(self.flat_seats, constraints, seat_indices, scores, expected_scores, clicks)
        cumulative = constraints["cumulative"][seat_indices].T
        return {
            **super().totals(seat_indices),
            "score": scores,
            "expected_score": expected_scores,
            "clicks": clicks,
            "expected_clicks": cumulative[CLICKS],
            "shown": cumulative[EXPOSURES],
            **self._get_extra_bounds(seat_indices),
        }

    def constraint_totals(self, seat_indices: Array) -> Array:
        return compute_max_excesses(self.flat_seats, self.constraints.ravel(), seat_indices)

    def outcomes(self, seat_indices: Array) -> Columns:
        multipliers = self.constraints.ravel()["applied_multipliers"]
        return {
            **super().outcomes(seat_indices),
            "action": multipliers[seat_indices, : self._config.action_size],
            **self._get_click_feedback(seat_indices),
        }

    def _make_constraint_state(self) -> ConstraintState:
        (bidder_signals,) = allocate_packed((self._config.seats, BIDDER_SIGNALS))
        noise_table = get_lognormal_table(CHUNK_SIZE, kernels.CLICK_NOISE_STD)
        return ConstraintState(self.constraints, bidder_signals, noise_table)

    def _make_initial_constraints(self, is_player: bool) -> Array:
        config, seats = self._config, self.seat_templates[int(is_player)].copy()
        scale_campaigns(seats, self.state.params)
        cpa = seats["stats"]["cpa"]
        constraints = np.zeros(config.seats, SEAT_CONSTRAINTS)
        constraints["count"] = len(config.limits)
        for index, name in enumerate(config.limits):
            bound = constraints["bounds"][:, index] = self._compute_bound(name, cpa, is_player)
            constraints["signals"][:, index] = CONSTRAINTS[name]
            factors = constraints["factors"][:, index]
            factors[:, USED], factors[:, ALLOWED] = compute_factors(name, bound, cpa * config.cvr)
        return constraints

    def _compute_bound(self, name: ConstraintName, cpa: Array, is_player: bool) -> Array | float:
        """Return each seat's bound for constraint `name`, given the seats' CPA limits."""
        config = self._config
        if name == "cpa":
            return cpa
        if is_player and getattr(config, name) is not None:
            return float(getattr(config, name))
        mean_rate = config.mean_value * config.density
        if name == "ctr":
            return min(DEFAULT_CTR_RATIO * mean_rate / config.cvr, 1.0)
        if name == "cpc":
            return cpa * (DEFAULT_CPC_RATIO * config.cvr)
        return cpa * (DEFAULT_CPM_RATIO * mean_rate * 1000)

    def _get_extra_bounds(self, seat_indices: Array) -> Columns:
        bounds = self.constraints.ravel()["bounds"]
        return {name: bounds[seat_indices, i] for i, name in enumerate(self._config.limits) if i}

    def _get_click_feedback(self, seat_indices: Array) -> Columns:
        clicks, exposures, compliance = np.empty((3, len(seat_indices)))
        _write_click_feedback(self.constraints.ravel(), seat_indices, clicks, exposures, compliance)
        return {"expected_clicks": clicks, "shown": exposures, "compliance": compliance}


@jit_kernel
def _write_multipliers(
    constraints: Array, seat_indices: Array, actions: Array, max_multiplier: float
) -> None:
    for i in range(seat_indices.size):
        multipliers = constraints[seat_indices[i]].requested_multipliers
        for j in range(actions.shape[1] - 1):
            multipliers[j] = max(0.0, min(actions[i, 1 + j], max_multiplier))


@jit_kernel
def _write_totals(
    seats: Array,
    all_constraints: Array,
    seat_indices: Array,
    scores: Array,
    expected_scores: Array,
    clicks: Array,
) -> None:
    for i in range(seat_indices.size):
        seat, constraints = seats[seat_indices[i]], all_constraints[seat_indices[i]]
        scores[i] = compute_constrained_objective(seat, constraints, SCORE)
        expected_scores[i] = compute_constrained_objective(seat, constraints, EXPECTED_SCORE)
        clicks[i] = count_realized_clicks(seat, constraints)


@jit_kernel
def _write_click_feedback(
    all_constraints: Array, seat_indices: Array, clicks: Array, exposures: Array, compliance: Array
) -> None:
    for i in range(seat_indices.size):
        constraints = all_constraints[seat_indices[i]]
        clicks[i], exposures[i] = constraints.last_tick[CLICKS], constraints.last_tick[EXPOSURES]
        compliance[i] = compute_compliance(constraints, constraints.cumulative[CLICKS])
