"""The ad share metric."""

import numpy as np
import pytest

import autobid_env

from .reference import (
    ENV_ID,
)


def test_ad_share_uses_position_weights():
    constant_policy = autobid_env.FunctionPolicy(
        lambda observations: np.full(len(observations), 0b01001)
    )
    (row,) = autobid_env.evaluate(
        constant_policy, ENV_ID, 9, oracle=False, position_weights=(4, 3, 1, 1, 1)
    )
    assert row.means["pae"] == pytest.approx(0.4)
    assert row.totals["weighted_ads_shown"] == pytest.approx(2 * row.totals["ads_shown"])
