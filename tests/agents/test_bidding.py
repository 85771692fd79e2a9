"""The columns that all bidding methods share."""

import math

import pytest

from autobid_agents import naming
from tests.helpers.methods import (
    make_trajectory,
)


def test_only_steps_after_last_bid_are_dead():
    paused = make_trajectory(cost=[1] * 4, action=[[10], [0], [20], [0]])
    columns = naming.find("bc")().columns(paused)
    assert columns["live"].tolist() == [True, True, True, False]
    assert columns["action"][[0, 2], 0] == pytest.approx([0, math.log(2)])
