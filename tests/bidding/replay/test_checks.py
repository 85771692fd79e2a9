"""The checks that run before a replay: units, contradictions and partial days."""

import numpy as np
import pytest

from autobid_env import evaluate
from autobid_env.base.registry import make_config
from tests.helpers.logs import censor_auctions, make_auctions, write_parquet

ID = "AutoBid-Replay-v0"
AUCTIONS = make_auctions(2000)
PRICES_ONLY = {name: AUCTIONS[name] for name in ("time", "price", "value")}
FIRST_PRICE = censor_auctions(AUCTIONS, "first-price")
MIXED_PRICES = np.where(np.arange(2000) % 2, FIRST_PRICE["price"], AUCTIONS["price"])


def load_log(tmp_path, columns, /, **overrides):
    log = write_parquet(tmp_path / "log.parquet", columns)
    return make_config(ID, log=log, **{"budget": 100, "cpa": 35} | overrides)


def scale_columns(columns, factor, *names):
    return columns | {name: columns[name] * factor for name in names}


@pytest.mark.parametrize(
    ("columns", "overrides", "cause"),
    [
        (scale_columns(AUCTIONS, 100, "value"), {}, "above 1"),
        (scale_columns(PRICES_ONLY, 1e6, "price"), {}, "above the budget.*price_scale"),
        (scale_columns(PRICES_ONLY, 1e3, "price"), {"budget": 1e5}, "CPA limit.*price_scale"),
        (scale_columns(AUCTIONS, 1e6, "price"), {}, "above the bid.*price_scale"),
        (scale_columns(PRICES_ONLY, AUCTIONS["won"], "price"), {}, "prices are 0.*'won'"),
        (censor_auctions(AUCTIONS), {"columns": {"bid": None}}, "needs the bid"),
        (AUCTIONS | {"price": MIXED_PRICES}, {}, "equals the bid in 5.%.*auction_type"),
        (scale_columns(FIRST_PRICE, 0.95, "price"), {}, "95% of their bids.*set pricing"),
        (
            FIRST_PRICE | {"price": FIRST_PRICE["price"].round(3)},
            {"columns": {"won": None}},
            "rounding.*'won'",
        ),
        (AUCTIONS, {"bid_shading": True}, "needs first-price"),
    ],
)
def test_misleading_logs_are_rejected(tmp_path, columns, overrides, cause):
    with pytest.raises(ValueError, match=cause):
        load_log(tmp_path, columns, **overrides)


@pytest.mark.parametrize("scaled_roles", [("price",), ("price", "bid")])
@pytest.mark.parametrize("factor", [100, 1e6])
def test_price_scale_restores_the_unit(tmp_path, scaled_roles, factor):
    columns = scale_columns(AUCTIONS, factor, *scaled_roles)
    actual = load_log(tmp_path, columns, price_scale=1 / factor).index.log.columns
    for role in ("price", "bid"):
        assert actual[role] == pytest.approx(AUCTIONS[role])


@pytest.mark.parametrize(
    ("rows", "episode_count", "dates"),
    [
        (slice(None), 4, ""),
        (slice(300, None), 3, "2027-01-01"),
        (slice(300, 1700), 2, "2027-01-01 and 2027-01-04"),
        (slice(300, 700), 2, ""),  # No whole day would remain.
    ],
)
def test_partial_days_are_left_out(tmp_path, rows, episode_count, dates):
    log = write_parquet(tmp_path / "log.parquet", {k: v[rows] for k, v in PRICES_ONLY.items()})
    table = evaluate("constant", ID, log=log, budget=100, oracle=False)
    assert len(table.seeds) == episode_count
    notes = [note for note in table[0].notes if note.startswith("Partial")]
    assert notes == [f"Partial days are left out: {dates}."] * bool(dates)


def test_days_with_fixed_opening_hours_are_whole(tmp_path):
    is_open = np.isin(AUCTIONS["time"] % 86_400 // 3600, range(9, 17))
    columns = {name: column[is_open] for name, column in PRICES_ONLY.items()}
    assert load_log(tmp_path, columns).recorded_episodes == 4
