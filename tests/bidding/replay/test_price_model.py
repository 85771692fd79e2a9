"""Replays of logs with lost auctions, against replays of the complete logs."""

import json
import pickle

import numpy as np
import pytest

from autobid_env import BidLandscape, evaluate
from autobid_env.base.registry import make_config
from tests.helpers.logs import censor_auctions, make_auctions, write_csv, write_parquet

ID = "AutoBid-Replay-v0"
AUCTIONS = make_auctions(40_000)
SETTINGS = {"cpa": 35, "budget": 1e9, "goal": "lowest-cost"}
CONSTANTS = ["constant:ratio=0.6", "constant", "constant:ratio=1.4"]


def replay(path, columns, policies=CONSTANTS, oracle=False, **overrides):
    log = write_parquet(path, columns)
    return evaluate(policies, ID, log=log, oracle=oracle, **SETTINGS | overrides)


def get_prices(log, **overrides):
    return make_config(ID, log=log, **SETTINGS | overrides).index.get_columns().price


@pytest.mark.parametrize("pricing", ["gsp", "first-price"])
def test_censored_replay_is_close_to_complete_one(tmp_path, pricing):
    expected_table = replay(tmp_path / "full.parquet", AUCTIONS, pricing=pricing)
    table = replay(tmp_path / "log.parquet", censor_auctions(AUCTIONS, pricing))
    assert table.config.index.pricing == pricing
    for row, expected in zip(table, expected_table, strict=True):
        for name in ("expected_conversions", "cost"):
            assert row.means[name] == pytest.approx(expected.means[name], rel=0.03)


def test_intervals_cover_the_complete_logs_figures(tmp_path):
    is_covered = []
    for seed in range(10):
        auctions = make_auctions(4000, seed, day_count=2)
        expected_table = replay(tmp_path / "full.parquet", auctions, pricing="first-price")
        table = replay(tmp_path / "log.parquet", censor_auctions(auctions, "first-price"))
        for row, expected in zip(table, expected_table, strict=True):
            low, high = row.intervals["cost"]
            is_covered.append(low <= expected.means["cost"] <= high)
    assert np.mean(is_covered) >= 0.9


@pytest.mark.parametrize("pricing", ["gsp", "first-price"])
def test_drawn_prices_respect_logged_outcomes(tmp_path, pricing):
    log = write_parquet(tmp_path / "log.parquet", censor_auctions(AUCTIONS, pricing))
    prices, won = get_prices(log), AUCTIONS["won"] > 0
    assert ((AUCTIONS["bid"] >= prices) == won).all()
    assert (prices == AUCTIONS["price"])[won].all() == (pricing == "gsp")
    assert (get_prices(log, price_seed=1) != prices)[~won].mean() > 0.99


def test_spellings_of_lost_auctions_give_the_same_prices(tmp_path):
    auctions, all_prices = make_auctions(1000), []
    spellings = [
        ("", "0", "1"),
        (0, "false", "true"),
        (-1, "0.0", "1.0"),
        ("NULL", "False", "TRUE"),
    ]
    for index, (unknown, *flags) in enumerate(spellings):
        rows = zip(auctions["price"], auctions["won"], strict=True)
        prices = [price if won else unknown for price, won in rows]
        columns = auctions | {"price": prices, "won": np.take(flags, auctions["won"])}
        all_prices.append(get_prices(write_csv(tmp_path / f"{index}.csv", **columns)))
    assert (np.array(all_prices) == all_prices[0]).all()


@pytest.mark.parametrize(
    ("pricing", "export_prices", "stated_pricing"),
    [
        ("first-price", lambda log: log["price"].round(2), None),
        ("first-price", lambda log: log["price"] * np.where(np.arange(2000) % 200, 1, 0.5), None),
        ("first-price", lambda log: log["bid"], None),
        ("first-price", lambda log: 0.95 * log["price"], "first-price"),
        ("gsp", lambda log: np.where(log["won"], log["price"], log["bid"]), None),
        ("gsp", lambda log: np.where(log["won"], log["price"], 0.1 * log["bid"]), None),
    ],
    ids=["rounded", "rebates", "bid_on_every_row", "net_of_fee", "bid_on_losses", "low_on_losses"],
)
def test_prices_that_repeat_bids_are_only_bounds(tmp_path, pricing, export_prices, stated_pricing):
    columns = censor_auctions(make_auctions(2000), pricing)
    expected = get_prices(write_parquet(tmp_path / "exact.parquet", columns))
    log = write_parquet(tmp_path / "log.parquet", columns | {"price": export_prices(columns)})
    index = make_config(ID, log=log, pricing=stated_pricing, **SETTINGS).index
    assert index.pricing == pricing
    assert (index.get_columns().price == expected).all()


def test_tied_losses_leave_a_complete_log_complete(tmp_path):
    auctions = make_auctions(2000)
    prices, bids = auctions["price"].round(2), auctions["bid"].round(2)
    assert (prices == bids).any()
    columns = auctions | {"price": prices, "bid": bids, "won": bids > prices}
    assert (get_prices(write_parquet(tmp_path / "log.parquet", columns)) == prices).all()


def test_free_win_and_floor_bound_the_drawn_prices(tmp_path):
    columns = censor_auctions(make_auctions(2000), unknown=0.0)
    won = columns["won"] > 0
    columns["price"][won.argmax()], columns["floor"] = 0, np.where(won, 0, 3.0)
    prices = get_prices(write_parquet(tmp_path / "log.parquet", columns))
    assert prices[won.argmax()] == 0
    assert (prices[~won] >= 3).all()


def test_training_prices_do_not_depend_on_test_days(tmp_path):
    columns, all_prices = censor_auctions(make_auctions(4000)), []
    for factor in (1, 5):
        scales = np.where(np.arange(4000) < 3000, 1, factor)
        scaled = columns | {name: columns[name] * scales for name in ("price", "bid")}
        log = write_parquet(tmp_path / f"{factor}.parquet", scaled)
        all_prices.append(get_prices(log, split="train")[:3000])
    assert (all_prices[0] == all_prices[1]).all()


@pytest.mark.parametrize("split", ["train", "test"])
def test_action_unit_does_not_depend_on_drawn_prices(tmp_path, split):
    columns = censor_auctions(make_auctions(2000))
    log = write_parquet(tmp_path / "log.parquet", columns)
    (row,) = evaluate("constant", ID, log=log, budget=100, split=split, oracle=False)
    amounts = np.where(columns["won"], columns["price"], columns["bid"])
    assert row.totals["cpa"] == pytest.approx(amounts[:1500].sum() / columns["value"][:1500].sum())


def test_pickled_replicate_keeps_its_prices(tmp_path):
    log = write_parquet(tmp_path / "log.parquet", censor_auctions(make_auctions(1000)))
    config = make_config(ID, log=log, **SETTINGS)
    replicate = config.make_replicates()[0]
    prices, replicate_prices, restored_prices = (
        item.index.get_columns().price
        for item in (config, replicate, pickle.loads(pickle.dumps(replicate)))
    )
    assert (restored_prices == replicate_prices).all()
    assert (prices != replicate_prices).any()


def test_rows_report_reliance_on_drawn_prices(tmp_path):
    columns = censor_auctions(AUCTIONS)
    table = replay(tmp_path / "log.parquet", columns, ["constant", "constant:ratio=100"])
    wins = 35 * columns["value"] >= table.config.index.get_columns().price
    assert table[0].means["drawn_win_share"] == pytest.approx(1 - columns["won"][wins].mean())
    assert table[0].means["unidentified_bid_share"] < 0.01
    assert table[1].means["unidentified_bid_share"] == pytest.approx(1 - columns["won"].mean())
    assert [record.get("caveat") for record in json.loads(table.to_json())] == [
        None,
        "extrapolated",
    ]


def test_intervals_include_price_model_uncertainty(tmp_path):
    """Identical days have no variance between them, so only the model can widen an interval."""
    day = censor_auctions(make_auctions(300, day_count=1))
    columns = {name: np.tile(column, 2) for name, column in day.items()}
    columns["time"][300:] += 86_400
    columns["campaign"] = np.tile(["a", "b"], 300)
    table = replay(tmp_path / "log.parquet", columns, ["constant:ratio=0.01", "constant"], True)
    row, scores = table[1], table[1].replicate_scores.mean(axis=1)
    spread = np.sqrt(np.mean((scores - row.means["expected_score"]) ** 2))
    estimates = row.estimate("expected_score"), table[0].gap.estimate, table.difference(1, 0)
    for mean, low, high in estimates:
        assert min(mean - low, high - mean) > 2.77 * spread > 0  # Student's t with 4 replicates


def test_log_of_wins_cannot_rank_higher_bids(tmp_path):
    auctions = make_auctions(3000) | {"bid": np.full(3000, 5.0)}
    wins = {name: column[auctions["price"] <= 5] for name, column in auctions.items()}
    policies = ["constant:ratio=0.5", "constant:ratio=10"]
    table = replay(tmp_path / "log.parquet", wins | {"won": wins["won"] * 0 + 1}, policies)
    assert table[0].caveat is None
    assert table[0].gap.best_policy == policies[0]
    assert table[1].gap is None
    (line,) = [line for line in str(table).splitlines() if "cannot be ranked" in line]
    assert line.startswith(policies[1])


def test_log_of_first_price_wins_cannot_rank_lower_bids(tmp_path):
    columns = censor_auctions(make_auctions(2000), "first-price")
    wins = {name: column[columns["won"] > 0] for name, column in columns.items()}
    (row,) = replay(tmp_path / "log.parquet", wins, "constant:ratio=0.3")
    assert row.means["unidentified_bid_share"] < 0.05
    assert row.caveat.prevents_ranking


def test_conversions_of_lost_auctions_are_drawn(tmp_path):
    totals = replay(tmp_path / "log.parquet", censor_auctions(AUCTIONS), "constant:ratio=10")[
        0
    ].totals
    expected = totals["expected_conversions"].sum()
    assert totals["conversions"].sum() == pytest.approx(expected, abs=3 * np.sqrt(expected))


def test_weight_counts_only_where_mapped(tmp_path):
    columns = make_auctions(500) | {"weight": np.full(500, 10.0)}
    plain = replay(log := tmp_path / "log.parquet", columns, "constant")[0].means
    weighted = evaluate("constant", ID, log=log, columns={"weight": "weight"}, **SETTINGS)[0].means
    for name in ("wins", "cost", "conversions", "expected_conversions"):
        assert weighted[name] == pytest.approx(10 * plain[name])


def test_auction_type_sets_each_rows_payment(tmp_path):
    auctions = make_auctions(500)
    is_first_price, bids = np.arange(500) % 2 == 0, 35 * auctions["value"]
    columns = {name: auctions[name] for name in ("price", "value")}
    columns["auction_type"] = np.where(is_first_price, "FIRST_PRICE", "second price")
    payments = np.where(is_first_price, bids, auctions["price"])
    cost = replay(tmp_path / "log.parquet", columns, "constant")[0].means["cost"]
    assert cost == pytest.approx(payments[bids >= auctions["price"]].sum())


def test_shaded_replay_matches_landscape_of_training_part(tmp_path):
    columns = {name: AUCTIONS[name] for name in ("time", "price", "value")}
    settings = {"pricing": "first-price", "split": "test", "split_at": 0.5}
    table = replay(tmp_path / "log.parquet", columns, "constant", bid_shading=True, **settings)
    (train_prices, prices), (train_values, values) = (
        np.split(columns[name], 2) for name in ("price", "value")
    )
    bids = BidLandscape.fit(price=train_prices, value=train_values).optimal_bid(35 * values, values)
    assert table[0].totals["cost"].sum() == pytest.approx(bids[bids >= prices].sum())
    assert "shading is off" not in " ".join(table[0].notes)
    unshaded_table = replay(tmp_path / "log.parquet", columns, "constant", **settings)
    assert "shading is off" in " ".join(unshaded_table[0].notes)


def test_oracle_is_shaded_too(tmp_path):
    """With heavy-tailed values, a shaded constant beats the best linear bid."""
    values = np.minimum(1e-3 * np.random.default_rng(0).lognormal(0, 2, 40_000), 1)
    columns = {"time": AUCTIONS["time"], "price": AUCTIONS["price"], "value": values}
    settings = {"budget": 1500, "split": "test", "split_at": 0.5, "pricing": "first-price"}
    policies = [f"constant:ratio={ratio}" for ratio in np.geomspace(0.05, 20, 20)]
    linear_table, shaded_table = (
        replay(tmp_path / "log.parquet", columns, names, True, bid_shading=flag, **settings)
        for names, flag in [("constant", False), (policies, True)]
    )
    linear_oracle = linear_table[0].means["expected_score"] / linear_table[0].of_oracle
    best_row = max(shaded_table, key=lambda row: row.of_oracle)
    assert best_row.means["expected_score"] > linear_oracle
    assert best_row.of_oracle <= 1
