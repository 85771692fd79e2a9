import pickle

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest

import autobid_env
from autobid_env.base.registry import make_config
from tests.helpers.episodes import SMALL, run_episode

sb3 = pytest.importorskip("stable_baselines3")
SHORT = {**SMALL, "ticks": 4}


def test_native_vec_env_matches_dummy_vec_env():
    native = autobid_env.sb3_vec_env("AutoBid-v0", n_envs=3, seed=5, **SHORT)
    reference = sb3.common.vec_env.DummyVecEnv([lambda: gym.make("AutoBid-v0", **SHORT)] * 3)
    reference = sb3.common.vec_env.VecMonitor(reference)
    reference.seed(5)
    assert np.array_equal(native.reset(), reference.reset())
    for step in range(9):
        actual, reference_step = (
            env.step(np.full((3, 1), step / 20)) for env in (native, reference)
        )
        for info in actual[3] + reference_step[3]:
            info.get("episode", {}).pop("t", None)
            info.pop("TimeLimit.truncated", None)
        np.testing.assert_equal(actual, reference_step)


def test_one_model_learns_in_all_seats_at_once():
    env = autobid_env.sb3_vec_env(n_envs=2, controlled="all", seed=3, **SHORT)
    parallel = autobid_env.parallel_env(**SHORT)
    assert np.array_equal(env.reset()[48:], list(parallel.reset(seed=4)[0].values()))
    model = sb3.PPO("MlpPolicy", env, n_steps=4, batch_size=96, seed=0).learn(96 * 8)
    assert model.ep_info_buffer[-1]["l"] == 4
    assert model.num_timesteps == 96 * 8


@pytest.mark.parametrize(("algorithm", "observation"), [("PPO", "default"), ("SAC", "auctionnet")])
def test_model_and_zip_match_gymnasium_rollout(algorithm, observation, tmp_path):
    env = gym.make("AutoBid-v0", observation=observation, **SHORT)
    model = getattr(sb3, algorithm)("MlpPolicy", env, seed=0)
    model.save(tmp_path / "model.zip")
    table = autobid_env.evaluate([model, tmp_path / "model.zip"], episodes=1, oracle=False, **SHORT)

    def act(model_input):
        return model.predict(model_input, deterministic=True)[0]

    info = run_episode(env, int(table.seeds[0]), act, {"seat": 0})[2]
    assert table[0].means["cost"] == table[1].means["cost"] == info["cost"] > 0


def test_corrupt_zip_is_rejected(tmp_path):
    (tmp_path / "model.zip").write_bytes(b"PK")
    with pytest.raises(ValueError, match="not a complete zip"):
        autobid_env.make_policy(tmp_path / "model.zip")


def test_saved_model_keeps_action_scale_in_replay(tmp_path, small_log):
    model = sb3.PPO("MlpPolicy", autobid_env.sb3_vec_env(**SHORT), seed=0)
    model.policy.action_net.weight.data.zero_()
    model.policy.action_net.bias.data.fill_(0.5)
    model.save(tmp_path / "model.zip")
    policies = [tmp_path / "model.zip", "constant:ratio=2"]
    table = autobid_env.evaluate(policies, "AutoBid-Replay-v0", log=small_log, budget=900, cpa=3)
    assert table[0].means == table[1].means


def create_model(algorithm, policy_name, env, **kwargs):
    """Return an untrained model with weights large enough for its inputs to affect its actions."""
    library = sb3 if hasattr(sb3, algorithm) else pytest.importorskip("sb3_contrib")
    model = getattr(library, algorithm)(policy_name, env, seed=0, **kwargs)
    for parameter in model.policy.parameters():
        parameter.data.normal_(0, 0.1)
    return model


def assert_same_actions(spec, predict, env_id="AutoBid-v0"):
    """Compare `spec` with `predict` after two transfers by pickle, as to a remote worker."""
    policy = autobid_env.make_policy(spec)
    for _ in range(2):
        policy = pickle.loads(cloudpickle.dumps(policy))
    envs = gym.make_vec(env_id, 3)
    observations, _ = envs.reset(seed=0)
    policy.meet(make_config(env_id))
    policy.start(3)
    np.testing.assert_array_equal(policy.act(observations, np.arange(3), {}), predict(observations))


@pytest.mark.parametrize(
    ("algorithm", "policy_name", "env_id", "kwargs"),
    [
        ("ARS", "LinearPolicy", "AutoBid-v0", {}),
        ("ARS", "MlpPolicy", "AutoBid-v0", {}),
        ("TRPO", "MlpPolicy", "AutoBid-v0", {}),
        ("PPO", "MlpPolicy", "AutoBid-v0", {"use_sde": True}),
        ("TQC", "MlpPolicy", "AutoBid-v0", {"use_sde": True, "buffer_size": 9}),
        ("QRDQN", "MlpPolicy", "AutoBid-Feed-v0", {"buffer_size": 9}),
    ],
)
def test_model_policy_and_zip_match_predict(algorithm, policy_name, env_id, kwargs, tmp_path):
    model = create_model(algorithm, policy_name, gym.make(env_id), **kwargs)
    model.save(tmp_path / "model")
    for spec in (model, model.policy, tmp_path / "model.zip"):
        assert_same_actions(spec, lambda batch: model.predict(batch, deterministic=True)[0], env_id)


def test_recurrent_state_is_kept_per_row_and_reset_per_episode(tmp_path):
    env = gym.make("AutoBid-v0", **SHORT)
    model = create_model("RecurrentPPO", "MlpLstmPolicy", env, policy_kwargs={"n_lstm_layers": 2})
    model.save(tmp_path / "model.zip")
    policy = autobid_env.make_policy(tmp_path / "model.zip")
    policy.start(3)
    states, generator = [None] * 3, np.random.default_rng(0)
    for step, rows in enumerate([[0, 1, 2], [0, 2], [1], [0, 1, 2], [2, 0]]):
        if step == 3:
            policy.reset(np.array([2]), {}, np.array([0]))
            states[2] = None
        observations = generator.random((len(rows), *env.observation_space.shape), np.float32)
        policy.clone().act(observations, np.array(rows), {})  # must not alter the original's state
        actions = policy.act(observations, np.array(rows), {})
        for row, observation, action in zip(rows, observations, actions, strict=True):
            expected, states[row] = model.predict(observation, states[row], deterministic=True)
            np.testing.assert_allclose(action, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "kwargs"), [("A2C", {}), ("SAC", {"buffer_size": 99, "learning_starts": 99})]
)
def test_vec_normalize_statistics_are_required_and_applied(algorithm, kwargs, tmp_path):
    env = autobid_env.sb3_vec_env(seed=0, **SHORT)
    path = tmp_path / "model.zip"
    create_model(algorithm, "MlpPolicy", env, **kwargs).learn(10).save(path)
    autobid_env.make_policy(path)  # a model trained on raw observations needs no statistics

    env = sb3.common.vec_env.VecNormalize(env)
    model = create_model(algorithm, "MlpPolicy", env, **kwargs).learn(10)
    model.save(path)
    env.save(tmp_path / "stats.pkl")
    for spec in (path, type(model).load(path)):
        with pytest.raises(ValueError, match="trained under VecNormalize"):
            autobid_env.make_policy(spec)
    with pytest.raises(ValueError, match="cannot load vec_normalize"):
        autobid_env.make_policy(f"{path}:vec_normalize={path}")
    setting = f"vec_normalize={tmp_path / 'stats.pkl'}"
    for spec in (model, f"{path}:{setting}", f"{path.with_suffix('')}:{setting}"):
        assert_same_actions(
            spec, lambda batch: model.predict(env.normalize_obs(batch), deterministic=True)[0]
        )


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda env: gym.wrappers.RescaleAction(env, np.float32(0), np.float32(1)), "action space"),
        (lambda env: gym.wrappers.FrameStackObservation(env, 2), "flat vectors"),
        (gym.wrappers.NormalizeObservation, "bounds differ"),
    ],
)
def test_model_with_a_wrapped_space_is_refused(wrap, message):
    model = create_model("A2C", "MlpPolicy", wrap(gym.make("AutoBid-v0", **SHORT)))
    with pytest.raises(ValueError, match=message):
        autobid_env.evaluate(model, episodes=1, oracle=False, **SHORT)


def test_model_that_needs_action_masks_is_refused():
    model = create_model("MaskablePPO", "MlpPolicy", gym.make("AutoBid-Feed-v0"))
    with pytest.raises(ValueError, match="action_masks"):
        autobid_env.make_policy(model)
