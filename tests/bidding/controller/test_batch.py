"""`BatchController`, against one `Controller` per campaign."""

import numpy as np
import pytest

from autobid_env import BatchController, BidLandscape, Controller
from autobid_env.bidding.controller import policy_runners
from tests.helpers.controllers import CAMPAIGN, TICK, make_auction_totals
from tests.helpers.corruption import CORRUPTIONS

SIZE = 17


def make_batch(policy="pacer", **settings):
    return BatchController(policy, **CAMPAIGN | {"budget": np.full(SIZE, 3000)} | settings)


def select_row(arguments, index):
    return {name: value[index] if np.ndim(value) else value for name, value in arguments.items()}


def keep_pace(observations):
    return observations[:, 3] - observations[:, 1]


@pytest.mark.parametrize("policy", ["planner", "online-lp:correct_bias=true", "random", keep_pace])
def test_batch_matches_single_controllers(policy, tmp_path, monkeypatch):
    monkeypatch.setattr(policy_runners, "CHUNK_SIZE", 5)
    rng = np.random.default_rng(0)
    settings = CAMPAIGN | {
        "budget": rng.uniform(500, 9000, SIZE),
        "cpa": rng.uniform(50, 150, SIZE),
        "goal": rng.choice(["cost-cap", "lowest-cost", "target-cost"], SIZE),
        "traffic": rng.uniform(1, 2, (SIZE, 30)),
        "max_multiplier": rng.uniform(80, 300, SIZE),
        "seed": rng.integers(2**64, size=SIZE, dtype=np.uint64),
        "days": 2,
    }
    batch = BatchController(policy, **settings)
    singles = [Controller(policy, **select_row(settings, index)) for index in range(SIZE)]

    def call_both(method_name, indices, **arguments):
        getattr(batch, method_name)(campaigns=indices, **arguments)
        for position, index in enumerate(indices):
            getattr(singles[index], method_name)(**select_row(arguments, position))

    late_reports = []
    for tick in range(56):
        multipliers = batch.multiplier(tick=tick)
        assert multipliers.tolist() == [single.multiplier(tick=tick) for single in singles]
        totals = make_auction_totals(multipliers, tick) | {"conversions": rng.poisson(1, SIZE)}
        on_time, late = np.split(rng.permutation(SIZE), [SIZE - 2])
        call_both("record", on_time, tick=tick, **select_row(totals, on_time))
        late_reports.append((late, {"tick": tick, **select_row(totals, late)}))
        if tick % 9 == 8:
            for controller in (batch, *singles):  # ends the tick for those that have no report
                controller.multiplier(tick=tick + 1)
            indices, arguments = late_reports.pop(rng.integers(len(late_reports)))
            call_both("record", indices, **arguments)
            call_both("record", on_time, tick=0, conversions=tick * 10.5)
            call_both("update", late, budget=rng.uniform(500, 9000, 2))
            batch.save(tmp_path / "state")
            batch = BatchController.load(tmp_path / "state", policy if callable(policy) else None)
    for indices, arguments in late_reports:
        call_both("record", indices, **arguments)
    assert batch.missing_ticks == []
    for name in ("cost", "conversions", "budget_left"):
        assert getattr(batch, name).tolist() == [getattr(single, name) for single in singles]


def test_tick_can_be_recorded_in_shards():
    sharded, whole = make_batch("planner"), make_batch("planner")
    for tick in range(4):
        multipliers = whole.multiplier()
        assert sharded.multiplier() == pytest.approx(multipliers, rel=1e-5)
        totals = make_auction_totals(multipliers, tick)
        whole.record(**totals)
        for indices in ([], range(5), range(3, SIZE)):
            sharded.record(tick=tick, campaigns=indices, **select_row(totals, list(indices)))
    assert sharded.cost == pytest.approx(whole.cost, rel=1e-4)


def test_retry_after_48_ticks_needs_all_campaigns():
    batch, totals = make_batch(days=2), TICK | {"cost": np.arange(SIZE)}
    batch.record(**totals, multiplier=90)
    batch.multiplier(tick=50)
    batch.record(tick=0, **totals)
    for arguments in ({"cost": np.arange(SIZE)[::-1]}, {"cost": 0, "campaigns": [1]}):
        with pytest.raises(ValueError, match="cannot restate the cost of tick 0"):
            batch.record(tick=0, **arguments)
    assert batch.cost.tolist() == list(range(SIZE))


def test_bid_uses_each_impressions_campaign():
    landscape, cpas = BidLandscape.fit(price=np.linspace(0.001, 1, 200)), np.arange(1, SIZE + 1)
    bids = make_batch("constant", cpa=cpas, landscape=landscape).bid([0.1, 0.2, 0.1], [8, 2, 8])
    assert bids.tolist() == landscape.optimal_bid([0.9, 0.6, 0.9]).tolist()


def test_arrays_are_not_shared_with_the_caller():
    budgets = np.full(SIZE, 3000.0)
    batch = make_batch("constant", budget=budgets)
    budgets[:] = batch.multiplier()[:] = 0
    with pytest.raises(ValueError, match="read-only"):
        batch.budget[0] = 1
    assert (batch.budget.min(), batch.multiplier().min()) == (3000, 100)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"cost": [1, 2]}, r"one for each of 17 campaigns, but has shape \(2,\)"),
        ({"cost": [1] * 16 + [np.nan]}, r"cost\[16\] must be from 0"),
        ({"cots": 1}, "Did you mean 'cost'"),
        ({"campaigns": [1]}, "requires tick"),
        ({"tick": 0, "campaigns": [1, 1]}, "index 1 more than once"),
        ({"tick": 0, "campaigns": [-1]}, "from 0 to 16"),
        ({"tick": 0, "campaigns": np.ones(SIZE, bool)}, "must be integers"),
    ],
)
def test_invalid_report_is_rejected(arguments, cause):
    batch = make_batch()
    with pytest.raises(ValueError, match=cause):
        batch.record(**TICK | arguments, multiplier=90)
    assert (batch.tick, batch.cost.max()) == (0, 0)


@pytest.mark.parametrize("corruption", ["empty", "truncated", "zeroed", "bit flip"])
def test_damaged_file_is_rejected(corruption, tmp_path):
    make_batch().save(path := tmp_path / "state.npz")
    CORRUPTIONS[corruption](path)
    with pytest.raises(ValueError, match=r"cannot restore a BatchController from .*state\.npz"):
        BatchController.load(path)
