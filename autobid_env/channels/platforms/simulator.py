"""The simulator of campaigns on platforms."""

import numpy as np

from autobid_env.auction.buffers import CHUNK_SIZE
from autobid_env.base.compiled_simulator import CompiledSimulator
from autobid_env.base.features import get_feature_bounds
from autobid_env.base.policy import Policy
from autobid_env.base.types import ActionScale, Columns
from autobid_env.bidding.score import compute_scores
from autobid_env.channels.heuristics import EMPTY_OBSERVATION, adopt_heuristic
from autobid_env.channels.metrics import make_channel_columns
from autobid_env.channels.platforms import kernels
from autobid_env.channels.platforms.config import PlatformsConfig
from autobid_env.channels.platforms.constraint_cost import compute_campaign_excesses
from autobid_env.channels.platforms.generator import make_supply_curves
from autobid_env.channels.platforms.observations import LAYOUT, write_observations
from autobid_env.channels.platforms.state import (
    CONVERSIONS,
    COST,
    EPISODE,
    EXPECTED_CONVERSIONS,
    NO_CONTROL,
    PLATFORM_STATE,
    PLATFORMS_PARAMS,
    WEIGHTED_MARGINAL_COST,
    PlatformsState,
)
from autobid_env.utils.records import make_record
from autobid_env.utils.rng import get_normal_table
from autobid_env.utils.types import Array


class PlatformsSimulator(CompiledSimulator):
    """With one seat per environment, a seat index equals its environment index."""

    state: PlatformsState

    def __init__(self, config: PlatformsConfig, num_envs: int, thread_count: int) -> None:
        state = PlatformsState(
            episodes=np.zeros(num_envs, EPISODE),
            done=np.ones(num_envs, bool),
            rewards=np.zeros(num_envs),
            params=_make_params(config),
            supply_curves=make_supply_curves(config.platforms),
            normal_table=get_normal_table(CHUNK_SIZE),
            platforms=np.zeros((num_envs, len(config.platforms)), PLATFORM_STATE),
            actions=np.zeros((num_envs, config.action_size)),
        )
        super().__init__(state, thread_count, lambda: (EMPTY_OBSERVATION,))
        self._config = config
        self._feature_bounds = get_feature_bounds(LAYOUT.make_features(config.names))

    def reset_envs(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        self.state.platforms[env_indices] = 0
        kernels.reset_envs(env_indices, self.state_arrays)

    def adopt(self, policy: Policy, seat_indices: Array, seeds: Array) -> bool:
        return adopt_heuristic(policy, self.state.episodes, seat_indices, seeds)

    def submit(self, seat_indices: Array, actions: Array, scale: ActionScale | None) -> None:
        self.state.actions[seat_indices] = actions

    def step(self) -> None:
        self.executor.run(kernels.step_envs)

    def observe(self, seat_indices: Array, observation_name: str) -> Array:
        out = np.empty((len(seat_indices), self._feature_bounds.shape[1]), np.float32)
        write_observations(self.state_arrays, seat_indices, self._feature_bounds, out)
        return out

    def campaigns(self, seat_indices: Array) -> Columns:
        return {
            name: np.full(len(seat_indices), float(getattr(self._config, name)))
            for name in ("budget", "roi", "worth")
        }

    def feedback(self, seat_indices: Array) -> Columns:
        last_day = self.state.platforms["last_day"][seat_indices].sum(axis=1).T
        return {"cost": last_day[COST], "conversions": last_day[CONVERSIONS]}

    def totals(self, seat_indices: Array) -> Columns:
        config, episodes = self._config, self.state.episodes
        columns = self._make_platform_columns("totals", seat_indices)
        cost, cpa = episodes["spend"][seat_indices], np.full(len(seat_indices), config.cpa)
        return {
            "score": compute_scores(columns["conversions"], cost, cpa, "cost-cap", config.gamma),
            "expected_score": episodes["cumulative_reward"][seat_indices],
            **columns,
            "cost": cost,
            "budget": np.full(len(seat_indices), float(config.budget * config.days)),
            "cpa": cpa,
        }

    def constraint_totals(self, seat_indices: Array) -> Array:
        return compute_campaign_excesses(self.state, seat_indices)

    def readings(self, seat_indices: Array) -> Columns:
        columns = self._make_platform_columns("last_day", seat_indices)
        return {**columns, **self.campaigns(seat_indices)}

    def outcomes(self, seat_indices: Array) -> Columns:
        return {"action": self.state.actions[seat_indices], **self.feedback(seat_indices)}

    def get_segments(self, env_index: int) -> Array:
        """Return the (costs, conversions) of a campaign's segments, over all days and platforms."""
        state = self.state
        price_factors = np.empty((self._config.days, len(state.supply_curves)))
        kernels.write_price_factors(self.state_arrays, env_index, price_factors)
        volume_factors = state.platforms["volume_factor"][env_index, :, None, None]
        segments = np.diff(state.supply_curves) * volume_factors
        costs = segments[:, COST] * price_factors[..., None]
        conversions = np.broadcast_to(segments[:, CONVERSIONS], costs.shape)
        return np.array([costs.ravel(), conversions.ravel()])

    def _make_platform_columns(self, field_name: str, seat_indices: Array) -> Columns:
        stats = self.state.platforms[field_name][seat_indices]
        selected = stats.T[[COST, CONVERSIONS, EXPECTED_CONVERSIONS, WEIGHTED_MARGINAL_COST]]
        return make_channel_columns(self._config.names, *selected)


def _make_params(config: PlatformsConfig) -> Array:
    budgets_offset, targets_offset = {
        "budgets": (0, NO_CONTROL),
        "roi": (NO_CONTROL, 0),
        "both": (0, len(config.platforms)),
    }[config.action]
    derived_params = {
        "cpa": config.cpa,
        "max_budget": config.max_budget,
        "budget_exponent": config.budget_exponent,
        "budgets_offset": budgets_offset,
        "targets_offset": targets_offset,
    }
    return make_record(PLATFORMS_PARAMS, dict(config) | derived_params)
