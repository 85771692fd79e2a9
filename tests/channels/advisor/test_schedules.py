"""Channels that have stopped or run in flights, and partial periods."""

import datetime

import numpy as np
import pytest

from .spend_reports import FIRST_DATE, get_budgets, join_notes, make_channel_rows, make_rows


@pytest.mark.parametrize("idle_days", [3, 8, 20])
def test_stopped_channel_gets_nothing_unless_locked(recommend, idle_days):
    rows = make_rows(60) + make_channel_rows("Old", np.linspace(900, 1100, 60 - idle_days), rate=1)
    recommendation = recommend(rows)
    assert recommendation.channels[0].budget == 0
    assert f"end {idle_days} days early" in join_notes(recommendation)
    assert recommend(rows, locks={"old": 500}).channels[0].budget == 500


def test_channels_that_ended_long_ago_share_one_note(recommend):
    old_rows = [row for name in "ABC" for row in make_channel_rows(name, [ord(name)] * 5)]
    recommendation = recommend(make_rows(60) + old_rows)
    assert [row.channel for row in recommendation.channels] == ["Search", "Video"]
    assert recommendation.notes == [
        "3 channel(s) have spent nothing for over 28 days, or never, and get nothing: A, B, C.",
        *recommend(make_rows(60)).notes,
    ]


@pytest.mark.parametrize(("cycle_days", "active_days"), [(7, 2), (21, 7), (28, 14)])
@pytest.mark.parametrize("day_count", [72, 84])
def test_flighted_channel_is_planned_per_calendar_day(
    recommend, cycle_days, active_days, day_count
):
    is_active = np.arange(day_count) % cycle_days < active_days
    rows = make_rows(day_count) + make_channel_rows("Flights", 2100 * is_active)
    flights = recommend(rows, locks={"Flights": None}).channels[0]
    assert flights.budget == pytest.approx(2100 * active_days / cycle_days)
    assert flights.outcome == pytest.approx(0.04 * flights.budget, rel=0.02)


@pytest.mark.parametrize("pause_days", [5, 20])
def test_channel_resumed_after_one_pause_keeps_its_daily_spend(recommend, pause_days):
    rows = make_rows(60) + make_channel_rows(
        "Paused", [900] * (45 - pause_days) + [0] * pause_days + [900] * 15
    )
    paused = recommend(rows, locks={"Paused": None}).channels[0]
    assert (paused.budget, paused.outcome) == pytest.approx((900, 36), rel=0.02)


@pytest.mark.parametrize(("step", "noun"), [(1, "day"), (7, "week")])
def test_partial_last_period_is_left_out(recommend, step, noun):
    rows = [(FIRST_DATE + step * (row[0] - FIRST_DATE), *row[1:]) for row in make_rows(30)]
    partial_rows = [(rows[-1][0] + datetime.timedelta(step), row[1], 1200, 50) for row in rows[:2]]
    recommendation = recommend(rows + partial_rows)
    assert get_budgets(recommendation) == get_budgets(recommend(rows))
    assert f"partial {noun} of {partial_rows[0][0]}" in join_notes(recommendation)
    assert ("budgets are weekly" in join_notes(recommendation)) == (step == 7)


def test_short_date_ranges_are_left_out(recommend):
    rows = [(FIRST_DATE + 7 * (row[0] - FIRST_DATE), *row[1:]) for row in make_rows(20)]
    lengths = [6] * 38 + [5] * 2
    ranges = [
        (f"{row[0]} - {row[0] + datetime.timedelta(length)}", *row[1:])
        for row, length in zip(rows, lengths, strict=True)
    ]
    assert get_budgets(recommend(ranges)) == get_budgets(recommend(rows[:-2]))
