"""The information in an observation."""

import numpy as np

from autobid_env.base.registry import make_config

from .reference import (
    ENV_ID,
    make_reset_simulator,
)


def test_observation_excludes_hidden_user_state():
    simulator, env_indices = (
        make_reset_simulator(make_config(ENV_ID), np.arange(5000)),
        np.arange(5000),
    )
    observations, visits = simulator.observe(env_indices, "default"), simulator.state.episodes
    hidden_values = np.c_[visits["preference_weights"], visits["aversion"]]
    coefficients = np.linalg.lstsq(np.c_[observations, np.ones(5000)], hidden_values)[0]
    residuals = hidden_values - np.c_[observations, np.ones(5000)] @ coefficients
    unexplained = residuals.var(0) / hidden_values.var(0)
    assert (unexplained > [0.05, 0.05, 0.05, 0.95]).all()  # the history hints at the weights
    visits["preference_weights"], visits["aversion"] = 0, 0
    assert np.array_equal(simulator.observe(env_indices, "default"), observations)
