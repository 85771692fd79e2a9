"""The behavior that distinguishes CQL, on the toy problem."""

import pytest
import torch

from tests.helpers.methods import train_toy_agent

pytestmark = pytest.mark.usefixtures("toy_market")


def test_cql_lowers_q_of_unseen_actions(narrow_data):
    def compute_unseen_q_gain(conservative_weight):
        _, trainer = train_toy_agent("cql", narrow_data, conservative_weight=conservative_weight)
        batch = trainer.data.transitions()
        q = (trainer.network.critics(batch["observation"], batch["action"] + d) for d in (1, 0))
        return torch.sub(*q).mean().item()

    assert compute_unseen_q_gain(1.0) < -0.2 < 0 < compute_unseen_q_gain(0.0)
