"""`parallel_env`."""

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo import test as checks
from pettingzoo.utils import parallel_to_aec

from autobid_env import parallel_env
from tests.helpers.episodes import SMALL, run_episode

SHORT = {**SMALL, "ticks": 5}


def run_parallel_episode(env, seed, action=0.1):
    steps = [env.reset(seed=seed)]
    while env.agents:
        steps.append(env.step(dict.fromkeys(env.agents, np.float32([action]))))
    return steps


def test_parallel_api_checks_pass(env_id):
    checks.parallel_api_test(parallel_env(env_id), num_cycles=100)
    checks.parallel_seed_test(lambda: parallel_env(env_id))


def test_aec_api_checks_pass():
    def make_aec_env(**settings):
        return parallel_to_aec(parallel_env(**SHORT, **settings))

    checks.api_test(make_aec_env(), num_cycles=500)
    checks.seed_test(make_aec_env)
    checks.state_test(make_aec_env(), parallel_env(**SHORT))


def test_render_accepts_rllib_mode_argument():
    env = parallel_env(render_mode="rgb_array", **SHORT)
    run_parallel_episode(env, 0)
    assert env.render("rgb_array").shape[2] == 3


def test_single_seat_matches_gymnasium():
    steps = run_parallel_episode(parallel_env(controlled=[13], **SMALL), 4)
    env = gym.make("AutoBid-v0", seat=13, **SMALL)
    observations, rewards, info = run_episode(env, 4, lambda _: np.float32([0.1]))
    assert np.array_equal([step[0]["seat_13"] for step in steps], observations)
    assert np.array_equal([step[1]["seat_13"] for step in steps[1:]], rewards)
    assert steps[-1][4] == {"seat_13": info}


def test_agent_matches_equivalent_rival():
    all_infos = run_parallel_episode(parallel_env(**SMALL), 4, action=0)[-1][4]
    controlled_infos = run_parallel_episode(
        parallel_env(controlled=[30, 2], rivals="constant", **SMALL), 4, action=0
    )[-1][4]
    assert len(all_infos) == 48
    assert controlled_infos == {agent: all_infos[agent] for agent in ("seat_30", "seat_2")}


def test_each_seat_has_separate_goal_and_reward():
    goals = ["cost-cap", "lowest-cost", "target-cost"]
    steps = run_parallel_episode(parallel_env(seats=3, slots=1, goal=goals, **SMALL), 0, action=0.7)
    for agent, info in steps[-1][4].items():
        assert sum(step[1][agent] for step in steps[1:]) == pytest.approx(info["expected_score"])
        assert (info["expected_score"] == info["expected_conversions"]) == (agent == "seat_1")


def test_state_includes_uncontrolled_seats():
    env = parallel_env(controlled=[5], **SHORT)
    observations, _ = env.reset(seed=0)
    assert env.state() in env.state_space
    assert np.array_equal(env.state().reshape(48, -1)[5], observations["seat_5"])


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        ({"seat_0": [0]}, "no action for seat_1"),
        ({"seat_0": [0], "seat_1": [0], "seat_9": [0]}, "no agent 'seat_9'"),
        ({"seat_0": [0], "seat_1": [np.nan]}, "seat_1's action is NaN"),
        ({"seat_0": [0, 1], "seat_1": [0]}, "seat_0's action must be numbers of shape"),
        ([0, 0], "dict"),
    ],
)
def test_invalid_action_error_names_the_agent(actions, cause):
    env = parallel_env(controlled=[0, 1], **SHORT)
    env.reset(seed=0)
    before = env.state()
    with pytest.raises(ValueError, match=cause):
        env.step(actions)
    assert np.array_equal(env.state(), before)


@pytest.mark.parametrize("controlled", [[], [48], [1, 1], [0.5], "some", True, [False, True]])
def test_invalid_controlled_seats_are_rejected(controlled):
    with pytest.raises(ValueError, match="controlled must be"):
        parallel_env(controlled=controlled)
