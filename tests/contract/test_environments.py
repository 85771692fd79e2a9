"""The contract of every environment. A new id is tested here as soon as it is registered."""

import copy
import json
import os
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import autobid_env
from autobid_env.base.registry import make_config
from tests.helpers.episodes import make_action, run_episode
from tests.helpers.paths import FIXTURES, ROOT

PLAYTHROUGHS = FIXTURES / "playthroughs"
RIVAL_SETTINGS = {"AutoBid-Channels-v0": {"seats": 3}}


def make_scripted_policy(space):
    """Return a policy that depends on the whole observation, and not on the batch."""

    def act(observation):
        return make_action(space, 0.3 * np.sin(observation.astype(float).sum()))

    return act


def run_vector_episodes(envs, seed, episodes):
    """Return each environment's first episodes, in the form that `run_episode` returns."""
    act = make_scripted_policy(envs.single_action_space)
    observations = envs.reset(seed=seed)[0]
    rows = [[([first], [])] for first in observations]
    was_done = np.zeros(envs.num_envs, bool)
    while min(map(len, rows)) <= episodes:
        observations, rewards, done, _, _ = envs.step(np.array([act(o) for o in observations]))
        for env_episodes, observation, reward, has_reset in zip(
            rows, observations, rewards, was_done, strict=True
        ):
            if has_reset:
                env_episodes.append(([observation], []))
            else:
                env_episodes[-1][0].append(observation)
                env_episodes[-1][1].append(reward)
        was_done = done
    return [env_episodes[:episodes] for env_episodes in rows]


def test_gymnasium_checker_passes(env_id):
    check_env(gym.make(env_id).unwrapped)


def test_sb3_checker_passes(env_id):
    pytest.importorskip("stable_baselines3.common.env_checker").check_env(gym.make(env_id))


@pytest.mark.parametrize(("size", "threads"), [(1, 1), (3, 1), (3, 2), (2, 5)])
def test_vector_env_i_matches_single_env_with_seed_plus_i(env_id, size, threads):
    rows = run_vector_episodes(gym.make_vec(env_id, size, threads=threads), 40, episodes=2)
    env = gym.make(env_id)
    for index, env_episodes in enumerate(rows):
        for seed, (observations, rewards) in zip([40 + index, None], env_episodes, strict=True):
            single = run_episode(env, seed, make_scripted_policy(env.action_space))
            assert np.array_equal(single[0], observations)
            assert np.array_equal(single[1], rewards)
        assert not np.array_equal(env_episodes[0][0], env_episodes[1][0])


def test_workers_do_not_change_results(env_id):
    act = make_scripted_policy(gym.make(env_id).action_space)
    policy = autobid_env.FunctionPolicy(
        lambda observation: np.array([act(row) for row in observation])
    )
    episodes = make_config(env_id).recorded_episodes or make_config(env_id).episodes_per_job + 1
    one, two = (
        autobid_env.evaluate([policy] * 2, env_id, episodes, oracle=False, workers=n)
        for n in (1, 2)
    )
    assert one.to_json() == two.to_json()


def test_traffic_does_not_depend_on_actions(env_id):
    env = gym.make(env_id)
    low, high = (
        run_episode(env, 5, lambda _, a=a: make_action(env.action_space, a))[0] for a in (-1, 1)
    )
    is_exogenous = [feature.exogenous for feature in env.unwrapped.config.features()]
    assert any(is_exogenous)
    assert np.array_equal(low[: len(high), is_exogenous], high[: len(low), is_exogenous])
    assert not np.array_equal(low, high)


def test_features_are_named_documented_and_bounded(env_id):
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    for name, features in make_config(env_id).observations.items():
        env = gym.make(env_id, observation=name)
        assert len({feature.name for feature in features}) == env.observation_space.shape[0]
        for feature in features:  # the manual may write a number in a name as i
            base_name = feature.name.rpartition("/")[2]  # and omit a channel prefix
            assert re.search("`{}`".format(re.sub(r"\d+", r"(\g<0>|i|j)", base_name)), manual)
        env.action_space.seed(0)
        for act in (
            lambda _, env=env: env.action_space.sample(),
            lambda _, env=env: make_action(env.action_space, 1),
        ):
            assert all(
                observation in env.observation_space for observation in run_episode(env, 1, act)[0]
            )
    assert all(f"`{setting}`" in manual for setting in dict(make_config(env_id)))


def test_observations_hide_rival_actions(env_id):
    problem = make_config(env_id, **RIVAL_SETTINGS.get(env_id, {}))
    if problem.recorded_episodes or problem.seats == 1:
        pytest.skip("it has no live rivals; its own tests hide what the player cannot know")

    def observe_after_submit(rival_action):
        """Return the player's observations once rivals have acted, before and after the step."""
        simulator, player = problem.build(1, 1), np.zeros(1, np.int64)
        rivals = np.arange(1, problem.seats)
        simulator.reset(player, np.array([2], np.uint64), np.arange(problem.seats)[None] == 0)
        actions = np.zeros((problem.seats, problem.action_size))
        for _ in range(3):
            simulator.submit(np.r_[player, rivals], actions, problem.action_scale)
            simulator.step()
        simulator.submit(rivals, actions[1:] + rival_action, problem.action_scale)
        views = [simulator.observe(player, name) for name in problem.observations]
        before = views, simulator.feedback(player), simulator.campaigns(player)
        simulator.step()
        return before, simulator.observe(player, "default")

    (low_before, low_after), (high_before, high_after) = map(observe_after_submit, (-1, 1))
    np.testing.assert_equal(low_before, high_before)
    # The actions matter once the auctions have run, except where rivals are frozen.
    assert np.array_equal(low_after, high_after) == (problem.protocol_name == "frozen")


@pytest.mark.parametrize("batched", [False, True])
def test_info_keys_and_types_never_change(env_id, batched):
    env = gym.make_vec(env_id, 2) if batched else gym.make(env_id)
    infos = [env.reset(seed=0)[1]]
    for _ in range(env.unwrapped.config.steps + 2):
        infos.append(env.step(make_action(env.action_space, 0))[4])
    assert len({tuple((k, np.asarray(v).dtype) for k, v in info.items()) for info in infos}) == 1
    assert "episode" not in infos[0]  # RecordEpisodeStatistics adds that key


def test_copies_of_an_unseeded_env_differ(env_id):
    env = gym.make(env_id)
    for _ in range(2):  # before and after its first reset
        assert len({copy.deepcopy(env).reset()[1]["seed"] for _ in range(3)}) == 3
        env.reset()


def test_calls_from_two_threads_run_one_at_a_time(env_id):
    shared_env, reference_env = (gym.make(env_id).unwrapped for _ in range(2))
    action = make_action(shared_env.action_space, 0)
    expected_info = run_episode(reference_env, 0, lambda _: action)[2]
    shared_env.reset(seed=0)
    with ThreadPoolExecutor(2) as executor:
        results = list(executor.map(shared_env.step, [action] * (shared_env.config.steps + 2)))
    final_infos = [info for _, _, done, _, info in results if done]
    final_infos.remove(expected_info)
    assert final_infos, "steps after the last one cost nothing, and repeat the totals"
    assert all(info == expected_info | {"constraint_cost": 0} for info in final_infos)


def test_playthrough_matches_recording(env_id):
    """Record a new id with RECORD=1. A released id never changes: register a new version."""
    env = gym.make(env_id)
    actions = (make_action(env.action_space, 0.25 * np.sin(step)) for step in range(10_000))
    observations, rewards, info = run_episode(env, 2027, lambda _: next(actions))
    actual = {"observations": observations[::8].tolist(), "rewards": rewards.tolist(), "info": info}
    path = PLAYTHROUGHS / f"{env_id}.json"
    if os.environ.get("RECORD"):
        path.write_text(json.dumps(actual) + "\n")
    recorded = json.loads(path.read_text())
    assert {key: info[key] for key in recorded["info"]} == pytest.approx(recorded["info"], rel=1e-6)
    for name in ("observations", "rewards"):
        np.testing.assert_allclose(actual[name], recorded[name], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("batched", [False, True])
def test_invalid_action_is_rejected_without_changing_state(env_id, batched):
    first, second = (gym.make_vec(env_id, 2) if batched else gym.make(env_id) for _ in range(2))
    valid_action = np.array(make_action(first.action_space, 0), np.float32)
    partly_nan = valid_action.copy()
    partly_nan.flat[-1] = np.nan
    for env in (first, second):
        env.reset(seed=0)
        env.step(valid_action)
    for invalid_action, cause in [
        (partly_nan, "NaN"),
        (valid_action + np.inf, "infinite"),
        (np.zeros((5, 7)), "shape"),
        (valid_action.astype(str), "numbers"),
    ]:
        with pytest.raises(ValueError, match=cause):
            first.step(invalid_action)
    for actual, expected in zip(
        first.step(valid_action)[:3], second.step(valid_action)[:3], strict=True
    ):
        assert np.array_equal(actual, expected)


def test_out_of_bounds_action_is_clipped(env_id):
    env = gym.make(env_id)
    if env.unwrapped.config.choices:
        pytest.skip("its actions are discrete, and one out of range is refused")
    for end in (env.action_space.low, env.action_space.high):
        at_bound, past_bound = (
            run_episode(env, 0, lambda _, a=action: a) for action in (end, end * 1e30)
        )
        assert np.array_equal(at_bound[0], past_bound[0])


def test_unknown_setting_error_suggests_nearest_name(env_id):
    for make in (gym.make, gym.make_vec):
        with pytest.raises(ValueError, match=r"'seets'\. Did you mean 'seats'"):
            make(env_id, seets=3)


def test_invalid_setting_error_names_the_setting(env_id):
    for name in dict(make_config(env_id)):
        negative = -1e7 if name.endswith(("logit", "ad_price")) else -1  # those two may be below 0
        for value in (negative, float("nan"), "nonsense", True):
            if value is True and isinstance(getattr(make_config(env_id), name), bool):
                continue
            with pytest.raises(ValueError, match=f"{name.removesuffix('s')}|nonsense"):
                gym.make(env_id, **{name: value})


def test_market_too_large_for_memory_is_rejected(env_id):
    with pytest.raises(ValueError, match=r"too large for memory|takes no seats"):
        gym.make(env_id, seats=10**12)
    with pytest.raises(ValueError, match="too large for memory"):
        gym.make_vec(env_id, 10**10)


@pytest.mark.parametrize("batched", [False, True])
def test_returned_arrays_are_never_modified(env_id, batched):
    env = gym.make_vec(env_id, 2) if batched else gym.make(env_id)
    returned = [env.reset(seed=0)]
    copies = copy.deepcopy(returned)
    for _ in range(env.unwrapped.config.steps + 2):
        returned.append(env.step(make_action(env.action_space, 0)))
        copies.append(copy.deepcopy(returned[-1]))
    env.reset(seed=1)
    np.testing.assert_equal(returned, copies)


def test_step_after_termination_changes_nothing(env_id):
    env = gym.make(env_id)
    observations, _, info = run_episode(env, 0, make_scripted_policy(env.action_space))
    stepped = env.step(make_action(env.action_space, 1))
    info["constraint_cost"] = 0  # It belongs to one step, as the reward does.
    np.testing.assert_equal(stepped, (observations[-1], 0, True, False, info))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_in_mid_episode_matches_original(env_id, clone):
    env = gym.make(env_id)
    action = make_action(env.action_space, 0)
    env.reset(seed=0)
    env.step(action)
    other = clone(env)
    np.testing.assert_equal(
        [other.step(action) for _ in range(30)], [env.step(action) for _ in range(30)]
    )
