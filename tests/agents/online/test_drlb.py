"""The behavior that distinguishes DRLB, on the toy problem."""

import numpy as np
import pytest
import torch

from autobid_agents.online.drlb import compute_adaptive_epsilon
from tests.helpers import toy
from tests.helpers.methods import train_toy_agent

pytestmark = pytest.mark.usefixtures("toy_market")


SIGNALS = np.array([-1.0, 1.0])


def test_drlb_applies_its_rates_and_learns_episode_return(wide_data):
    agent, trainer = train_toy_agent("drlb", wide_data)
    log_ratios = toy.compute_action_errors(agent) + SIGNALS / 2
    action_range = agent.spec.normalizers["action"]
    previous = np.r_[np.zeros((1, 2)), log_ratios[:-1]]
    reachable = previous[..., None] + np.log1p(agent.method.rates)
    reachable = reachable.clip(action_range.low[0], action_range.high[0])
    assert np.abs(log_ratios[..., None] - reachable).min(-1).max() < 1e-5
    explored = trainer.data.explored
    episodes = explored["reward"].view(-1, toy.TICKS)
    assert (episodes == episodes[:, :1]).all()
    predicted = agent.network.reward(explored["observation"]).mean(1)
    assert predicted.mean().item() == pytest.approx(episodes.mean().item(), abs=0.1)


def test_drlb_raises_epsilon_where_q_is_not_unimodal():
    q = torch.tensor([[0.0, 2, 1, 0], [1, 0, 2, 1], [3, 2, 1, 0]])
    assert compute_adaptive_epsilon(q, 0.1).tolist() == pytest.approx([0.1, 0.5, 0.1])
