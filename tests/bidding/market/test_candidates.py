"""Skipping the bidders that cannot reach a slot changes no result."""

import numpy as np
import pytest

from autobid_env import ImpressionPolicy
from autobid_env.auction.buffers import CHUNK_SIZE
from autobid_env.bidding.market.candidates import OFFSETS_PER_MAXIMUM, get_chunk_maxima
from autobid_env.utils.rng import NORMAL_TABLE_SIZE, get_normal_table
from tests.helpers.episodes import run_market


class ZeroBidder(ImpressionPolicy):
    def bid(self, values, sigmas):
        return 0 * values


def test_chunk_maxima_bound_every_chunk():
    windows = np.lib.stride_tricks.sliding_window_view(get_normal_table(CHUNK_SIZE), CHUNK_SIZE)
    bounds = get_chunk_maxima().repeat(OFFSETS_PER_MAXIMUM)
    assert (windows[:NORMAL_TABLE_SIZE].max(axis=1) <= bounds).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"seats": 48},
        {"seats": 26, "budget_scale": 0.05},
        {"seats": 63, "slots": 7, "pricing": "vcg", "rank_weights": np.linspace(0.5, 2, 63)},
        {"seats": 13, "slots": 1, "reserve": 0},
    ],
    ids=lambda settings: str(settings["seats"]),
)
def test_results_equal_those_with_all_bidders_ranked(settings):
    """An `ImpressionPolicy` in any seat turns the selection off."""
    rivals = (["random", "pacer", "constant"] * 21)[: settings["seats"] - 1]
    actual, expected = (
        run_market([policy, *rivals], [1, 2], impressions=20_000, ticks=6, **settings)
        for policy in ("constant:ratio=0", ZeroBidder)
    )
    for name, values in expected.items():
        assert (actual[name] == values).all(), name
