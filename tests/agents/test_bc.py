"""Behavior cloning's loss against a per-sample reference."""

import numpy as np
import pytest

from tests.helpers.methods import (
    prepare_method,
)


def test_bc_loss_is_mean_squared_error(toy_data):
    method, network, batch, spec = prepare_method("bc", toy_data)
    pairs = zip(batch["observation"], batch["action"], strict=True)
    expected = np.mean([(network(s).item() - a.item()) ** 2 for s, a in pairs])
    assert method.losses(network, batch, spec)["loss"].item() == pytest.approx(expected)
