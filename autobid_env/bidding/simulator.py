"""The base class of the bidding simulators, whatever the source of their impressions."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from autobid_env.auction.buffers import AuctionBuffers
from autobid_env.base.compiled_simulator import CompiledSimulator
from autobid_env.base.policy import Policy
from autobid_env.base.types import ActionScale, Columns
from autobid_env.bidding.config import CampaignConfig
from autobid_env.bidding.constraint_cost import compute_seat_excesses
from autobid_env.bidding.impression_bid_buffer import ImpressionBidBuffer
from autobid_env.bidding.impression_policy import ImpressionPolicyAdapter
from autobid_env.bidding.kernels import compute_totals, observe_seats, submit_actions
from autobid_env.bidding.policies import HeuristicPolicy
from autobid_env.bidding.state import (
    EPISODE,
    NO_BID_BUFFER,
    REWARDS,
    SEAT,
    allocate_workspace,
)
from autobid_env.bidding.statistics import (
    CONVERSIONS,
    COST,
    FEEDBACK,
    PRICE,
    VALUE,
    WINDOW_SIZE,
)
from autobid_env.utils.types import Array, ArrayTuple

RELATIVE_SIGMA = 0.15
"""The stated standard deviation of a predicted value, as a fraction of that value."""


def allocate_campaign_state(num_envs: int, seat_count: int) -> dict[str, Array]:
    """Return the arrays that every bidding simulator's state has, by field name."""
    return {
        "episodes": np.zeros(num_envs, EPISODE),
        "done": np.ones(num_envs, bool),
        "seats": np.zeros((num_envs, seat_count), SEAT),
        "rewards": np.zeros((num_envs, seat_count)),
    }


def make_blank_seats(config: CampaignConfig, is_player: bool) -> Array:
    """Return `SEAT` records of shape (seats,), complete but for their campaigns."""
    seats = np.zeros(config.seats, SEAT)
    seats["stats"]["tick_count"], seats["bid_buffer_offset"] = config.steps, NO_BID_BUFFER
    seats["gamma"], seats["reward_type"] = config.gamma, REWARDS.index(config.reward)
    seats["noise_std"] = config.noise * is_player
    seats["is_player"] = is_player
    return seats


class CampaignSimulator(CompiledSimulator):
    def __init__(
        self,
        state: Any,
        thread_count: int,
        make_buffers: Callable[[], AuctionBuffers],
        make_variant: Callable[[], ArrayTuple] | None = None,
    ) -> None:
        """Give each thread auction buffers, a `Workspace`, and any arrays from `make_variant`."""

        def make_workspace() -> ArrayTuple:
            arrays = tuple(make_buffers()), tuple(allocate_workspace(state.seats.shape[1]))
            return (*arrays, tuple(make_variant())) if make_variant else arrays

        super().__init__(state, thread_count, make_workspace)
        context = AuctionBuffers(*self.executor.kernel_args[0][1]).context[0]
        self._bid_buffer = ImpressionBidBuffer(
            state.seats, context.min_budget, type(context.reserve)
        )

    @abstractmethod
    def step_envs(self, bid_buffer: Array) -> None:
        """Simulate one tick of every environment that is not done."""

    @abstractmethod
    def get_values(self, env_index: int, seat_index: int) -> Array:
        """Return a new array with a seat's predicted values for the next tick."""

    def get_predictions(self, env_index: int, seat_index: int) -> tuple[Array, Array]:
        """Return `get_values`, and the standard deviation of each value."""
        values = self.get_values(env_index, seat_index)
        return values, values * RELATIVE_SIGMA

    @property
    def flat_seats(self) -> Array:
        """A view of the `SEAT` records, indexed by flat seat index."""
        return self.state.seats.ravel()

    def reset(self, env_indices: Array, seeds: Array, player_mask: Array) -> None:
        self._bid_buffer.reset(env_indices, seeds)
        super().reset(env_indices, seeds, player_mask)

    def adopt(self, policy: Policy, seat_indices: Array, seeds: Array) -> bool:
        if type(policy) is HeuristicPolicy:
            self.flat_seats["heuristic"][seat_indices] = policy.make_initial_states(seeds)
        elif isinstance(policy, ImpressionPolicyAdapter):
            self._bid_buffer.add_bidders(policy, seat_indices, seeds)
        else:
            return False
        return True

    def submit(self, seat_indices: Array, actions: Array, scale: ActionScale | None) -> None:
        submit_actions(self.flat_seats, seat_indices, actions, scale)

    def step(self) -> None:
        if not self._bid_buffer:
            return self.step_envs(self._bid_buffer.empty)
        buffer = self._bid_buffer.collect_bids(self.get_predictions)
        self.step_envs(buffer)
        self._bid_buffer.deliver_results(buffer)

    def observe(self, seat_indices: Array, observation_name: str) -> Array:
        return observe_seats(self.flat_seats, seat_indices, observation_name)

    def campaigns(self, seat_indices: Array) -> Columns:
        seats = self.flat_seats
        return {
            "budget": seats["stats"]["budget"][seat_indices],
            "cpa": seats["stats"]["cpa"][seat_indices],
            "category": seats["value_distribution"]["category"][seat_indices],
        }

    def feedback(self, seat_indices: Array) -> Columns:
        last_tick = self.get_last_tick_stats(seat_indices)
        return {name: last_tick[stat] for name, stat in FEEDBACK.items()}

    def totals(self, seat_indices: Array) -> Columns:
        return compute_totals(self.flat_seats, seat_indices)

    def constraint_totals(self, seat_indices: Array) -> Array:
        return compute_seat_excesses(self.flat_seats, seat_indices)

    def readings(self, seat_indices: Array) -> Columns:
        stats = self.flat_seats["stats"]
        return {
            **self.totals(seat_indices),
            "elapsed_traffic_fraction": stats["elapsed_traffic_fraction"][seat_indices],
            "multiplier": stats["last_multiplier"][seat_indices],
            "price": self.get_last_tick_stats(seat_indices)[PRICE],
        }

    def outcomes(self, seat_indices: Array) -> Columns:
        last_tick = self.get_last_tick_stats(seat_indices)
        return {
            "action": self.flat_seats["stats"]["last_multiplier"][seat_indices, None],
            "cost": last_tick[COST],
            "conversions": last_tick[CONVERSIONS],
            "expected_conversions": self.get_last_expected_conversions(seat_indices),
        }

    def get_last_expected_conversions(self, seat_indices: Array) -> Array:
        """Return the sum of the true conversion rates of the ads exposed in the last tick."""
        return np.asarray(self.get_last_tick_stats(seat_indices)[VALUE])

    def get_last_tick_stats(self, seat_indices: Array) -> Array:
        """Return the last tick's statistics, with shape (STAT_COUNT, len(seat_indices))."""
        stats = self.flat_seats["stats"]
        window_rows = (stats["tick"][seat_indices] - 1) % WINDOW_SIZE
        return stats["recent_ticks"][seat_indices, window_rows].T
