"""The simulator that replays a log."""

from functools import partial

import numpy as np

from autobid_env.auction.buffers import compute_exposure_probabilities, make_auction_buffers
from autobid_env.base.types import Columns
from autobid_env.bidding.replay import kernels
from autobid_env.bidding.replay.config import ReplayConfig
from autobid_env.bidding.replay.episodes import EpisodeIndex
from autobid_env.bidding.replay.state import CURSOR, REPLAY_PARAMS, ReplayState
from autobid_env.bidding.score import GOALS
from autobid_env.bidding.simulator import (
    CampaignSimulator,
    allocate_campaign_state,
    make_blank_seats,
)
from autobid_env.utils.records import copy_templates, make_record
from autobid_env.utils.types import Array, ArrayTuple, Record


class ReplaySimulator(CampaignSimulator):
    state: ReplayState

    def __init__(
        self, config: ReplayConfig, index: EpisodeIndex, num_envs: int, thread_count: int
    ) -> None:
        self._config, self._index = config, index
        params = {
            "runs_auctions": index.runs_auctions,
            "is_first_price": index.pricing == "first-price",
            "has_mixed_pricing": index.pricing == "mixed",
            "draws_lost_outcomes": not index.traits.has_lost_outcomes,
            "use_revenue": config.roas is not None,
            "min_budget": index.min_budget,
        }
        state = ReplayState(
            **allocate_campaign_state(num_envs, config.seats),
            params=make_record(REPLAY_PARAMS, params),
            traffic_profile=index.traffic_profile,
            cursors=np.zeros((num_envs, config.seats), CURSOR),
            tie_break_order=np.zeros((num_envs, config.seats), np.int64),
        )
        make_buffers = partial(
            make_auction_buffers,
            config.seats,
            compute_exposure_probabilities(3),
            config.pricing or "gsp",
            kernels.AUCTIONNET_RESERVE,
            min_budget=index.min_budget,
            itemsize=8,
        )
        super().__init__(state, thread_count, make_buffers)

    def totals(self, seat_indices: Array) -> Columns:
        """Under a ROAS goal the statistics count revenue, so conversions come from the cursors."""
        cursors = self.state.cursors.ravel()
        names = ["conversions", "expected_conversions"]
        names += ["revenue"] * ("worth" in self._index.log.roles)
        names += ["drawn_wins", "bids", "unidentified_bids"] * bool(self._index.drawn_prices)
        return {**super().totals(seat_indices), **{n: cursors[n][seat_indices] for n in names}}

    def outcomes(self, seat_indices: Array) -> Columns:
        outcomes = dict(super().outcomes(seat_indices))
        ranges = self.state.cursors.ravel()["episode_range"]
        outcomes["expected_conversions"] *= ranges["calibration_factor"][seat_indices]
        return outcomes

    def reset_envs(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        config, index, seats = self._config, self._index, self.state.seats
        ranges = index.ranges[seeds % len(index.ranges)]
        index.log.release_pages(int((ranges["stop"] - ranges["start"]).sum()))
        cursors = np.zeros(ranges.shape, CURSOR)
        cursors["episode_range"], cursors["is_controlled"] = ranges, player_mask
        self.state.cursors[env_indices] = cursors
        copy_templates(seats, env_indices, make_blank_seats(config, is_player=True)[None])
        goal = config.goal if index.has_limit else "lowest-cost"
        seats["stats"]["goal"][env_indices] = GOALS.index(goal)
        for name in ("budget", "cpa", "expected_daily_impressions"):
            seats["stats"][name][env_indices] = ranges[name]
        seats["value_distribution"]["category"][env_indices] = ranges["category"]
        kernels.reset_envs(env_indices, self.state_arrays, self._log_arrays)

    def step_envs(self, bid_buffer: Array) -> None:
        shading_arrays = tuple(self._index.shading_table)
        self.executor.run(kernels.step_envs, bid_buffer, self._log_arrays, shading_arrays)

    def get_values(self, env_index: int, seat_index: int) -> Array:
        cursors = self.state.cursors[env_index]
        values = np.empty(cursors[seat_index].tick_stop - cursors[seat_index].tick_start)
        kernels.write_seat_values(self.state.params, self._log_arrays, cursors, seat_index, values)
        return values

    def read_rows(self, episode_range: Record) -> tuple[Array, Array]:
        """Return the predicted values and prices of an `EPISODE_RANGE`, times the rows' weights."""
        start, stop = episode_range["start"], episode_range["stop"]
        cursors, values = np.zeros(1, CURSOR), np.empty(stop - start)
        cursors["episode_range"], cursors["tick_start"] = episode_range, start
        self._index.log.release_pages(len(values))
        kernels.write_seat_values(self.state.params, self._log_arrays, cursors, 0, values)
        columns = self._index.get_columns()
        weights = columns.weight[start:stop] if columns.weight.size else 1.0
        return values * weights, columns.price[start:stop].astype(float) * weights

    def get_predictions(self, env_index: int, seat_index: int) -> tuple[Array, Array]:
        columns, cursor = self._index.log.columns, self.state.cursors[env_index, seat_index]
        if not columns["sigma"].size:
            return super().get_predictions(env_index, seat_index)
        rows, episode_range = slice(cursor.tick_start, cursor.tick_stop), cursor.episode_range
        sigmas = columns["sigma"][rows].copy()
        if self._config.roas is not None:  # values are in units of revenue
            is_predicted = episode_range.has_predicted_revenue
            sigmas *= columns["worth"][rows] if is_predicted else episode_range.mean_revenue
        return self.get_values(env_index, seat_index), sigmas

    @property
    def _log_arrays(self) -> ArrayTuple:
        """The log's columns. They are not an attribute, which a deep copy would duplicate."""
        return tuple(self._index.get_columns())
