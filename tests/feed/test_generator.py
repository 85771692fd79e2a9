"""The distributions of users and items, and the ranking of the queues."""

import numpy as np
import pytest

from autobid_env.base.registry import make_config

from .reference import (
    ENV_ID,
    get_hidden_state,
    make_reset_simulator,
)


def test_users_and_items_follow_configured_distributions():
    state = make_reset_simulator(make_config(ENV_ID, screens=1), np.arange(20_000)).state
    preference_weights, items = state.episodes["preference_weights"], state.queues[:, 0, 0]
    # The variance of each component of Dirichlet(0.3, 0.3, 0.3).
    assert preference_weights.var(0) == pytest.approx([2 / 9 / 1.9] * 3, rel=0.03)
    frequencies = np.unique(state.episodes["aversion"], return_counts=True)[1] / 20_000
    assert frequencies == pytest.approx([0.4, 0.4, 0.2], abs=0.015)
    assert items["attributes"].std(0) == pytest.approx([1] * 3, abs=0.02)
    assert np.log(items["fee"] / 4).std() == pytest.approx(0.3, abs=0.01)
    assert np.bincount(items["category"]) == pytest.approx([5000] * 4, rel=0.05)
    assert np.corrcoef(preference_weights[:, 0], state.user_features[:, 3::3].mean(1))[0, 1] > 0.8


def test_ads_are_ranked_by_score_and_pay_second_price():
    config = make_config(ENV_ID, user_bid_spread=0, ad_bid_spread=0)  # so every ad bids 2
    organic, ads = get_hidden_state(config, 3)[1]
    assert (np.diff(organic["quality"]) < 1e-4).all()
    assert (np.diff(ads["quality"]) < 1e-4).all()
    assert not organic["price"].any()
    assert ads["price"][:-1] == pytest.approx(2 * np.exp(np.diff(ads["quality"])), rel=1e-4)
