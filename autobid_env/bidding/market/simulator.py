"""The synthetic market's simulator."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from autobid_env.auction.buffers import (
    CHUNK_SIZE,
    compute_exposure_probabilities,
    make_auction_buffers,
)
from autobid_env.base.delays import DELAY_SCHEDULE
from autobid_env.base.types import Columns
from autobid_env.bidding import auctionnet_data
from autobid_env.bidding.market import kernels
from autobid_env.bidding.market.candidates import get_chunk_maxima
from autobid_env.bidding.market.config import MarketConfig
from autobid_env.bidding.market.params import (
    TABLE_FIELDS,
    encode_settings,
    get_table_sigmas,
    make_daily_profile,
    make_day_fractions,
    make_params,
    make_seat_factors,
)
from autobid_env.bidding.market.randomization import encode_setting, sample_settings
from autobid_env.bidding.market.state import MARKET_PARAMS, MarketState
from autobid_env.bidding.market.traffic import SHOCK_COUNT
from autobid_env.bidding.score import GOALS
from autobid_env.bidding.simulator import (
    CampaignSimulator,
    allocate_campaign_state,
    make_blank_seats,
)
from autobid_env.bidding.statistics import VALUE
from autobid_env.utils.records import copy_templates, view_as_bytes
from autobid_env.utils.rng import get_normal_table
from autobid_env.utils.types import Array, ArrayTuple


class MarketSimulator(CampaignSimulator):
    """A variant of the market passes `make_variant`, and overrides `step_envs`."""

    state: MarketState
    base_impressions_per_seat = auctionnet_data.IMPRESSIONS / len(auctionnet_data.BUDGET)
    """The market size at which default budgets equal `get_base_budgets`."""

    def __init__(
        self,
        config: MarketConfig,
        num_envs: int,
        thread_count: int,
        make_variant: Callable[[], ArrayTuple] | None = None,
    ) -> None:
        self.seat_templates = np.stack([self._make_initial_seats(config, p) for p in (False, True)])
        """Shape (2, seats): each seat's record as a rival and as a player, for `reset_seat`."""
        self._market_config, self._fixed_settings = config, encode_settings(config)
        self._next_settings: dict[int, dict[str, Any]] = {}
        self._has_episode_settings = bool(config.randomize)
        self._sampled_settings = {name: np.zeros(num_envs) for name in config.randomize or ()}
        delay, steps = config.delay, config.steps
        schedule = (
            delay.make_schedule(config.ticks, steps) if delay else np.zeros(0, DELAY_SCHEDULE)
        )
        state = MarketState(
            **allocate_campaign_state(num_envs, config.seats),
            params=np.zeros(num_envs, MARKET_PARAMS),
            daily_profile=make_daily_profile(config),
            day_fractions=make_day_fractions(config),
            traffic_profiles=np.zeros((num_envs, steps)),
            shock_factors=np.zeros((num_envs, steps, SHOCK_COUNT)),
            table_sigmas=np.zeros(num_envs * len(TABLE_FIELDS), np.float32),
            seat_factors=make_seat_factors(config),
            normal_table=get_normal_table(CHUNK_SIZE),
            chunk_maxima=get_chunk_maxima(),
            impression_counts=np.zeros((num_envs, steps), np.int64),
            tie_break_order=np.zeros((num_envs, config.seats), np.int64),
            delay_schedule=schedule,
            pending_reports=np.zeros((num_envs, config.seats, len(schedule), 1)),
        )
        make_buffers = partial(
            make_auction_buffers,
            config.bidder_count,
            compute_exposure_probabilities(config.slots, config.reach),
            config.pricing,
            config.reserve,
            config.rank_weights,
            min_budget=config.min_budget,
        )
        super().__init__(state, thread_count, make_buffers, make_variant)
        self._write_params(np.arange(num_envs), self._fixed_settings)

    def get_base_budgets(self, table_budgets: Array) -> Array:
        """Convert the budgets of the table `campaigns` to those of this variant."""
        return table_budgets

    def reset_envs(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        copy_templates(self.state.seats, env_indices, self.seat_templates, player_mask.astype(int))
        if self._has_episode_settings:
            self._apply_episode_settings(env_indices)
        self.state.pending_reports[env_indices] = 0
        kernels.reset_envs(env_indices, self.state_arrays)

    def set_next_settings(self, env_indices: Array, settings: list[dict[str, Any]]) -> None:
        self._next_settings.update(zip(env_indices.tolist(), settings, strict=True))
        self._has_episode_settings = True

    def totals(self, seat_indices: Array) -> Columns:
        return {**super().totals(seat_indices), **self.get_sampled_settings(seat_indices)}

    def get_sampled_settings(self, seat_indices: Array) -> Columns:
        """They are 0 until the episode ends, so that no info reveals them."""
        env_indices = seat_indices // self._market_config.seats
        return {
            f"sampled_{name}": values[env_indices] * self.done[env_indices]
            for name, values in self._sampled_settings.items()
        }

    def step_envs(self, bid_buffer: Array) -> None:
        self.executor.run(kernels.step_envs, bid_buffer)

    def get_values(self, env_index: int, seat_index: int) -> Array:
        state = self.state
        count = state.impression_counts[env_index, state.episodes[env_index].tick]
        values = np.empty((-(-count // CHUNK_SIZE), CHUNK_SIZE), np.float32)
        bidder_index = int((state.tie_break_order[env_index] == seat_index).argmax())
        kernels.write_seat_values(self.state_arrays, env_index, seat_index, bidder_index, values)
        return values.ravel()[:count].copy()

    def get_last_expected_conversions(self, seat_indices: Array) -> Array:
        values = self.get_last_tick_stats(seat_indices)[VALUE]
        return np.asarray(values / self.flat_seats["last_value_ratio"][seat_indices])

    def _apply_episode_settings(self, env_indices: Array) -> None:
        """Write each episode's parameters, from its sampled and requested settings."""
        config, count = self._market_config, len(env_indices)
        columns = sample_settings(config.randomize or {}, self.state.episodes["key"][env_indices])
        for row, env_index in enumerate(env_indices.tolist() if self._next_settings else ()):
            for name, value in self._next_settings.pop(env_index, {}).items():
                if name not in columns:
                    columns[name] = np.full(count, self._fixed_settings[name], float)
                columns[name][row] = encode_setting(name, value)
        for name, values in self._sampled_settings.items():
            values[env_indices] = columns[name]
        self._write_params(env_indices, self._fixed_settings | columns)

    def _write_params(self, env_indices: Array, settings: dict[str, Any]) -> None:
        config, state = self._market_config, self.state
        params = make_params(config, settings, env_indices, self.base_impressions_per_seat)
        view_as_bytes(state.params)[env_indices] = view_as_bytes(params)
        for name, sigmas in zip(TABLE_FIELDS, get_table_sigmas(settings), strict=True):
            state.table_sigmas[params[name]] = sigmas

    def _make_initial_seats(self, config: MarketConfig, is_player: bool) -> Array:
        """Return `SEAT` records of shape (seats,). Scalar campaign settings apply to players."""

        def select_setting(setting: Any, default: Any) -> Any:
            applies = isinstance(setting, tuple) or (is_player and setting is not None)
            return setting if applies else default

        seats = make_blank_seats(config, is_player)
        stats, distributions = seats["stats"], seats["value_distribution"]
        table_indices = auctionnet_data.get_table_indices(config.seats)
        table_budgets, table_cpas = auctionnet_data.CAMPAIGN_TABLES[config.campaigns]
        goals = np.ravel(select_setting(config.goal, "cost-cap"))
        budgets = self.get_base_budgets(table_budgets)[table_indices]
        stats["budget"] = select_setting(config.budget, budgets)
        stats["cpa"] = select_setting(config.cpa, table_cpas[table_indices])
        seats["has_default_budget"] = select_setting(config.budget, None) is None
        seats["has_default_cpa"] = select_setting(config.cpa, None) is None
        stats["goal"] = [GOALS.index(goal) for goal in goals]
        distributions["category"] = table_indices // auctionnet_data.SEATS_PER_CATEGORY
        distributions["is_first_in_category"] = np.diff(distributions["category"], prepend=-1) > 0
        seats["last_value_ratio"] = config.bias
        seats["reserve"], seats["rank_weight"] = config.reserve, config.rank_weights
        return seats
