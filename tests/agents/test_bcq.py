"""The behavior that distinguishes BCQ, on the toy problem."""

import numpy as np
import pytest

from tests.helpers import toy
from tests.helpers.methods import train_toy_agent

pytestmark = pytest.mark.usefixtures("toy_market")


def test_bcq_max_perturbation_bounds_distance_from_data(narrow_data):
    constrained_errors, loose_errors = (
        toy.compute_action_errors(train_toy_agent("bcq", narrow_data, max_perturbation=c)[0])
        for c in (0.1, 1.0)
    )
    assert np.abs(constrained_errors + 0.4).max() < 0.15
    assert loose_errors.mean() > constrained_errors.mean() + 0.1
