"""`gym.make_vec` with several controlled seats per market."""

import gymnasium as gym
import numpy as np
import pytest

from autobid_env import parallel_env

SMALL_MARKET = {"impressions": 5000, "seats": 4, "ticks": 3}


@pytest.mark.parametrize("controlled", ["all", [3, 1]])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_rows_match_pettingzoo_markets(controlled, mode):
    settings = {"controlled": controlled, **SMALL_MARKET}
    envs = gym.make_vec("AutoBid-v0", 2, autoreset_mode=mode, **settings)
    markets, rng = [parallel_env(**settings) for _ in range(2)], np.random.default_rng(0)
    agents = markets[0].possible_agents

    def stack_rows(results, index):
        return [result[index][agent] for result in results for agent in agents]

    observations = envs.reset(seed=5)[0]
    assert observations in envs.observation_space
    results = [market.reset(seed=5 + index) for index, market in enumerate(markets)]
    np.testing.assert_equal(observations, stack_rows(results, 0))
    for _ in range(3):
        actions = rng.uniform(-0.2, 0.2, (2, len(agents), 1))
        observations, *arrays, info = envs.step(actions.reshape(-1, 1))
        results = [
            market.step(dict(zip(agents, market_actions, strict=True)))
            for market, market_actions in zip(markets, actions, strict=True)
        ]
        if "final_obs" in info:
            reset_observations = observations
            observations, info = np.stack(info["final_obs"]), info["final_info"]
        for index, array in enumerate([observations, *arrays]):
            np.testing.assert_equal(array, stack_rows(results, index))
        for name in results[0][4][agents[0]]:
            assert info[name].tolist() == [row[name] for row in stack_rows(results, 4)]
    if mode == "NextStep":
        reset_observations, rewards, terminated, *_ = envs.step(actions.reshape(-1, 1))
        assert not rewards.any()
        assert not terminated.any()
    np.testing.assert_equal(reset_observations, stack_rows([m.reset() for m in markets], 0))


def test_episode_statistics_wrapper_sums_each_seat():
    envs = gym.make_vec("AutoBid-v0", 2, controlled="all", **SMALL_MARKET)
    envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    envs.reset(seed=0)
    info = [envs.step(np.zeros((8, 1))) for _ in range(3)][-1][4]
    assert info["episode"]["r"] == pytest.approx(info["expected_score"])


def test_reset_mask_selects_whole_markets():
    envs = gym.make_vec("AutoBid-v0", 2, controlled=[0, 1], **SMALL_MARKET)
    seeds = envs.reset(seed=0)[1]["seed"]
    envs.reset(options={"reset_mask": np.array([False, False, True, True])})
    assert (envs.step(np.zeros((4, 1)))[4]["seed"] == seeds).tolist() == [True, True, False, False]
    with pytest.raises(ValueError, match="all rows of a market"):
        envs.reset(options={"reset_mask": np.array([True, False, True, True])})
    with pytest.raises(ValueError, match="controlled"):
        envs.reset(options={"seat": 2})
