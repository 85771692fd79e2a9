"""PerBid's clusters on the toy problem, and its fairness metrics."""

import numpy as np
import pytest

from autobid_agents.online.perbid import compute_fairness_metrics
from tests.helpers import toy
from tests.helpers.methods import train_toy_agent

pytestmark = pytest.mark.usefixtures("toy_market")


def test_perbid_assigns_each_campaign_type_to_one_cluster(wide_data):
    agent, trainer = train_toy_agent("perbid", wide_data)
    explored = trainer.data.explored
    groups = agent.network.compute_distances(explored["campaign"], explored["first"]).argmin(1)
    has_high_supply = explored["first"][:, toy.observations.SUPPLY] > 0
    assert len(groups[has_high_supply].unique()) == len(groups[~has_high_supply].unique()) == 1
    assert groups[has_high_supply][0] != groups[~has_high_supply][0]


def test_fairness_metrics_match_definitions():
    assert compute_fairness_metrics(np.full(10, 0.8)) == pytest.approx(
        {"gini": 0, "worst": 0.8, "welfare": 0.8}
    )
    results = np.random.default_rng(0).random(20)
    gini = np.abs(results - results[:, None]).mean() / 2 / results.mean()
    expected = {"gini": gini, "worst": np.sort(results)[:2].mean()}
    assert compute_fairness_metrics(results) == pytest.approx(
        expected | {"welfare": results.mean() * (1 - gini)}
    )
