"""Paired gaps and tables by group match plain references, in every output format."""

import csv
import html
import io
import json

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from autobid_env import evaluate, tournament
from autobid_env.base.registry import make_policy
from autobid_env.base.rollout import run_episodes
from autobid_env.base.seats import SeatAssignment
from autobid_env.evaluation.report.export import FORMATTERS
from autobid_env.evaluation.report.tables import MAX_GROUP_COUNT, make_text_tables
from tests.helpers.episodes import SMALL
from tests.helpers.logs import make_raw_log, write_csv

REPLAY = "AutoBid-Replay-v0"
POLICIES = {"low": "constant:ratio=0.5", "middle": "constant", "high": "constant:ratio=2"}
CAMPAIGNS = ["=1+1", "<b>x</b>|*y*", "a_b%&\\input", "two\nlines\x1b[0m", "007"]


def write_log(path, campaigns, day_count):
    """Write 10 auctions per campaign and day. Prices rise with the campaign's index."""
    rng = np.random.default_rng(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["time", "campaign", "price", "value"])
        for day, index, hour in np.ndindex(day_count, len(campaigns), 10):
            time = 1_800_057_600 + 86_400 * day + 3600 * hour
            writer.writerow([time, campaigns[index], rng.random() * (1 + index % 5), rng.random()])
    return {"log": path, "budget": 100, "cpa": 1, "oracle": False}


def compute_t_interval(values):
    return [values.mean(), *stats.ttest_1samp(values, 0).confidence_interval()]


@pytest.fixture
def replay_settings(tmp_path):
    return write_log(tmp_path / "log.csv", CAMPAIGNS, 6)


def test_gaps_match_paired_bootstrap_at_each_sweep_value():
    sweep = {"budget_ratio": [0.02, 2]}
    table = evaluate(POLICIES, episodes=48, oracle=False, sweep=sweep, **SMALL)
    best_policies = set()
    for rows in table.rows[:3], table.rows[3:]:
        best_row = max(rows, key=lambda row: row.means["expected_score"])
        best_policies.add(best_row.policy)
        for row in rows:
            differences = best_row.totals["expected_score"] - row.totals["expected_score"]
            means = np.random.default_rng(1).choice(differences, (20_000, 48)).mean(axis=1)
            assert row.gap.best_policy == best_row.policy
            assert row.gap.estimate.mean == pytest.approx(differences.mean())
            expected_interval = np.percentile(means, [2.5, 97.5])
            assert row.gap.estimate[1:] == pytest.approx(expected_interval, abs=means.std() / 4)
    assert len(best_policies) == 2


@pytest.mark.parametrize("seats", [4, 6])
def test_tournament_gap_is_difference_of_means_for_any_seat_count(seats):
    table = tournament(POLICIES, episodes=12, seats=seats, **SMALL)
    for row in table:
        expected = table[0].means["expected_score"] - row.means["expected_score"]
        assert row.gap.best_policy == table[0].policy
        assert row.gap.estimate.mean == pytest.approx(expected)
        assert row.gap.estimate == pytest.approx(table.difference(0, row.policy))


def test_policy_that_misses_target_is_not_best():
    policies = {
        "target": lambda observations: np.full(len(observations), 0b00001),
        "two ads": lambda observations: np.full(len(observations), 0b10001),
        "all ads": lambda observations: np.full(len(observations), 0b11111),
    }
    table = evaluate(policies, "AutoBid-Feed-v0", 500, oracle=False)
    assert [row.missed_target for row in table] == [False, True, True]
    assert {row.gap.best_policy for row in table} == {"target"}
    assert min(row.gap.estimate.mean for row in table) < 0


def test_every_format_shows_gap_and_interval():
    table = evaluate(POLICIES, episodes=6, oracle=False, **SMALL)
    best_policy, (mean, low, high) = table["low"].gap
    assert mean > 0
    for text in [str(table), *(FORMATTERS[suffix](table) for suffix in (".md", ".tex", ".html"))]:
        assert f"{mean:.2f}" in text
        assert f"{low:.2f} to {high:.2f}" in text
    record = json.loads(table.to_json())[0]
    assert (record["gap"], record["gap_interval"]) == (mean, [low, high])
    csv_row = next(csv.DictReader(io.StringIO(FORMATTERS[".csv"](table))))
    assert [float(csv_row[key]) for key in ("gap", "gap_low", "gap_high")] == [mean, low, high]
    assert record["best_policy"] == csv_row["best_policy"] == best_policy
    assert "groups" not in record


def test_campaign_results_match_separate_evaluations(replay_settings):
    table = evaluate(POLICIES, REPLAY, **replay_settings)
    summed_scores = []
    for campaign in table[0].groups:
        reference = evaluate(POLICIES, REPLAY, campaign=campaign, **replay_settings)
        assert not reference[0].groups
        scores = {row.policy: row.totals["expected_score"] for row in reference}
        best_policy = max(POLICIES, key=lambda name: scores[name].mean())
        summed_scores.append(sum(scores.values()).sum())
        for row in table:
            episode_count, objective, gap = row.groups[campaign]
            assert (episode_count, gap.best_policy) == (6, best_policy)
            assert objective == pytest.approx(compute_t_interval(scores[row.policy]))
            differences = scores[best_policy] - scores[row.policy]
            expected_gap = compute_t_interval(differences) if differences.any() else [0, 0, 0]
            assert gap.estimate == pytest.approx(expected_gap)
    assert len(summed_scores) == len(CAMPAIGNS)
    assert summed_scores == sorted(summed_scores, reverse=True)


def test_campaign_names_stay_text_in_every_format(replay_settings):
    table = evaluate(POLICIES, REPLAY, **replay_settings)
    assert json.loads(table.to_json())[0]["groups"].keys() == set(CAMPAIGNS)
    header, *_ = csv.reader(io.StringIO(FORMATTERS[".csv"](table), newline=""))
    assert {f"campaign:{name}:gap" for name in CAMPAIGNS} < set(header)
    displayed_names = [*CAMPAIGNS[:3], r"two\nlines\x1b[0m", "007"]
    markdown = MarkdownIt("commonmark").enable("table").render(FORMATTERS[".md"](table))
    pages = markdown, FORMATTERS[".html"](table)
    for name in displayed_names:
        assert f"\n{name} " in str(table)
        assert all(f">{html.escape(name)}</td>" in page for page in pages)
    assert r"a\_b\%\&\textbackslash{}input" in FORMATTERS[".tex"](table)


def test_each_sweep_value_has_a_separate_campaign_table(replay_settings):
    table = evaluate(POLICIES, REPLAY, sweep={"cpa": [1, 3]}, **replay_settings)
    reference = evaluate(POLICIES, REPLAY, **replay_settings | {"cpa": 3})
    first_table, second_table = make_text_tables(table)[-2:]
    assert second_table.title.startswith("By campaign, cpa=3")
    assert first_table.rows != second_table.rows == make_text_tables(reference)[-1].rows


def test_tables_show_largest_campaigns_and_json_has_all(tmp_path):
    settings = write_log(tmp_path / "log.csv", [f"c{index}" for index in range(2000)], 1)
    table = evaluate(POLICIES, REPLAY, **settings)
    records = json.loads(table.to_json())
    groups = records[0]["groups"]
    assert len(groups) == 2000
    assert groups["c0"]["interval"] == [None, None]
    names = sorted(groups, key=lambda name: -sum(row["groups"][name]["mean"] for row in records))
    text_table = make_text_tables(table)[-1]
    assert [row[0] for row in text_table.rows] == names[:MAX_GROUP_COUNT]
    assert "the 20 largest of 2,000" in text_table.title
    csv_row = next(csv.DictReader(io.StringIO(FORMATTERS[".csv"](table))))
    assert csv_row["campaign_count"] == "2000"
    assert sum(key.endswith(":gap") for key in csv_row) == MAX_GROUP_COUNT


def test_tournament_groups_are_the_advertisers_of_a_raw_log(tmp_path):
    log = write_csv(tmp_path / "raw.csv", **make_raw_log(periods=3))
    table = tournament(["constant", "constant"], REPLAY, log=log)
    assignment = SeatAssignment([make_policy("constant")], np.tile(np.arange(5), (3, 1, 1)))
    totals = run_episodes(table.config, assignment, table.seeds[::2])
    for seat, expected in enumerate(totals["expected_score"][:, 0].mean(axis=0)):
        for row in table:
            assert row.groups[str(seat)].objective.mean == pytest.approx(expected)
            assert row.groups[str(seat)].gap.estimate.mean == pytest.approx(0, abs=1e-9)
