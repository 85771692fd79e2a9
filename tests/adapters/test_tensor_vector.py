"""`gym.make_vec` with `device="cpu"`, compared with the NumPy interface."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from autobid_env.base.registry import ENVIRONMENTS, EnvRegistration, make_config
from autobid_env.bidding.market.problem import MarketProblem

torch = pytest.importorskip("torch")

SMALL_MARKET = {"impressions": 5000, "seats": 4, "ticks": 3}


def assert_tensors_equal_arrays(actual, expected):
    if isinstance(expected, tuple):
        actual, expected = dict(enumerate(actual)), dict(enumerate(expected))
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key, value in expected.items():
            assert_tensors_equal_arrays(actual[key], value)
        return
    if expected.dtype == object:  # "final_obs"
        zeros = np.zeros(actual.shape[1], np.float32)
        expected = np.stack([zeros if row is None else row for row in expected])
    np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


def compare_with_numpy(env_id, step_count, reset_mask=None, **settings):
    """Compare after the last step, which also shows that no step overwrites an earlier result."""
    envs, reference = (gym.make_vec(env_id, 2, device=d, **settings) for d in ("cpu", None))
    assert envs.device == torch.device("cpu")
    reference.action_space.seed(0)
    results = [(envs.reset(seed=3), reference.reset(seed=3))]
    for step in range(step_count):
        actions = reference.action_space.sample()
        results.append((envs.step(torch.from_numpy(actions)), reference.step(actions)))
        if reset_mask is not None and step == 0:
            actual = envs.reset(options={"reset_mask": torch.from_numpy(reset_mask)})
            results.append((actual, reference.reset(options={"reset_mask": reset_mask})))
    for actual, expected in results:
        assert_tensors_equal_arrays(actual, expected)
    assert any(expected[2].any() for _, expected in results if len(expected) == 5)


def test_every_environment_matches_numpy(env_id):
    config = make_config(env_id)
    settings = {"sample": 0.01} if "sample" in dict(config) else {}
    compare_with_numpy(env_id, config.steps + 2, **settings)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize(("controlled", "row_count"), [(None, 1), ("all", 4)])
def test_autoreset_and_partial_reset_match_numpy(mode, controlled, row_count):
    reset_mask = np.array([True, False]).repeat(row_count)
    settings = {"autoreset_mode": mode, "controlled": controlled, **SMALL_MARKET}
    compare_with_numpy("AutoBid-v0", 8, reset_mask, **settings)


def test_step_accepts_bfloat16_actions_that_require_gradients():
    envs, reference = (gym.make_vec("AutoBid-v0", 2, device=d) for d in ("cpu", None))
    actual = envs.reset(seed=torch.tensor([7, 9]), options={"seat": torch.tensor([1, 2])})
    assert_tensors_equal_arrays(actual, reference.reset(seed=[7, 9], options={"seat": [1, 2]}))
    actions = torch.full((2, 1), 0.25, dtype=torch.bfloat16, requires_grad=True)
    assert_tensors_equal_arrays(envs.step(actions), reference.step(np.full((2, 1), 0.25)))
    with pytest.raises(ValueError, match="action 1 of the batch is NaN"):
        envs.step(torch.tensor([[0.0], [torch.nan]]))


@pytest.mark.parametrize("device", ["gpu", "meta", 1.5])
def test_invalid_device_error_names_the_choices(device):
    with pytest.raises(ValueError, match="device must be 'cpu', 'cuda' or 'cuda:N'"):
        gym.make_vec("AutoBid-v0", 2, device=device)


def test_setting_named_device_reaches_the_problem(monkeypatch):
    class MarketWithDevice(MarketProblem):
        device: str = "desktop"

    monkeypatch.setitem(ENVIRONMENTS, "AutoBid-v0", EnvRegistration("", MarketWithDevice, {}))
    assert gym.make_vec("AutoBid-v0", 2, device="mobile").config.device == "mobile"


def test_numpy_interface_does_not_import_torch():
    code = "import sys, gymnasium; gymnasium.make_vec('autobid_env:AutoBid-v0', 2)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)
