"""`gym.make` and `gym.make_vec`."""

import multiprocessing
import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import autobid_env
from autobid_env.base.registry import make_config
from tests.helpers.episodes import SMALL, run_episode

SHORT = {**SMALL, "ticks": 3}


def test_import_loads_no_heavy_library():
    modules = ["torch", "stable_baselines3", "ray", "pettingzoo", "pandas", "pyarrow", "matplotlib"]
    code = f"import sys, autobid_env; print([name for name in {modules} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_prefixed_id_works_without_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    code = "import gymnasium; print(gymnasium.make('autobid_env:AutoBid-v0').reset(seed=0)[0][0])"
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"1.0\n"


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_native_vector_env_matches_sync_vector_env(mode):
    native = gym.make_vec("AutoBid-v0", 3, autoreset_mode=mode, **SHORT)
    reference = gym.make_vec("AutoBid-v0", 3, "sync", {"autoreset_mode": mode}, **SHORT)
    np.testing.assert_equal(native.reset(seed=7), reference.reset(seed=7))
    for step in range(10):
        actions = np.full((3, 1), step / 20, np.float32)
        actual, expected = native.step(actions), reference.step(actions)
        np.testing.assert_equal(*(list(s[4].pop("final_obs", [])) for s in (actual, expected)))
        np.testing.assert_equal(actual, expected)
        if step == 4:
            mask = np.array([True, False, True])
            np.testing.assert_equal(
                *(e.reset(options={"reset_mask": mask}) for e in (native, reference))
            )


def test_episode_statistics_wrapper_sums_to_score():
    envs = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("AutoBid-v0", 2, **SHORT))
    envs.reset(seed=0)
    info = [envs.step(np.zeros((2, 1), np.float32)) for _ in range(3)][-1][4]
    assert info["episode"]["r"] == pytest.approx(info["expected_score"])


def test_seat_is_sampled_and_info_seed_reproduces_episode():
    env = gym.make("AutoBid-v0", **SHORT)
    assert len({env.reset(seed=seed)[1]["seat"] for seed in range(400)}) == 48
    assert env.reset(options={"seat": 7})[1]["seat"] == 7
    observation, info = env.reset()
    assert np.array_equal(env.reset(seed=info["seed"])[0], observation)


@pytest.mark.parametrize(
    ("kwargs", "cause"),
    [
        ({"options": {"seat": 48}}, "seat must be from 0 to 47"),
        ({"options": {"seat": 1.5}}, "seat must be"),
        ({"options": {"set": 1}}, "Did you mean 'seat'"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_invalid_reset_is_rejected(kwargs, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make("AutoBid-v0").reset(**kwargs)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"seat": 48}, "from 0 to 47"),
        ({"goal": "cheap"}, "cost-cap"),
        ({"rivals": "paser"}, "Did you mean 'pacer'"),
        ({"rivals": "pacer:gian=1"}, "Did you mean 'gain'"),
        ({"rivals": []}, "at least one"),
        ({"reserve": [0.1, 0.2]}, "2 entries for 48 seats"),
        ({"budget": [1, -2], "seats": 2}, "greater than"),
        ({"ticks": 10**12}, "memory"),
        ({"impressions": 10**15}, "impressions"),
        ({"threads": 0}, "threads"),
    ],
)
def test_invalid_settings_are_rejected(settings, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make_vec("AutoBid-v0", **settings)


def test_step_before_reset_is_rejected():
    with pytest.raises(gym.error.ResetNeeded):
        gym.make_vec("AutoBid-v0", 1).step(np.zeros((1, 1)))
    with pytest.raises(gym.error.ResetNeeded):
        gym.make_vec("AutoBid-v0", 2).reset(options={"reset_mask": np.array([True, False])})


def test_render_shows_current_episode():
    env = gym.make("AutoBid-v0", render_mode="rgb_array", **SHORT)
    env.reset(seed=0)
    empty = env.render()
    run_episode(env, 0)
    assert (empty.dtype, empty.shape[2]) == (np.uint8, 3)
    assert (env.render() != empty).any()
    env.reset()
    assert (env.render() == empty).all()


def step_on_threads(queue=None):
    envs = gym.make_vec("AutoBid-v0", 4, threads=2, **SMALL)
    envs.reset(seed=0)
    rewards = envs.step(np.ones((4, 1)))[1].tolist()
    return queue.put(rewards) if queue else rewards


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_threads_work_in_a_forked_child():
    expected, context = step_on_threads(), multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=step_on_threads, args=(queue,), daemon=True)
    child.start()
    assert queue.get(timeout=60) == expected
    child.join()


def test_failing_rival_is_named():
    def nan_policy(observations):
        return np.full(len(observations), np.nan)

    env = gym.make("AutoBid-v0", rivals=["pacer", nan_policy])
    env.reset(seed=12)
    with pytest.raises(autobid_env.PolicyError, match=r"'nan_policy' failed on seed 12.*NaN"):
        env.step(np.zeros(1))


@pytest.mark.parametrize("env_id", ["AutoBid-Channels-v0", "AutoBid-Platforms-v0"])
def test_render_treats_names_as_plain_text(env_id):
    setting = "channels" if "Channels" in env_id else "platforms"
    first, *others = (dict(entry) for entry in getattr(make_config(env_id), setting))
    env = gym.make(
        env_id, render_mode="rgb_array", **{setting: [first | {"name": "Tier $$"}, *others]}
    )
    env.reset(seed=0)
    env.step(env.action_space.high)
    assert env.render().shape[2] == 3
