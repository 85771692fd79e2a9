"""IQL's losses against a per-sample reference."""

import numpy as np
import pytest
import torch

from tests.helpers.methods import get_trained_modules, prepare_method


def test_iql_losses_match_reference_and_train_separate_networks(toy_data):
    method, network, batch, spec = prepare_method(
        "iql", toy_data, batch_size=9, discount=0.9, expectile=0.8
    )
    for weight in network.target_critics.parameters():
        weight += 0.1 * torch.randn_like(weight)
    advantages, td_errors, cloning_errors = [], [], []
    for i in range(9):
        s, a, r, done = (batch[k][i] for k in ("observation", "action", "reward", "done"))
        pair = torch.cat([s, a])
        advantages.append(min(q(pair) for q in network.target_critics.members) - network.value(s))
        td_target = r + (0 if done else 0.9 * network.value(batch["next_observation"][i]))
        td_errors += [(q(pair) - td_target).item() ** 2 for q in network.critics.members]
        cloning_errors.append((network.actor(s) - a).item() ** 2)
    u = np.array([advantage.item() for advantage in advantages])
    assert 0 < batch["done"].sum() < 9
    losses = method.losses(network, batch, spec)
    weights = np.minimum(np.exp(method.inverse_temperature * u / u.std(ddof=1)), 100)
    expected = (
        np.mean(abs(0.8 - (u < 0)) * u**2),
        np.mean(td_errors),
        np.mean(weights * cloning_errors),
    )
    actual = [losses[name].item() for name in ("value", "critic", "actor", "loss")]
    assert actual == pytest.approx([*expected, sum(expected)], rel=1e-3)
    for loss, module_name in {"value": "value", "critic": "critics", "actor": "actor"}.items():
        assert get_trained_modules(losses[loss], network) == {module_name}

    target_bias, online_bias = (
        network.target_critics.members[0][0].bias.clone(),
        network.critics.members[0][0].bias,
    )
    method.after_update(network)
    assert torch.allclose(
        network.target_critics.members[0][0].bias,
        target_bias + method.tau * (online_bias - target_bias),
    )
