"""`run_auctions`."""

import numpy as np
import pytest

from autobid_env import run_auctions
from tests.helpers.paths import read_table, require_shared_file


def test_matches_auctionnet_winners_and_prices():
    log = read_table(require_shared_file("raw_log.csv.gz"))
    log = np.sort(log, order=["timeStepIndex", "pvIndex", "advertiserNumber"]).reshape(-1, 48)
    winners, prices = run_auctions(log["bid"])
    assert len(log) == 1472
    for slot in range(3):
        auctions, seats = np.nonzero(log["adSlot"] == slot + 1)
        assert len(auctions) == len(log)
        assert winners[:, slot].tolist() == seats.tolist()
        assert prices[:, slot].tolist() == log["cost"][auctions, seats].tolist()


@pytest.mark.parametrize(
    ("pricing", "expected"),
    [
        ("gsp", [8, 5, 2]),
        ("first-price", [10, 8, 5]),
        # What each takes from the others, per showing: the first displaces 8 by 0.2 of reach,
        # 5 by 0.32 and 2 by 0.48.
        ("vcg", [0.2 * 8 + 0.32 * 5 + 0.48 * 2, (0.32 * 5 + 0.48 * 2) / 0.8, 2]),
    ],
)
def test_prices_match_a_worked_example(pricing, expected):
    winners, prices = run_auctions([[5, 10, 2, 8, 1]], pricing=pricing)
    assert winners.tolist() == [[1, 3, 0]]
    assert prices[0] == pytest.approx(expected)


def test_vcg_charges_the_externality():
    bids, reach = np.random.default_rng(0).random((50, 7)), np.array([0.9, 0.5, 0.4, 0.1])
    winners, prices = run_auctions(bids, 4, 0, pricing="vcg", reach=reach)

    def compute_welfare(values):
        return np.sort(values)[::-1][:4] @ reach

    for row, seats, paid in zip(bids, winners, prices * reach, strict=True):
        for slot, seat in enumerate(seats):
            externality = compute_welfare(np.delete(row, seat)) - (
                compute_welfare(row) - row[seat] * reach[slot]
            )
            assert paid[slot] == pytest.approx(externality)


def test_bid_at_reserve_wins_and_lower_bid_loses():
    winners, prices = run_auctions(np.float32([[1e-4, 9e-5, 0, -0.0]]))
    assert winners.tolist() == [[0, -1, -1]]
    assert prices[0] == pytest.approx([1e-4, 0, 0])


def test_bids_differing_in_last_digit_are_ordered():
    assert (run_auctions([[10**9 + 1, 10**9]] * 500, 1).winners == 0).all()


def test_ties_are_seeded_and_unbiased():
    bids = np.ones((64_000, 4))
    winners = run_auctions(bids, 1, seed=3).winners
    assert (winners == run_auctions(bids, 1, seed=3).winners).all()
    assert (winners != run_auctions(bids, 1, seed=4).winners).any()
    assert np.bincount(winners[:, 0]) / len(bids) == pytest.approx(0.25, abs=0.05)


def test_result_is_independent_of_memory_layout():
    bids = np.random.default_rng(0).random((9, 100)).T
    read_only = bids.copy()
    read_only.flags.writeable = False
    for same in (bids, read_only, bids.tolist()):
        assert (run_auctions(same).winners == np.argsort(-bids)[:, :3]).all()
    assert run_auctions(np.empty((0, 4))).winners.shape == (0, 3)


@pytest.mark.parametrize(
    ("kwargs", "cause"),
    [
        ({"bids": [[1, np.nan]]}, r"bids\[0, 1\] is NaN"),
        ({"bids": [[1, 2], [np.inf, 1]]}, r"bids\[1, 0\] is inf"),
        ({"bids": [[1, -2]]}, "negative"),
        ({"bids": [1, 2]}, "shape"),
        ({"bids": [["a"]]}, "numbers"),
        ({"slots": 0}, "slots"),
        ({"slots": 1.5}, "slots"),
        ({"reserve": -1}, "reserve"),
        ({"reserve": [1, 2, 3]}, "reserve"),
        ({"rank_weights": [0, 1]}, "rank_weights"),
        ({"reach": [0.5, 1]}, "reach"),
        ({"seed": -1}, "seed"),
        ({"pricing": "dutch"}, "pricing"),
    ],
)
def test_invalid_input_is_rejected(kwargs, cause):
    with pytest.raises(ValueError, match=cause):
        run_auctions(**{"bids": [[1, 2]], **kwargs})
