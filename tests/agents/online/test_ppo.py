"""PPO's rollouts, advantages and loss, against plain references."""

from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.distributions import Normal

import autobid_agents
from autobid_agents.env_spec import EnvSpec
from autobid_agents.online.ppo import PPO, compute_advantages, subtract_group_means
from autobid_agents.online.rollouts import make_tensor_envs
from autobid_agents.training.trainer import Trainer
from autobid_env.base.registry import make_config
from autobid_env.data import collect, read_trajectories
from tests.helpers.cuda import RejectHostAccess, requires_cuda

SMALL_MARKET = {"seats": 8, "ticks": 6, "impressions": 8000}
TINY = {"rollout_episodes": 8, "group_size": 4, "batch_size": 12, "hidden_size": 8}


@pytest.fixture(scope="module")
def market_data(tmp_path_factory):
    path = tmp_path_factory.mktemp("market") / "days.parquet"
    collect(["pacer", "random"], path, episodes=4, noise=0.2, **SMALL_MARKET)
    return read_trajectories(path)


def make_trainer(data, device="cpu", **settings):
    method = PPO(**TINY | settings)
    return Trainer(method, *method.prepare(data, torch.zeros(1, device=device).device), seed=0)


def start_update(trainer, step):
    trainer.method.before_update(trainer.network, trainer.data, trainer.spec, step)
    return trainer.method.sample(trainer.data, trainer.spec)


@pytest.mark.parametrize("gae_lambda", [0, 0.7, 1])
def test_advantages_match_their_definition(gae_lambda):
    rewards, values = np.random.default_rng(0).normal(size=(2, 5, 3))
    errors = rewards + np.r_[values[1:], np.zeros((1, 3))] - values
    expected = [sum(gae_lambda**k * errors[t + k] for k in range(5 - t)) for t in range(5)]
    actual = compute_advantages(torch.tensor(rewards), torch.tensor(values), gae_lambda)
    np.testing.assert_allclose(actual, expected)


def test_group_baseline_is_the_mean_of_the_other_episodes():
    advantages = torch.tensor([[1.0, 2.0, 6.0, 10.0, 10.0, 40.0]])
    baselines = torch.tensor([[4.0, 3.5, 1.5, 25.0, 25.0, 10.0]])
    torch.testing.assert_close(
        subtract_group_means(advantages, 3), (advantages - baselines) * 2 / 3
    )
    assert torch.equal(subtract_group_means(advantages, 1), advantages)


def test_rollout_matches_numpy_replay_of_its_actions(market_data):
    trainer = make_trainer(market_data, impression_share=0.5, action_base=8)
    trainer.data.envs.reset = reset = Mock(wraps=trainer.data.envs.reset)
    start_update(trainer, 0)
    seeds, columns = reset.call_args.kwargs["seed"], trainer.data.columns
    assert seeds == [seeds[0]] * 4 + [seeds[0] + 1] * 4
    assert max(seeds) < 2**48  # validation and evaluation use higher seeds
    envs = gym.make_vec("AutoBid-v0", 8, sample=0.5, action_base=8, **SMALL_MARKET)
    observations = envs.reset(seed=seeds)[0]
    for step in range(6):
        states = trainer.network.encode_observations(torch.from_numpy(observations))
        torch.testing.assert_close(columns["observation"][step], states)
        observations, rewards, *_ = envs.step(columns["action"][step].numpy())
        np.testing.assert_allclose(columns["reward"][step], rewards, rtol=1e-6)
    assert columns["reward"].any()
    assert len(columns["action"][0].unique()) == 8


def test_batches_cover_a_rollout_before_repeating(market_data):
    trainer = make_trainer(market_data)
    noise = torch.cat([start_update(trainer, step)["noise"] for step in range(4)])
    assert sorted(noise.flatten()) == sorted(trainer.data.columns["noise"].flatten())


def test_actor_loss_matches_clipped_gaussian_likelihood_ratio(market_data):
    torch.manual_seed(0)
    trainer = make_trainer(market_data, batch_size=48, steps=200, initial_std=0.3, final_std=0.1)
    batch, network = start_update(trainer, 100), trainer.network

    def compute_log_probs():
        return Normal(network.actor(batch["observation"]), 0.2).log_prob(batch["action"])[:, 0]

    old_log_probs = compute_log_probs()
    network.actor[-1].bias.detach().add_(0.05)
    ratios, advantages = (compute_log_probs() - old_log_probs).exp(), batch["advantage"]
    clipped = torch.where(advantages > 0, ratios.clamp(max=1.2), ratios.clamp(min=0.8))
    assert 0 < (clipped != ratios).sum() < 48
    actual = trainer.method.losses(network, batch, trainer.spec)["actor"]
    torch.testing.assert_close(actual, -(clipped * advantages).mean())


def test_rollout_reads_nothing_from_the_device(market_data):
    """The only number that reaches Python is the seed, which is drawn on the host."""
    trainer = make_trainer(market_data)
    observations, rewards = torch.ones(8, trainer.spec.observation_size), torch.ones(8)
    trainer.data.envs = Mock(num_envs=8)
    trainer.data.envs.reset.return_value = observations, {}
    trainer.data.envs.step.return_value = observations, rewards, None, None, {}
    with pytest.MonkeyPatch.context() as patch, RejectHostAccess():
        patch.setattr(torch, "randint", lambda *_: 0)
        assert start_update(trainer, 0)["reward"].shape == (12,)
    assert trainer.data.envs.step.call_count == 6


@requires_cuda
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_cuda_loop_does_not_synchronize(market_data):
    trainer = make_trainer(market_data, "cuda")
    assert trainer.data.envs.device.type == "cuda"
    trainer.run_round()
    assert trainer.graph.is_captured
    reset_result = trainer.data.envs.reset(seed=0)
    trainer.data.envs.reset = Mock(return_value=reset_result)  # it uploads seeds and checks for NaN
    torch.cuda.set_sync_debug_mode("error")
    try:
        start_update(trainer, 100)
        losses = trainer.update()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses["loss"].isfinite()


@pytest.mark.parametrize("env", ["AutoBid-MultiConstraint-v0", "AutoBid-Replay-v0"])
def test_ppo_trains_in_other_bidding_environments(env, small_log, tmp_path):
    log = {"log": str(small_log), "budget": 200, "cpa": 8}
    env_settings = log if "Replay" in env else SMALL_MARKET
    agent = autobid_agents.train(
        "ppo", tmp_path, env=env, env_settings=env_settings, episodes=2, steps=20, **TINY
    )
    assert agent.spec.action_size == (1 if "Replay" in env else 3)


def test_unsupported_environment_is_simulated_on_the_cpu(caplog):
    problem = make_config("AutoBid-TwoStage-v0", **SMALL_MARKET)
    envs = make_tensor_envs("AutoBid-TwoStage-v0", problem, 2, torch.device("cuda"))
    assert (envs.device.type, envs.config) == ("cpu", problem)
    assert "Simulating episodes on the CPU: device='cuda' supports" in caplog.text


def test_invalid_settings_are_rejected(market_data):
    with pytest.raises(ValueError, match="updates_per_rollout=30 must divide 100"):
        PPO(updates_per_rollout=30)
    with pytest.raises(ValueError, match="group_size=4 must divide rollout_episodes=6"):
        PPO(rollout_episodes=6, group_size=4)
    for env, cause in [("Feed", "only in a bidding"), ("MultiConstraint", "other features")]:
        with pytest.raises(ValueError, match=cause):
            PPO().prepare(market_data, torch.device("cpu"), EnvSpec(f"AutoBid-{env}-v0", {}))
