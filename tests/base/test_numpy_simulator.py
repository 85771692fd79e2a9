"""An environment that implements only the required members works in every API."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import autobid_env
from autobid_env import Feature, FunctionPolicy, NumpySimulator, Problem, data
from autobid_env.base.registry import ENVIRONMENTS
from tests.helpers.commands import run_script
from tests.helpers.paths import FIXTURES

ENV_ID = "Tracking-v0"


class TrackingSimulator(NumpySimulator):
    """The reward is minus the distance from the action to a target, which is seed mod 2."""

    def __init__(self, config, num_envs):
        super().__init__(config, num_envs)
        self.targets = np.zeros(num_envs)

    def reset_envs(self, env_indices, seeds):
        self.targets[env_indices] = seeds % 2

    def step_envs(self, env_indices, actions):
        return -abs(actions[:, 0] - self.targets[env_indices])

    def observe(self, env_indices, observation):
        return np.float32(self.targets[env_indices, None])


class TrackingProblem(Problem):
    def build(self, num_envs, thread_count):
        return TrackingSimulator(self, num_envs)

    @property
    def steps(self):
        return 3

    @property
    def observations(self):
        return {"default": (Feature("target", 0, 1, "The best action"),)}


POLICIES = {
    "exact": lambda observations: observations,
    "lowest": lambda observations: np.full(len(observations), -5),  # it is clipped to -1
}


@pytest.fixture(autouse=True)
def registered_environment():
    builtin_ids = set(ENVIRONMENTS)
    autobid_env.register(ENV_ID, TrackingProblem)
    yield
    for env_id in ENVIRONMENTS.keys() - builtin_ids:
        del ENVIRONMENTS[env_id], gym.registry[env_id]


def test_six_members_are_abstract():
    assert Problem.__abstractmethods__ == {"build", "steps", "observations"}
    assert NumpySimulator.__abstractmethods__ == {"reset_envs", "step_envs", "observe"}


def test_gymnasium_env_passes_checker_and_reports_return():
    env = gym.make(ENV_ID)
    check_env(env.unwrapped)
    env.reset(seed=1)
    transitions = [env.step(np.float32([action]))[1:] for action in (0, 0.5, -1)]
    assert [transition[:2] for transition in transitions] == [(-1, 0), (-0.5, 0), (-2, 1)]
    assert transitions[-1][-1]["reward"] == -3.5


def test_vector_env_resets_return_between_episodes():
    envs = gym.make_vec(ENV_ID, num_envs=4)
    observations, _ = envs.reset(seed=0)
    assert observations[:, 0].tolist() == [0, 1, 0, 1]
    for _ in range(2):
        expected_returns = -3 * observations[:, 0]
        for _ in range(3):
            *_, terminated, _, info = envs.step(np.zeros((4, 1)))
        assert terminated.all()
        assert np.array_equal(info["reward"], expected_returns)
        observations, rewards, *_ = envs.step(np.zeros((4, 1)))
        assert not rewards.any()


def test_parallel_env_steps_the_single_seat():
    env = autobid_env.parallel_env(ENV_ID)
    env.reset(seed=1)
    assert list(env.step(dict.fromkeys(env.agents, np.float32([0])))[1].values()) == [-1]


def test_evaluation_ranks_by_return_and_writes_report(tmp_path):
    table = autobid_env.evaluate(POLICIES, ENV_ID, episodes=10)
    assert [row.means["reward"] for row in table] == [0, -4.5]
    assert [row.of_oracle for row in table] == [None, None]
    table.save(tmp_path / "report.html")
    assert "-4.50" in (tmp_path / "report.html").read_text()


def test_default_plot_shows_negative_rewards():
    env = gym.make(ENV_ID, render_mode="rgb_array")
    env.reset(seed=1)
    for action in (0, 0.5, -1):
        env.step(np.float32([action]))
    frame = env.render().astype(int)
    line_rows = np.flatnonzero((frame[..., 2] - frame[..., 0] > 100).any(axis=1))
    assert np.ptp(line_rows) > len(frame) / 3


def test_collection_stores_applied_actions_and_rewards(tmp_path):
    path = tmp_path / "out.parquet"
    assert data.collect(POLICIES, path, ENV_ID, episodes=6) == 6
    file = data.read_trajectories(path)
    targets = file["observation"][:, 0]
    expected_actions = np.where(file["policy"] == "exact", targets, -1)
    assert np.array_equal(file.actions()[:, 0], expected_actions)
    assert np.array_equal(file["reward"], -abs(expected_actions - targets))


def test_discrete_episode_can_end_early(tmp_path):
    class StoppingSimulator(TrackingSimulator):
        def step_envs(self, env_indices, actions):
            self.done[env_indices] = actions[:, 0] == 1
            return np.array([10, 20])[actions[:, 0]]

    class StoppingProblem(TrackingProblem):
        def build(self, num_envs, thread_count):
            return StoppingSimulator(self, num_envs)

        @property
        def choices(self):
            return 2

    autobid_env.register("Stopping-v0", StoppingProblem)
    table = autobid_env.evaluate(POLICIES["exact"], "Stopping-v0", episodes=4)
    assert np.array_equal(table[0].totals["reward"], np.where(table.seeds % 2, 20, 30))
    data.collect(POLICIES["exact"], tmp_path / "out.parquet", "Stopping-v0", episodes=2)
    assert sorted(data.read_trajectories(tmp_path / "out.parquet").actions()) == [0, 0, 0, 1]


def test_unsupported_requests_name_their_cause(monkeypatch):
    with pytest.raises(ValueError, match="needs seats=1, not seats=2"):
        gym.make(ENV_ID, seats=2)
    with pytest.raises(ValueError, match="defines no oracle"):
        autobid_env.tournament(POLICIES["exact"], ENV_ID, episodes=1, oracle=True)
    with pytest.raises(ValueError, match="has action_scale='multiplier'"):
        autobid_env.evaluate(FunctionPolicy(abs, action_scale="multiplier"), ENV_ID, episodes=1)
    monkeypatch.setattr(TrackingSimulator, "step_envs", lambda self, indices, actions: actions)
    with pytest.raises(ValueError, match=r"rewards of shape \(2,\), not \(2, 1\)"):
        autobid_env.evaluate(POLICIES["exact"], ENV_ID, episodes=2)


def test_released_manual_example_runs_unchanged(tmp_path):
    script = shutil.copy(FIXTURES / "own-environment-0.1.0.txt", tmp_path / "example.py")
    run_script(script, cwd=tmp_path)
    assert len(data.read_trajectories(tmp_path / "days.parquet")) == 8 * 24
