"""The behavior that distinguishes USCB, on the toy problem."""

import numpy as np
import pytest
import torch

from autobid_agents.online.uscb import apply_group_network
from tests.helpers import toy
from tests.helpers.methods import train_toy_agent

pytestmark = pytest.mark.usefixtures("toy_market")


def test_uscb_critic_learns_return_of_holding_action(wide_data):
    agent, trainer = train_toy_agent("uscb", wide_data, steps=600)
    explored, spec = trainer.data.explored, agent.spec
    observations = spec.normalizers["observation"].denormalize(explored["observation"].numpy())
    log_ratios = spec.normalizers["action"].denormalize(explored["action"].numpy())[:, 0]
    ticks_left, signals = (
        np.rint(toy.TICKS * observations[:, 0]),
        observations[:, toy.observations.SUPPLY] - 1,
    )
    expected_returns = ticks_left * toy.compute_reward(signals, log_ratios) * toy.CPA / toy.BUDGET
    assert explored["reward"].numpy() == pytest.approx(expected_returns, abs=1e-4)
    q = apply_group_network(
        agent.network.critics, torch.cat([explored["observation"], explored["action"]], 1), None
    )
    assert (q[:, 0] - explored["reward"]).std() < 0.3 * explored["reward"].std()
