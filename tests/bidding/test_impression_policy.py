"""Policies that bid on each impression."""

import textwrap

import gymnasium as gym
import numpy as np
import pytest

from autobid_env import ImpressionPolicy, PolicyError, evaluate, tournament
from tests.helpers.episodes import SMALL, run_episode, run_market


class AtCpa(ImpressionPolicy):
    def bid(self, values, sigmas):
        return self.cpa * values


@pytest.mark.parametrize("settings", [{}, {"pricing": "vcg", "rank_weights": [1, 2] * 24}], ids=str)
def test_cpa_times_value_bids_match_constant_policy(settings):
    actual, heuristic = (
        run_market([spec], [0, 1], **SMALL, **settings) for spec in (AtCpa, "constant")
    )
    assert all((actual[name] == heuristic[name]).all() for name in heuristic)


def test_rival_is_reset_each_episode():
    actual, heuristic = (
        gym.make("AutoBid-v0", rivals=[r, "pid"], **SMALL) for r in (AtCpa(), "constant")
    )
    for seed in (0, 1):
        np.testing.assert_equal(run_episode(actual, seed), run_episode(heuristic, seed))


def test_impression_payments_sum_to_revenue():
    ticks = []

    class Payer(AtCpa):
        def observe(self, results):
            ticks.append(results)

    table = tournament([Payer], "AutoBid-Dense-v0", episodes=1, **SMALL)
    paid = sum((tick.prices * tick.shown).sum(dtype=float) for tick in ticks)
    assert paid == pytest.approx(table.market["revenue"].mean, rel=1e-12)
    assert sum(tick.converted.sum() for tick in ticks) == round(48 * table[0].means["conversions"])
    assert all((tick.prices <= tick.bids).all() for tick in ticks)


@pytest.mark.parametrize(
    ("bid", "cause"),
    [(lambda v: v * np.nan, "NaN"), (lambda v: v[1:], "shape"), (lambda v: 1 / 0, "ZeroDivision")],
)
def test_invalid_bid_error_names_policy_and_seed(bid, cause):
    class Faulty(ImpressionPolicy):
        def bid(self, values, sigmas):
            return bid(values)

    with pytest.raises(PolicyError, match=rf"'Faulty' failed on seed \d+: .*{cause}"):
        evaluate(Faulty, episodes=2, **SMALL)


def test_sampled_market_rejects_impression_policy():
    with pytest.raises(ValueError, match="sample=1"):
        gym.make("AutoBid-v0", rivals=AtCpa, sample=0.5)


STRATEGY = """
    import numpy as np
    from .base import Base

    class Checker(Base):
        def bidding(self, timeStepIndex, pValues, pValueSigmas, historyPValueInfo, historyBid,
                    historyAuctionResult, historyImpressionResult, historyLeastWinningCost):
            assert self.category in range(6) and np.allclose(pValueSigmas, 0.15 * pValues)
            assert len(historyBid) == timeStepIndex
            spent = 0
            for info, bid, auction, outcome, least in zip(
                historyPValueInfo, historyBid, historyAuctionResult, historyImpressionResult,
                historyLeastWinningCost, strict=True
            ):
                won, slot, price = auction.T
                shown, converted = outcome.T
                assert np.allclose(bid, self.ratio * self.cpa * info[:, 0])
                assert ((slot > 0) == won).all() and (converted <= shown).all()
                assert (shown <= won).all() and (price[slot == 3] == least[slot == 3]).all()
                spent += price @ shown
            assert np.isclose(self.remaining_budget, self.budget - spent)
            return self.ratio * self.cpa * pValues
"""
BASE = """
    class Base:
        def __init__(self, budget=100, cpa=2, category=-1, ratio=1):
            self.budget, self.cpa, self.category, self.ratio = budget, cpa, category, ratio

        def reset(self):
            self.remaining_budget = self.budget
"""


def test_auctionnet_strategy_runs_as_player_and_as_rival(tmp_path):
    package = tmp_path / "their_package"
    package.mkdir()
    for name, text in {"__init__": "", "base": BASE, "strategy": STRATEGY}.items():
        (package / f"{name}.py").write_text(textwrap.dedent(text))
    spec = f"{package / 'strategy.py'}:Checker:ratio=2"
    settings = {"episodes": 2, "oracle": False, "seats": 6, "ticks": 12, **SMALL}
    expected = evaluate(spec, rivals=spec, workers=2, **settings)[0].means
    actual = evaluate("constant:ratio=2", rivals="constant:ratio=2", **settings)[0].means
    assert expected == pytest.approx(actual)
