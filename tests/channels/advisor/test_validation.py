"""Detection of totals and inconsistent data in spend reports."""

import datetime

import pytest

from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.recommend import recommend_budgets

from .spend_reports import HEADER, get_budgets, make_rows


@pytest.mark.parametrize("name", ["All channels", "Total (all channels)", "Gesamt", "Total"])
def test_total_is_detected_by_its_values(recommend, name):
    rows = make_rows()
    pairs = zip(rows[::2], rows[1::2], strict=True)
    daily = [(a[0], name, round(a[2] + b[2]), a[3] + b[3]) for a, b in pairs]
    single_total = [(rows[-1][0], name, sum(row[2] for row in rows), sum(row[3] for row in rows))]
    subtotals = [(row[0], "Video Total", *row[2:]) for row in rows[1::2]]
    grand = [(rows[-1][0] + datetime.timedelta(1), "Account", *single_total[0][2:])]
    for totals in (daily, single_total, daily + subtotals, daily + grand):
        assert recommend(rows + totals).channels == recommend(rows).channels


@pytest.mark.parametrize("name", ["Total Video", "Video - Total", "Video (subtotal)"])
def test_channel_subtotal_is_excluded(recommend, name):
    rows = make_rows()
    subtotals = [(row[0], name, *row[2:]) for row in rows[1::2]]
    assert recommend(rows + subtotals).channels == recommend(rows).channels


@pytest.mark.parametrize("label", ["", "Sum", "Summa"])
def test_unlabeled_sum_row_is_excluded(recommend, label):
    rows = make_rows()
    spend, conversions = (sum(row[i] for row in rows) for i in (2, 3))
    recommendation = recommend([*rows, (label, "", round(spend), conversions)])
    assert (recommendation.channels, recommendation.notes) == (
        recommend(rows).channels,
        ["Left out 1 row(s) of totals.", *recommend(rows).notes],
    )
    with pytest.raises(ValueError, match="row 82, column 'date'"):
        recommend([*rows, (label, "", 5000, 100)])


def test_monthly_or_superset_total_is_rejected(recommend):
    rows = make_rows()
    pairs = zip(rows[::2], rows[1::2], strict=True)
    superset_totals = [(a[0], "All channels", a[2] + b[2] + 900, a[3] + b[3]) for a, b in pairs]
    month = [(rows[61][0], "January total", *(sum(row[i] for row in rows[:62]) for i in (2, 3)))]
    for totals in (superset_totals, month):
        with pytest.raises(ValueError, match=f"'{totals[0][1]}' is named like a total"):
            recommend(rows + totals)


def test_channel_name_may_contain_total(recommend):
    renamed = recommend(make_rows(), edit=lambda text: text.replace("Video", "Video Total"))
    assert get_budgets(renamed) == get_budgets(recommend(make_rows()))


def test_mixed_currencies_and_ambiguous_columns_are_reported(recommend):
    with pytest.raises(ValueError, match=r"mixes currencies.*JPY.*USD"):
        recommend(["2026-01-01,a,5,1,USD", "2026-01-01,b,700,2,JPY"], header=HEADER + ",Currency")
    with pytest.raises(ValueError, match=r"may both be the spend.*--column"):
        recommend([], header="date,channel,Spend (EUR),Cost (USD),conversions")


def test_windows_1252_report_is_read(tmp_path):
    (tmp_path / "h.csv").write_text(f"{HEADER}\n2026-01-01,a,£5,1", "cp1252")
    assert get_budgets(recommend_budgets([tmp_path / "h.csv"], AdvisorConfig(budget=5))) == [5]
