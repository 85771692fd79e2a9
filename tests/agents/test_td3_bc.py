"""The behavior that distinguishes TD3+BC, on the toy problem."""

import pytest

from tests.helpers import toy
from tests.helpers.methods import train_toy_agent

pytestmark = pytest.mark.usefixtures("toy_market")


def test_td3_bc_clones_at_zero_alpha_and_finds_optimum_at_positive_alpha(wide_data):
    def compute_mean_error(**settings):
        return toy.compute_action_errors(train_toy_agent("td3-bc", wide_data, **settings)[0]).mean()

    assert compute_mean_error(alpha=0) == pytest.approx(-0.3, abs=0.05)
    assert abs(compute_mean_error(alpha=5)) < 0.12
    # With a larger alpha, the actor follows the critic's errors, so the critic needs more updates.
    assert abs(compute_mean_error(alpha=20, steps=1200)) < 0.12
