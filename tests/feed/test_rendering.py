"""The image of a visit's screens."""

import gymnasium as gym
import numpy as np

from autobid_env.feed import rendering

from .reference import (
    ENV_ID,
)


def test_captions_follow_pattern_bits():
    env = gym.make(ENV_ID, render_mode="rgb_array", click_logit=-30, scroll_logit=30)
    env.reset(seed=0)
    initial_frame = env.render()
    env.step(0b01001)
    env.step(0b10000)
    history = env.unwrapped._episodes._histories[0]
    assert rendering.make_captions(history, env.unwrapped.config.patterns) == [
        ["N1", "A1", "N2", "N3", "A2"],
        ["A3", "N4", "N5", "N6", "N7"],
    ]
    assert not np.array_equal(env.render(), initial_frame)
