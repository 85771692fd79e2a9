"""Pass per-impression bids from `ImpressionPolicy` objects to a kernel, and results back.

The bid buffer has one row per field and one column per (seat, impression). A seat's columns start
at its `bid_buffer_offset`.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from autobid_env.auction.buffers import apply_bid_limits
from autobid_env.base.policy import POLICY_EXCEPTIONS, Policy
from autobid_env.base.runner import make_policy_error
from autobid_env.bidding.impression_policy import (
    ImpressionPolicy,
    ImpressionPolicyAdapter,
    TickResults,
)
from autobid_env.bidding.state import NO_BID_BUFFER
from autobid_env.bidding.statistics import COST, IMPRESSIONS, WINDOW_SIZE
from autobid_env.utils.jit import jit_function
from autobid_env.utils.types import Array

BID, SLOT, PRICE, EXPOSED, CONVERTED, CLEARING_PRICE = range(FIELD_COUNT := 6)

MAX_BID = 1e24

type SeatKey = tuple[int, int]
"""An environment index and a seat index."""


class ImpressionBidBuffer:
    """Collects per-impression bids before a tick, and delivers their results after it."""

    def __init__(self, seats: Array, min_budget: float, dtype: type) -> None:
        self._seats, self._min_budget = seats, min_budget
        self._bidders: dict[SeatKey, tuple[Policy, ImpressionPolicy]] = {}
        self._seeds = np.zeros(len(seats), np.uint64)
        self.empty: Array = np.zeros((FIELD_COUNT, 0), dtype)

    def __bool__(self) -> bool:
        return bool(self._bidders)

    def reset(self, env_indices: Array, seeds: Array) -> None:
        """Remove the bidders of the environments `env_indices`."""
        self._seeds[env_indices] = seeds
        removed = set(env_indices.tolist())
        self._bidders = {key: pair for key, pair in self._bidders.items() if key[0] not in removed}

    def add_bidders(
        self, policy: ImpressionPolicyAdapter, seat_indices: Array, seeds: Array
    ) -> None:
        """Create and reset one bidder for each of the flat `seat_indices`."""
        for flat_index, seed in zip(seat_indices.tolist(), seeds.tolist(), strict=True):
            key = divmod(flat_index, self._seats.shape[1])
            bidder, seat = policy.make_bidder(), self._seats[key]
            bidder.budget = bidder.budget_left = float(seat.stats.budget)
            bidder.cpa = float(seat.stats.cpa)
            bidder.category = int(seat.value_distribution.category)
            bidder.tick, bidder.rng = 0, np.random.default_rng(seed)
            bidder.reset()
            self._bidders[key] = policy, bidder

    def collect_bids(self, get_predictions: Callable[[int, int], tuple[Array, Array]]) -> Array:
        """Return a buffer with all bids. It is newly allocated, so bidders may keep views of it."""
        counts = [int(self._seats[key].stats.forecast_impressions) for key in self._bidders]
        buffer, offset = np.zeros((FIELD_COUNT, sum(counts)), self.empty.dtype), 0
        for (key, (policy, bidder)), count in zip(self._bidders.items(), counts, strict=True):
            seat, bids = self._seats[key], buffer[BID, offset : offset + count]
            seat.bid_buffer_offset, seat.multiplier, seat.max_bid = offset, 0, 0
            offset += count
            if not count or bidder.budget_left < self._min_budget:
                continue
            values, sigmas = get_predictions(*key)
            value_sum = values.sum(dtype=float)
            try:
                submitted_bids = _validate_bids(bidder.bid(values, sigmas), count)
            except POLICY_EXCEPTIONS as error:
                raise make_policy_error(policy, self._seeds[[key[0]]], error) from error
            np.clip(submitted_bids, np.float32(0), np.float32(MAX_BID), out=bids)
            seat.max_bid = bids.max()
            seat.multiplier = value_sum and bids.sum(dtype=float) / value_sum
        return buffer

    def deliver_results(self, buffer: Array) -> None:
        """Call each bidder's `observe` with its columns of `buffer`."""
        for key, (policy, bidder) in list(self._bidders.items()):
            stats, offset = self._seats[key].stats, self._seats[key].bid_buffer_offset
            count = int(stats.recent_ticks[(stats.tick - 1) % WINDOW_SIZE, IMPRESSIONS])
            columns = buffer[:, offset : offset + count]
            if self._seats[key].hides_lost_prices:
                columns[CLEARING_PRICE, columns[SLOT] == 0] = np.nan
            results = TickResults(
                bids=columns[BID],
                slots=columns[SLOT].astype(np.int16),
                prices=columns[PRICE],
                shown=columns[EXPOSED] > 0,
                converted=columns[CONVERTED] > 0,
                least_winning_costs=columns[CLEARING_PRICE],
            )
            bidder.budget_left = float(stats.budget - stats.cumulative[COST])
            try:
                bidder.observe(results)
            except POLICY_EXCEPTIONS as error:
                raise make_policy_error(policy, self._seeds[[key[0]]], error) from error
            bidder.tick = int(stats.tick)
            if stats.tick == stats.tick_count:
                del self._bidders[key]


def _validate_bids(submitted_bids: ArrayLike, count: int) -> Array:
    bids = np.asarray(submitted_bids)
    if bids.shape != (count,) or bids.dtype.kind not in "fiu":
        raise ValueError(f"bids must be numbers of shape ({count},), not {bids.dtype} {bids.shape}")
    if not np.isfinite(bids).all():
        raise ValueError(f"a bid is {'NaN' if np.isnan(bids).any() else 'infinite'}")
    return bids


@jit_function
def read_external_bids(
    buffer: Array, start: int, count: int, bid_params: Array, budget_states: Array, bidders: Array
) -> None:
    """Overwrite a chunk's bids from `buffer`, for each bidder that has columns in it."""
    float_type = type(buffer[0, 0])
    for index in range(bid_params.size):
        params, bidder, budget_state = bid_params[index], bidders[index], budget_states[index]
        if params.bid_buffer_offset == NO_BID_BUFFER:
            continue
        bids, bid_scale = (
            buffer[BID, params.bid_buffer_offset + start :],
            float_type(params.bid_scale),
        )
        cap, floor = float_type(budget_state.bid_cap), float_type(budget_state.bid_floor)
        for i in range(count):
            # abs() clears the sign bit of -0.0, which would otherwise sort below an empty key.
            bidder.bid[i] = apply_bid_limits(abs(bids[i]) * bid_scale, cap, floor)


@jit_function
def write_impression_results(
    buffer: Array, start: int, count: int, bid_params: Array, bidders: Array, ranked_slots: Array
) -> None:
    """Write a chunk's outcomes to `buffer`, for each bidder that has columns in it."""
    slot_count = ranked_slots.size - 1
    for index in range(bid_params.size):
        offset = bid_params[index].bid_buffer_offset
        if offset == NO_BID_BUFFER:
            continue
        columns, last_slot = buffer[:, offset + start :], ranked_slots[slot_count - 1]
        for i in range(count):
            columns[CLEARING_PRICE, i] = last_slot.price[i]
        for rank in range(slot_count):
            slot = ranked_slots[rank]
            for i in range(count):
                if slot.bidder_index[i] == index and slot.bid[i] > 0:
                    rate = bidders[index].conversion_rate[i] * slot.exposed[i]
                    columns[SLOT, i], columns[PRICE, i] = rank + 1, slot.price[i]
                    columns[EXPOSED, i] = slot.exposed[i]
                    columns[CONVERTED, i] = slot.conversion_draw[i] < rate
