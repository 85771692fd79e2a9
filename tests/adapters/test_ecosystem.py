"""The environments and exports inside third-party libraries."""

import gc

import gymnasium as gym
import numpy as np
import pytest

import autobid_env
from autobid_env import data
from tests.helpers.episodes import SMALL, run_episode

SHORT = {**SMALL, "ticks": 4}
pytestmark = pytest.mark.filterwarnings("ignore:::(torchrl|tensordict|minari|supersuit|d3rlpy).*")


@pytest.fixture
def minari(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return pytest.importorskip("minari")


def test_supersuit_copies_run_different_episodes():
    supersuit = pytest.importorskip("supersuit")
    env = supersuit.pettingzoo_env_to_vec_env_v1(autobid_env.parallel_env(controlled=[0], **SHORT))
    observations, _ = supersuit.concat_vec_envs_v1(env, 3).reset()
    assert len(np.unique(observations, axis=0)) == 3


def test_episode_statistics_wrapper_runs_on_every_env(env_id):
    env = gym.wrappers.RecordEpisodeStatistics(gym.make(env_id))
    _, rewards, info = run_episode(env, 0, lambda _: env.action_space.sample())
    assert info["episode"]["r"] == pytest.approx(rewards.sum())


def test_torchrl_rollout_of_parallel_env_ends_with_its_score():
    env = autobid_env.parallel_env(controlled=[3], **SHORT)
    wrapper = pytest.importorskip("torchrl.envs").PettingZooWrapper(env, categorical_actions=False)
    (group,) = wrapper.group_map
    steps = wrapper.rollout(10)["next", group]
    assert len(steps) == 4
    expected = steps["reward"].sum().item()
    assert steps["info", "expected_score"][-1].item() == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_torchrl_rollout_of_vector_env_spans_episodes():
    envs = gym.make_vec("AutoBid-v0", 2, autoreset_mode="SameStep", **SHORT)
    wrapper = pytest.importorskip("torchrl.envs").GymWrapper(envs)
    done = wrapper.rollout(9, break_when_any_done=False)["next", "done"]
    assert done[..., 0].tolist() == [[step % 4 == 3 for step in range(9)]] * 2


@pytest.mark.filterwarnings("ignore:Implicitly cleaning up:ResourceWarning")  # Minari's directory
def test_minari_collector_records_infos(minari):
    env = minari.DataCollector(gym.make("AutoBid-v0", **SHORT), record_infos=True)
    info = run_episode(env, 0)[2]
    (episode,) = env.create_dataset("test/infos-v0")
    assert episode.infos["cost"].tolist() == [0, 0, 0, 0, info["cost"]]
    del env
    gc.collect()


def test_minari_export_recovers_an_env_that_reproduces_the_data(minari, tmp_path):
    path = tmp_path / "data.parquet"
    data.collect(["constant"], path, episodes=1, seat=5, noise=0.2, **SHORT)
    data.to_minari(path, "test/export-v0", action_base=8)
    dataset = minari.load_dataset("test/export-v0")
    (episode,), (seed,) = dataset, data.read_trajectories(path).metadata["seeds"]
    actions = iter(episode.actions)
    rewards = run_episode(dataset.recover_environment(), seed, lambda _: next(actions))[1]
    assert rewards == pytest.approx(episode.rewards, rel=1e-3)


@pytest.mark.parametrize(
    ("policy", "env_id", "settings", "expected_space", "expected_size"),
    [
        ("constant", "AutoBid-v0", SHORT, "CONTINUOUS", 1),
        ("fixed-slots", "AutoBid-Feed-v0", {}, "DISCRETE", 32),
    ],
)
def test_d3rlpy_gets_the_action_space(
    policy, env_id, settings, expected_space, expected_size, tmp_path
):
    d3rlpy = pytest.importorskip("d3rlpy")
    data.collect([policy], tmp_path / "data.parquet", env_id, 2, **settings)
    info = d3rlpy.dataset.MDPDataset(**data.to_d3rlpy(tmp_path / "data.parquet")).dataset_info
    assert (info.action_space.name, info.action_size) == (expected_space, expected_size)
