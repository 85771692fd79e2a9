"""`AutoBid-Randomized-v0`, and the table of campaigns."""

import gymnasium as gym
import numpy as np
import pytest

from autobid_env.base.registry import make_config
from autobid_env.base.settings import to_jsonable
from autobid_env.bidding.market.randomization import EPISODE_SETTINGS
from tests.helpers.paths import require_shared_file

RANDOMIZED = "AutoBid-Randomized-v0"


@pytest.mark.parametrize(
    ("settings", "fixed_names"),
    [
        ({}, set()),
        ({"pricing": "gsp", "impressions": 1000}, {"pricing", "impressions"}),
        ({"budget": 100}, {"budget_ratio"}),
        ({"outside_bids": 0}, {"outside_bids", "outside_mean_bid", "outside_sigma"}),
        ({"value_distribution": "normal"}, {"value_distribution", "value_sigma"}),
    ],
)
def test_all_settings_are_sampled_unless_given(settings, fixed_names):
    config = make_config(RANDOMIZED, **settings)
    assert config.randomize.keys() == set(EPISODE_SETTINGS) - fixed_names
    assert make_config(RANDOMIZED, **to_jsonable(config)) == config


def test_given_distributions_are_merged_with_those_of_the_preset():
    distributions = make_config(RANDOMIZED, randomize={"density": [2]}).randomize
    assert distributions == make_config(RANDOMIZED).randomize | {"density": (2,)}


def test_dense_campaigns_equal_the_published_table():
    path = require_shared_file("dense_advertisers.csv")
    envs = gym.make_vec("AutoBid-Dense-v0", 1, controlled="all", campaigns="auctionnet-dense")
    info = envs.reset(seed=0)[1]
    expected = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 3), unpack=True)
    np.testing.assert_array_equal([info["budget"], info["cpa"]], expected)
