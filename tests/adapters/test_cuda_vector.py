"""`gym.make_vec(device="cuda")` against `device="cpu"`."""

import copy
import pickle
import sys

import gymnasium as gym
import pytest
import torch

import autobid_env  # noqa: F401
from tests.helpers.cuda_backend import HAS_GPU, IS_SIMULATED, requires_backend, requires_gpu

TINY_MARKET = {"seats": 3, "ticks": 2, "impressions": 20, "mean_value": 0.01, "budget": 5}
RANDOMIZE = {
    "pricing": ["gsp", "first-price", "vcg"],
    "budget_ratio": {"low": 0.1, "high": 2},
    "value_distribution": ["normal", "lognormal"],
    "value_correlation": {"low": 0, "high": 0.8},
    "outside_bids": {"low": 0, "high": 3},
}


def make_envs(device, **arguments):
    return gym.make_vec("AutoBid-v0", 2, device=device, **TINY_MARKET | arguments)


def assert_results_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-6, check_device=False)


@requires_backend
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"autoreset_mode": "SameStep", "observation": "auctionnet"},
        {"controlled": "all", "reward": "score"},
        {"randomize": RANDOMIZE},
    ],
    ids=str,
)
def test_steps_and_resets_equal_cpu(arguments):
    envs, cpu_envs = (make_envs(device, **arguments) for device in ("cuda", "cpu"))
    assert_results_equal(envs.reset(seed=3), cpu_envs.reset(seed=3))
    actions = torch.linspace(-0.5, 0.8, envs.num_envs)[:, None]
    for step in range(5):
        results = envs.step(actions.to(envs.device))
        assert_results_equal(results, cpu_envs.step(actions))
        assert {tensor.device for tensor in results[:4]} == {envs.device}
        if step == 0:  # the two markets end in different steps from here on
            options = {"reset_mask": torch.arange(envs.num_envs) < envs.num_envs // 2}
            assert_results_equal(envs.reset(options=options), cpu_envs.reset(options=options))


@requires_backend
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_copy_continues_independently(clone):
    envs, actions = make_envs("cuda"), torch.zeros(2, 1)
    envs.reset(seed=0)
    envs.step(actions)
    copied_envs = clone(envs)
    expected = [envs.step(actions) for _ in range(2)]  # the second step resets
    assert_results_equal([copied_envs.step(actions) for _ in range(2)], expected)


@requires_backend
def test_nan_action_raises_by_the_next_reset_and_spares_other_rows():
    envs, cpu_envs = make_envs("cuda"), make_envs("cpu")
    envs.reset(seed=0), cpu_envs.reset(seed=0)
    for _ in range(2):
        observations = envs.step(torch.tensor([[0.3], [torch.nan]]))[0]
        assert_results_equal(observations[0], cpu_envs.step(torch.full((2, 1), 0.3))[0][0])
        assert observations.isfinite().all()
    with pytest.raises(ValueError, match="row 1 had a NaN"):
        envs.step(torch.zeros(2, 1))
    envs.reset(seed=0)


@requires_backend
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"rivals": lambda observations: observations[:, 0]}, "only rule-based rivals"),
        ({"threads": 2}, "threads=2"),
        ({"render_mode": "rgb_array"}, "render_mode"),
    ],
)
def test_unsupported_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        make_envs("cuda", **arguments).reset()


@pytest.mark.parametrize(
    ("env_id", "settings", "cause"),
    [
        ("AutoBid-Feed-v0", {}, "not FeedProblem"),
        ("AutoBid-TwoStage-v0", {}, "not TwoStageProblem"),
        ("AutoBid-v0", {"seats": 300}, "up to 256"),
    ],
)
def test_unsupported_markets_are_named(env_id, settings, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make_vec(env_id, 2, device="cuda", **settings)


@pytest.mark.skipif(HAS_GPU or IS_SIMULATED, reason="it needs a machine without a GPU")
def test_missing_gpu_is_named():
    with pytest.raises(ValueError, match="needs a GPU, but torch finds 0"):
        make_envs("cuda")


def test_missing_cuda_compiler_is_named(monkeypatch):
    for name in ("autobid_env.utils.cuda", "autobid_env.utils.device_arrays"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    module = "numba.cuda" if IS_SIMULATED else "numba_cuda_mlir.cuda"
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=rf"needs {module}: .*\[cuda\]"):
        make_envs("cuda")


@requires_gpu
def test_steps_do_not_wait_for_the_gpu():
    envs = gym.make_vec("AutoBid-v0", 64, device="cuda", sample=0.05)
    actions = torch.zeros((64, 1), device="cuda")
    envs.reset(seed=0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        terminated = [envs.step(actions)[2] for _ in range(48)][-1]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert terminated.all()
