"""`BidLandscape` against theory, SciPy's estimators and brute force."""

import json

import numpy as np
import pytest
from scipy import stats

from autobid_env import BidLandscape
from tests.helpers.logs import censor_auctions, make_auctions

AUCTIONS = make_auctions(60_000)


def fit_landscape(auctions, **overrides):
    columns = {name: auctions[name] for name in ("bid", "won", "price", "value")}
    return BidLandscape.fit(**columns | overrides)


@pytest.fixture(scope="module")
def landscape():
    return fit_landscape(censor_auctions(AUCTIONS))


@pytest.mark.parametrize("pricing", ["gsp", "first-price"])
def test_win_probability_recovers_true_distribution(pricing):
    fitted = fit_landscape(censor_auctions(make_auctions(300_000), pricing))
    values = np.array([0.012, 0.02, 0.035])[:, None]
    bids = 35 * values * [0.6, 1.0, 1.6]
    expected = stats.lognorm.cdf(bids, 0.7, scale=np.sqrt(values / 0.02))
    assert fitted.win_probability(bids, values) == pytest.approx(expected, abs=0.04)


def test_second_price_fit_equals_kaplan_meier():
    won, bids = AUCTIONS["won"] > 0, np.array([0.3, 0.6, 1.0, 1.5])
    data = stats.CensoredData(AUCTIONS["price"][won], right=AUCTIONS["bid"][~won])
    fitted = fit_landscape(censor_auctions(AUCTIONS), value=None)
    expected = stats.ecdf(data).cdf.evaluate(bids)
    assert fitted.win_probability(bids) == pytest.approx(expected, abs=0.005)


def test_price_atoms_are_kept():
    prices = np.tile([5.0, 20, 20, 50], 500)
    probabilities = BidLandscape.fit(price=prices).win_probability([4.9, 5, 19.9, 20, 49.9, 50])
    assert probabilities == pytest.approx([0, 0.25, 0.25, 0.75, 0.75, 1], abs=0.005)


def test_weights_act_as_repeated_rows():
    prices = np.tile([1.0, 2.0], 500)
    fitted = BidLandscape.fit(price=prices, weight=np.tile([3.0, 1.0], 500))
    assert fitted.win_probability(1.5) == pytest.approx(0.75, abs=0.005)


def test_optimal_bid_is_half_the_worth_for_uniform_prices():
    fitted = BidLandscape.fit(price=np.linspace(0, 1, 20_000))
    assert fitted.optimal_bid([0.4, 1.0, 1.6]) == pytest.approx([0.2, 0.5, 0.8], abs=0.02)


@pytest.mark.parametrize("worth", [0.0, 0.3, 1.0, 4.0, 100.0])
def test_optimal_bid_maximizes_surplus(landscape, worth):
    bids, bid = np.linspace(0, worth, 5000), landscape.optimal_bid(worth, 0.02)
    best_surplus = ((worth - bids) * landscape.win_probability(bids, 0.02)).max()
    assert 0 <= bid <= worth
    assert (worth - bid) * landscape.win_probability(bid, 0.02) >= 0.995 * best_surplus


def test_json_round_trip_is_exact(landscape):
    restored = BidLandscape.from_json(landscape.to_json())
    arguments = AUCTIONS["bid"][:200], AUCTIONS["value"][:200]
    assert (restored.win_probability(*arguments) == landscape.win_probability(*arguments)).all()
    assert (restored.optimal_bid(*arguments) == landscape.optimal_bid(*arguments)).all()


def test_format_1_stays_readable():
    state = {
        "value_edges": [],
        "knots": [0, 1, 2],
        "cdf": [[0, 0.8, 1]],
        "max_identified_bids": [2],
    }
    restored = BidLandscape.from_json(json.dumps({"format": 1} | state))
    assert (restored.win_probability(0.5), restored.optimal_bid(3)) == (0.4, 1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"format": 2}, "format"), ({"knots": [0, 1]}, "do not form"), ({"cdf": "x"}, "restore")],
)
def test_damaged_json_is_rejected(landscape, changes, cause):
    with pytest.raises(ValueError, match=cause):
        BidLandscape.from_json(json.dumps(json.loads(landscape.to_json()) | changes))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"bid": [1, 2]}, "needs price, or both bid and won"),
        ({"price": [1, np.nan]}, "needs bid"),
        ({"bid": [1, 2], "won": [1]}, "one length"),
        ({"bid": [1, 2], "won": [1, 2]}, "true and false"),
        ({"bid": [1, -2], "won": [1, 0]}, "not negative"),
        ({"price": []}, "non-empty"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        BidLandscape.fit(**arguments)


def test_rounded_first_prices_are_upper_bounds():
    auctions = make_auctions(2000)
    bids, won = auctions["bid"], auctions["won"]
    expected = BidLandscape.fit(bids, won).to_json()
    for prices in (won * bids.round(2), bids):
        assert BidLandscape.fit(bids, won, prices).to_json() == expected
