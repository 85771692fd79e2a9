"""The planner: its surrogate against the simulator, and its training."""

import numpy as np
import pytest
import torch

import autobid_agents
import autobid_env
from autobid_agents.checkpoints.manifest import read_manifest
from autobid_agents.planner.augmentation import scale_cpa_limits, scale_values
from autobid_agents.planner.features import AUTOMATIC_STRICTNESS
from autobid_agents.planner.method import Planner
from autobid_agents.planner.surrogate import SurrogateRollout
from autobid_agents.training import run as training
from autobid_agents.training.trainer import Trainer
from autobid_env import data
from autobid_env.base.rollout import run_episodes
from autobid_env.base.seats import SeatAssignment
from autobid_env.base.seeds import make_seed_list
from autobid_env.bidding.observations import DEFAULT
from autobid_env.bidding.oracle import ConstantMultiplierPolicy

SHORT_EPISODE = {"ticks": 6, "impressions": 20_000}
TINY_SETTINGS = {
    "hidden_size": 16,
    "hidden_state_size": 2,
    "rollout_episodes": 64,
    "batch_size": 32,
    "impression_share": 1,
    "episodes": 0,
}
MULTI_CONSTRAINT_ID = "AutoBid-MultiConstraint-v0"


def collect_dataset(directory, env="AutoBid-v0", **settings):
    data.collect(
        ["pacer", "random"], directory / "episodes.parquet", env, 2, **SHORT_EPISODE | settings
    )
    return directory / "episodes.parquet"


@pytest.fixture(scope="module")
def dataset_path(tmp_path_factory):
    return collect_dataset(tmp_path_factory.mktemp("days"))


def prepare_planner(path, **settings):
    method = Planner(
        rollout_episodes=16, impression_share=1, hidden_size=16, hidden_state_size=2, **settings
    )
    spec, dataset = method.prepare(data.read_trajectories(path), torch.device("cpu"))
    torch.manual_seed(0)
    network = method.network(spec)
    network["output_weight"].data.normal_(std=0.1)
    return method, spec, dataset, network


def make_rollout(dataset, curves=None):
    (pool,) = dataset.pools
    delay_params, rng = pool.delay_params.repeat(16), np.random.default_rng(0)
    strictnesses = np.full(16, AUTOMATIC_STRICTNESS)
    return SurrogateRollout(
        dataset.problem, dataset.grid, curves or pool.curves, delay_params, strictnesses, rng
    )


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("AutoBid-v0", {"bias": 1.2}),
        ("AutoBid-v0", {"prediction_bias_std": 0.2, "forecast": "noisy", "price_feedback": False}),
        ("AutoBid-v0", {"forecast": "none"}),
        ("AutoBid-v0", {"days": 2}),
        (MULTI_CONSTRAINT_ID, {}),
    ],
)
def test_surrogate_matches_simulator(env, settings, tmp_path):
    path = collect_dataset(tmp_path, env, impressions=200_000, **settings)
    _, spec, dataset, _ = prepare_planner(path, num_multipliers=24)
    action, observations = [np.log(1.1) / np.log(4), 0, 0][: spec.action_size], []

    def record_and_act(observation):
        observations.append(observation)
        return np.tile(action, (len(observation), 1))

    seeds, problem = make_seed_list("training", 1, 16), dataset.problem
    seats = problem.get_player_seats(seeds)[:, None, None]
    assignment = SeatAssignment([autobid_env.FunctionPolicy(record_and_act)], seats)
    expected = run_episodes(problem, assignment, seeds)["expected_score"].ravel()
    rollout = make_rollout(dataset)
    exogenous = [index for index, feature in enumerate(DEFAULT) if feature.exogenous]
    for observation in observations:
        actual = rollout._simulator.observe()[:, 0]
        assert actual[:, exogenous] == pytest.approx(observation[:, exogenous], abs=1e-5)
        outputs, _ = rollout.step(np.full(16, np.log(1.1)))
    assert np.abs(outputs[:, rollout.total_count] - expected).sum() < 0.04 * expected.sum()


def test_prediction_noise_is_measured_as_the_bias_of_the_wins(tmp_path):
    settings = {"prediction_noise_std": 0.3, "goal": "lowest-cost"}
    _, _, dataset, _ = prepare_planner(collect_dataset(tmp_path, **settings), num_multipliers=24)
    curves, problem = dataset.pools[0].curves, dataset.problem.model_copy(update={"budget": 1e9})
    curves.initial_seats["stats"]["budget"] = 1e9
    seeds, log_ratios = make_seed_list("training", 1, 16), curves.grid_centers[:, 0]
    seats = problem.get_player_seats(seeds)[:, None, None]
    assignment = SeatAssignment([ConstantMultiplierPolicy(log_ratios / np.log(4))], seats)
    expected = run_episodes(problem, assignment, seeds)["expected_score"].ravel()
    rollout = make_rollout(dataset)
    for _ in range(6):
        outputs, _ = rollout.step(log_ratios)
    assert curves.value_biases.mean() > 1.1
    assert outputs[:, rollout.total_count] == pytest.approx(expected, rel=0.04)


def test_compiled_policy_matches_torch_network(tmp_path, monkeypatch):
    path = collect_dataset(tmp_path, goal="lowest-cost")  # so that conversions have no effect
    method, spec, dataset, network = prepare_planner(path)
    network["time_embedding"].data.normal_()
    rollout, policy, rows = make_rollout(dataset), method.agent(network, spec), np.arange(16)
    policy.start(16)
    policy.reset(rows, rollout.curves.initial_seats["stats"], rows)
    simulator, step, errors = rollout._simulator, rollout.step, []

    def compare_and_step(log_ratios):
        cost, value = (totals[:, 0] for totals in simulator.get_last_totals())
        feedback = {"cost": cost, "value": value, "conversions": value}
        actions = policy.act(simulator.observe()[:, 0], rows, feedback)
        errors.append(actions[:, 0] * np.log(policy.action_scale) - log_ratios)
        return step(log_ratios)

    monkeypatch.setattr(rollout, "step", compare_and_step)
    method.run_rollout(network, rollout)
    assert errors == pytest.approx(np.zeros((6, 16)), abs=1e-5)


def test_gradient_predicts_loss_change_of_small_step(tmp_path, monkeypatch):
    """The gradient omits the path through the memory, which takes three ticks to have an effect."""
    monkeypatch.setattr("autobid_agents.planner.method.MAX_ACTION_GRADIENT", np.inf)
    method, spec, dataset, network = prepare_planner(collect_dataset(tmp_path, ticks=2))

    def compute_loss():
        return method.losses(network, make_rollout(dataset), spec)["loss"]

    (initial_loss := compute_loss()).backward()
    squared_norm = sum(weight.grad.square().sum() for weight in network.parameters())
    for weight in network.parameters():
        weight.data -= 1e-3 / squared_norm * weight.grad
    assert (initial_loss - compute_loss()).item() == pytest.approx(1e-3, rel=0.1)


def test_scaled_values_with_inversely_scaled_cpa_give_scaled_scores(tmp_path):
    method, _, dataset, network = prepare_planner(collect_dataset(tmp_path, goal="lowest-cost"))
    curves = dataset.pools[0].curves.select_episodes(np.arange(16))
    scale_values(curves, np.full((16, 6), 7.0))
    scale_cpa_limits(curves, np.full(16, 1 / 7))
    original, scaled = (
        method.run_rollout(network, make_rollout(dataset, c))[0].tolist() for c in (None, curves)
    )
    assert scaled == pytest.approx(7 * np.array(original), rel=1e-3)


def test_default_training_covers_every_pricing_rule(tmp_path):
    sizes = {"rollout_episodes": 2, "num_multipliers": 4, "impression_share": 0.01, "batch_size": 4}
    autobid_agents.train("planner", tmp_path, steps=10, **TINY_SETTINGS | sizes)
    assert {"gsp", "first-price"} <= set(read_manifest(tmp_path).pricing_rules)


def test_general_training_rejects_other_environment(dataset_path):
    with pytest.raises(ValueError, match="general=True trains over its own markets"):
        prepare_planner(dataset_path, general=True)


def test_short_training_outscores_heuristics(dataset_path, tmp_path):
    agent = autobid_agents.train(
        "planner", tmp_path, dataset_path, steps=200, **TINY_SETTINGS | {"rollout_episodes": 256}
    )
    table = autobid_env.evaluate(
        [agent, "pacer", "constant"], episodes=96, oracle=False, **SHORT_EPISODE
    )
    assert min(table.difference(0, 1).low, table.difference(0, 2).low) > 0


def test_trains_in_every_bidding_environment(env_id, tmp_path):
    sizes = {"ticks": 6} if "Replay" in env_id else SHORT_EPISODE
    if any(name in env_id for name in ("Feed", "Channels", "Platforms")):
        with pytest.raises(ValueError, match="another problem"):
            autobid_agents.train("planner", tmp_path, env=env_id, **TINY_SETTINGS)
        return
    env_arguments = {"env": env_id, "env_settings": sizes}
    agent = autobid_agents.train(
        "planner", tmp_path, steps=3, **env_arguments, **TINY_SETTINGS | {"rollout_episodes": 4}
    )
    assert autobid_env.evaluate(agent, env_id, 4, oracle=False, **sizes)[0].means["cost"] > 0


def test_resumed_run_reaches_identical_weights(dataset_path, tmp_path, monkeypatch):
    settings = TINY_SETTINGS | {"steps": 110, "batch_size": 4, "rollout_episodes": 8}
    autobid_agents.train("planner", tmp_path / "uninterrupted", dataset_path, **settings)
    with monkeypatch.context() as patch:
        update = Trainer.update
        patch.setattr(training, "SAVE_SECONDS", 0)
        patch.setattr(Trainer, "update", lambda self: update(self) if self.step < 105 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            autobid_agents.train("planner", tmp_path / "resumed", dataset_path, **settings)
    autobid_agents.train("planner", tmp_path / "resumed", dataset_path, **settings)
    assert (
        read_manifest(tmp_path / "uninterrupted").files == read_manifest(tmp_path / "resumed").files
    )


def test_rejects_other_observation_set(tmp_path):
    path = collect_dataset(tmp_path, observation="auctionnet")
    with pytest.raises(ValueError, match="default observation"):
        autobid_agents.train("planner", tmp_path / "run", path)


def test_surrogate_rejects_wrong_action_shape(dataset_path):
    with pytest.raises(ValueError, match="log_ratios and total_offsets must have shapes"):
        make_rollout(prepare_planner(dataset_path)[2]).step(np.zeros(17))
