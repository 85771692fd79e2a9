"""The synthetic exchanges, against properties that any auction has."""

import numpy as np

from autobid_agents.planner.exchange import sample_exchange_curves
from autobid_env.bidding.multi_constraint.constraints import COST, VALUE
from autobid_env.bidding.surrogate import MultiplierGrid
from autobid_env.bidding.surrogate.curves import WINS


def test_curves_rise_and_stay_within_bids_and_supply():
    grid = MultiplierGrid.from_range(-4, 4, 0.4, 10)
    curves = sample_exchange_curves(np.random.default_rng(0), grid, 40, 12)
    totals = curves.cube_root_values.astype(float) ** 3
    assert (np.diff(totals, axis=2) >= 0).all()
    _, impressions, mean_values = np.moveaxis(curves.actuals[..., None], 2, 0)
    assert (totals[..., WINS] <= 1.0001 * impressions).all()
    assert (totals[..., VALUE] <= 1.0001 * impressions * mean_values).all()

    log_ratios = grid.to_log_ratios(np.arange(grid.size) - curves.grid_offsets[:, None])
    cpas = curves.initial_seats["stats"]["cpa"][:, None]
    multipliers = cpas * np.exp(curves.grid_centers[:, :1] + log_ratios)
    costs, bids = totals[..., COST].sum(axis=1), multipliers * totals[..., VALUE].sum(axis=1)
    assert (costs <= 1.0001 * bids).all()
    assert 0 < np.isclose(costs, bids, rtol=1e-4).all(axis=1).sum() < 20  # first price
