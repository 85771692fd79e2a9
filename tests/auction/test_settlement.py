"""The kernels against the reference auction. `make test` also runs these with the JIT off."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numba import njit

import autobid_env
from autobid_env.auction import settlement
from autobid_env.auction.buffers import (
    CHUNK_SIZE,
    PRICINGS,
    apply_bid_limits,
    compute_exposure_probabilities,
    make_auction_buffers,
)
from autobid_env.base.seeds import ENV_STREAM
from autobid_env.bidding.streams import SETTLEMENT_STREAM, TIE_BREAK_STREAM
from autobid_env.utils.rng import sample_permutation, sample_uniform32, split_key, split_keys
from tests.helpers import reference_auction
from tests.helpers.cuda_backend import SIMULATION_DEVICES
from tests.helpers.episodes import run_market

SEATS = st.sampled_from([1, 2, 3, 4, 5, 9, 48, 64, 65, 67, 131])
SLOTS = st.sampled_from([1, 2, 3, 4, 5, 9])
SEEDS = st.integers(0, 2**32)
BIDS = {
    "spread": lambda rng, shape: rng.random(shape),
    "tied": lambda rng, shape: rng.integers(0, 4, shape) / 4,
    "nearly tied": lambda rng, shape: 0.5 + rng.integers(0, 200, shape) * 2.0**-24,
    "scarce": lambda rng, shape: rng.random(shape) * (rng.random(shape) < 1.5 / shape[1]),
}
BID_KINDS = st.sampled_from(list(BIDS))


def sample_params(rng, seats, slots, pricing, per_bidder):
    """Weights are powers of two, so that weighted money rounds as plain money does."""
    reserves = rng.choice([0, 0.125, 0.5], seats if per_bidder else 1) * np.ones(seats)
    weights = rng.choice([0.5, 1, 2], seats) if per_bidder else np.ones(seats)
    return reference_auction.AuctionParams(
        compute_exposure_probabilities(slots).tolist(), pricing, reserves, weights
    )


@njit
def write_draws(key, exposure_draws, conversion_draws):
    for i in range(CHUNK_SIZE):
        exposure_draws[i] = sample_uniform32(split_key(key, settlement.EXPOSURE_STREAM), i)
        for bidder in range(conversion_draws.shape[1]):
            conversion_draws[i, bidder] = sample_uniform32(
                split_key(key, settlement.CONVERSION_STREAM), bidder * CHUNK_SIZE + i
            )


def sample_draws(keys, seats):
    exposure_draws = np.empty((len(keys), CHUNK_SIZE), np.float32)
    conversion_draws = np.empty((len(keys), CHUNK_SIZE, seats), np.float32)
    for key, chunk_exposure_draws, chunk_conversion_draws in zip(
        keys, exposure_draws, conversion_draws, strict=True
    ):
        write_draws(key, chunk_exposure_draws, chunk_conversion_draws)
    return exposure_draws.ravel(), conversion_draws.reshape(-1, seats)


@njit
def settle_chunks(buffers, scores, rates, budgets, max_bids, reserves, weights, keys):
    context = buffers.context[0]
    for seat in range(len(budgets)):
        settlement.reset_budget_state(
            context,
            buffers.budget_states[seat],
            budgets[seat],
            max_bids[seat],
            reserves[seat],
            weights[seat],
        )
    for start in range(0, len(scores), CHUNK_SIZE):
        count = min(CHUNK_SIZE, len(scores) - start)
        for seat in range(len(budgets)):
            bidder, budget_state = buffers.bidders[seat], buffers.budget_states[seat]
            cap, floor = np.float32(budget_state.bid_cap), np.float32(budget_state.bid_floor)
            for i in range(count):
                bidder.bid[i] = apply_bid_limits(scores[start + i, seat], cap, floor)
                bidder.conversion_rate[i] = rates[start + i, seat]
        key = keys[start // CHUNK_SIZE]
        settlement.run_auction_chunk(
            context, buffers.bidders, buffers.budget_states, buffers.ranked_slots, 0, count, key
        )


@given(
    seed=SEEDS,
    seats=SEATS,
    slots=SLOTS,
    count=st.integers(1, 150),
    kind=BID_KINDS,
    pricing=st.sampled_from(PRICINGS),
    per_bidder=st.booleans(),
    budget=st.sampled_from([0.5, 3, 20, 1e12]),
    min_budget=st.sampled_from([0, 0.1, 0.75]),
    weight=st.sampled_from([1, 1, 7.5]),
)
@example(1, 131, 9, 130, "tied", "gsp", False, 3, 0.1, 1)
@example(2, 5, 3, 150, "spread", "gsp", False, 20, 0.1, 1)
@example(3, 67, 5, 70, "nearly tied", "first-price", True, 3, 0, 7.5)
@example(4, 9, 4, 70, "scarce", "vcg", True, 1e12, 0, 1)
@example(6, 3, 40, 70, "spread", "vcg", True, 3, 0, 1)
@example(7, 3, 1000, 70, "spread", "gsp", False, 3, 0, 1)
@example(5, 131, 70, 3, "spread", "gsp", False, 3, 0, 1)
def test_settlement_matches_reference(
    seed, seats, slots, count, kind, pricing, per_bidder, budget, min_budget, weight
):
    rng = np.random.default_rng(seed)
    params = sample_params(rng, seats, slots, pricing, per_bidder)
    params.min_budget, params.sample_weight = min_budget, weight
    if pricing == "vcg":  # its sums round differently in float32, which a binding cap would spread
        budget = 1e12
    bids, rates = np.float32(BIDS[kind](rng, (count, seats))), rng.random((count, seats), "f")
    scores = bids * np.float32(params.rank_weights)
    budgets = budget * rng.integers(0, 5, seats) / 4
    keys = split_keys(seed, np.arange(3))

    reserves, weights = params.reserves, params.rank_weights
    buffers = make_auction_buffers(
        seats, np.array(params.reach), pricing, reserves, weights, min_budget=min_budget
    )
    buffers.context["sample_weight"] = weight
    settle_chunks(
        buffers, scores, rates, budgets, bids.max(axis=0).astype(float), reserves, weights, keys
    )

    expected, clearing_price_sum = reference_auction.settle_auctions(
        scores, rates, *sample_draws(keys, seats), budgets, params
    )
    for name, totals in expected.items():
        assert buffers.budget_states[name][:seats] == pytest.approx(totals, rel=1e-6, abs=1e-9), (
            name
        )
    assert buffers.context["clearing_price_sum"][0] == pytest.approx(clearing_price_sum, rel=1e-6)
    assert (buffers.budget_states["spend"][:seats] <= budgets).all()


@given(
    SEEDS, SEATS, SLOTS, BID_KINDS, st.sampled_from(PRICINGS), st.booleans(), st.sampled_from("fd")
)
@example(1, 131, 9, "tied", "gsp", False, "f")
@example(3, 4, 60, "spread", "vcg", False, "d")
@example(2, 2, 5, "scarce", "vcg", True, "d")
def test_run_auctions_matches_reference(seed, seats, slots, kind, pricing, per_bidder, dtype):
    rng = np.random.default_rng(seed)
    params = sample_params(rng, seats, slots, pricing, per_bidder)
    bids = BIDS[kind](rng, (70, seats)).astype(dtype)
    winners, prices = autobid_env.run_auctions(
        bids, slots, params.reserves, seed, pricing=pricing, rank_weights=params.rank_weights
    )
    floors = params.reserves * params.rank_weights
    for scores, row_winners, row_prices in zip(
        bids * params.rank_weights, winners, prices, strict=True
    ):
        # The seed may settle ties any way, so the reference is given that order.
        won = row_winners[row_winners >= 0].tolist()
        order = [seat for seat in range(seats) if seat not in won] + won[::-1]
        reordered_params = reference_auction.AuctionParams(
            params.reach, pricing, [], params.rank_weights[order]
        )
        sold = reference_auction.run_auction(scores[order], floors[order], reordered_params)
        unsold = slots - len(sold)
        assert row_winners.tolist() == [order[seat] for seat, _ in sold] + [-1] * unsold
        assert row_prices == pytest.approx([price for _, price in sold] + [0] * unsold, rel=1e-12)


@njit
def sample_tie_break_order(key, order):
    sample_permutation(split_key(key, TIE_BREAK_STREAM), order)


@pytest.mark.parametrize("device", SIMULATION_DEVICES)
@pytest.mark.parametrize(("seats", "slots", "budget_scale"), [(6, 3, 0.2), (70, 5, 2.0)])
def test_full_episode_matches_reference(seats, slots, budget_scale, device):
    all_values, seed = [], 11

    class Recorder(autobid_env.ImpressionPolicy):
        def reset(self):
            self.recorded_values = []
            all_values.append(self.recorded_values)

        def bid(self, values, sigmas):
            self.recorded_values.append(values)
            return values * 0

    market = {"seats": seats, "slots": slots, "ticks": 3, "impressions": 400}
    market |= {"mean_value": 0.05, "cpa_scale": 0.01}
    run_market([Recorder], [seed], **market, budget=1e9)
    totals = run_market(["constant"], [seed], **market, budget_scale=budget_scale, device=device)
    totals = {name: total[0] for name, total in totals.items()}

    key, order = split_keys(seed, ENV_STREAM)[()], np.zeros(seats, np.int64)
    sample_tie_break_order(key, order)
    params = reference_auction.AuctionParams(
        compute_exposure_probabilities(slots).tolist(), "gsp", [1e-4] * seats, [1] * seats, 0.1
    )
    rates, exposure_draws, conversion_draws = [], [], []
    for tick in range(3):
        rates.append(np.array([all_values[seat][tick] for seat in order]).T)
        keys = split_keys(split_keys(split_keys(key, SETTLEMENT_STREAM), tick), np.arange(7))
        chunk_exposure_draws, chunk_conversion_draws = sample_draws(keys, seats)
        exposure_draws.append(chunk_exposure_draws[: len(rates[-1])])
        conversion_draws.append(chunk_conversion_draws[: len(rates[-1])])
    rates, exposure_draws, conversion_draws = map(
        np.concatenate, (rates, exposure_draws, conversion_draws)
    )
    bids = rates * np.float32(totals["cpa"][order])
    expected, _ = reference_auction.settle_auctions(
        bids, rates, exposure_draws, conversion_draws, totals["budget"][order], params
    )

    assert (totals["budget"] - totals["cost"] < 0.1).any(), "some budgets should run out"
    names = {"spend": "cost"}
    tolerance = 1e-9 if device == "cpu" else 1e-6  # a GPU fuses multiplications and additions
    for name, values in expected.items():
        assert totals[names.get(name, name)][order] == pytest.approx(values, rel=tolerance), name


def test_slots_beyond_the_bidder_count_are_not_ranked():
    buffers = make_auction_buffers(48, compute_exposure_probabilities(1000))
    assert (len(buffers.ranked_slots), len(buffers.bidders)) == (50, 52)
