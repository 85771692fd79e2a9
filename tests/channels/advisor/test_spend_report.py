"""Parsing of spend reports."""

import datetime

import pyarrow.csv
import pyarrow.parquet
import pytest

from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.recommend import recommend_budgets

from .spend_reports import HEADER, get_budgets, make_rows, swap_decimal_marks


@pytest.mark.parametrize(
    "export_format",
    [
        {"line": "{:%d/%m/%Y},{},{},{}"},
        {"line": "{0.month}/{0.day}/{0:%y} 0:00,{1},{2},{3}"},
        {"line": '"{:%a, %b %d, %Y}",{},{},{}'},
        {"line": "{:%d-%b-%y},{},{},{}"},
        {"line": "{:%Y%m%d},{},{},{}"},
        {"line": "{:%Y年%m月%d日},{},{},{}"},
        {"line": "{:%y/%m/%d},{},{},{}", "date_order": "ymd"},
        {"line": "{:%y-%m-%d},{},{},{}"},
        {"line": "{:%d-%m-%y},{},{},{}"},
        {"edit": lambda text: text + "\n2025-12-31,Video, $ -   , - "},
        {"line": "{},{},3,{},{}", "header": "date,channel,Spend (% of total),Cost,conversions"},
        {"line": "{},{},3,{},{}", "header": "date,channel,Spend (%),Cost (USD),conversions"},
        {"line": "{},{},{},1,{}", "header": "date,channel,spend,Conversions (view),Conversions"},
        {"line": '{},{},"${:,.2f}",{}'},
        {"line": "{} \t {}\t{}\t{}", "header": "DATE\tChannel \tCost (USD)\tconversions"},
        {
            "line": "{:%d.%m.%Y};{};{:,.2f} €;{}",
            "header": HEADER.replace(",", ";"),
            "edit": swap_decimal_marks,
        },
        {"edit": lambda text: "\ufeff" + text.replace("\n", "\r\n,,,\r\n\r\n")},
        {"edit": lambda text: text.replace("Video", "VIDEO").replace("VIDEO", "Video", 1)},
        {
            "edit": lambda text: (
                f'Spend report\n"1 Jan, 2026"\n\n{text}\nTotal,,9,9\n,Total: all,9,9'
            )
        },
        {"header": "Tag,channel,spend,conversions", "columns": {"date": "tag"}},
    ],
)
def test_export_formats_parse_identically(recommend, export_format):
    assert recommend(make_rows(), **export_format).channels == recommend(make_rows()).channels


def test_row_order_serial_dates_split_rows_and_parquet_parse_identically(recommend, tmp_path):
    rows, zero = make_rows(), datetime.date(1899, 12, 30)
    expected = recommend(rows).channels
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(tmp_path / "h.csv"), tmp_path / "h.parquet")
    assert (
        recommend_budgets([tmp_path / "h.parquet"], AdvisorConfig(budget=12_000)).channels
        == expected
    )
    assert recommend([((row[0] - zero).days, *row[1:]) for row in rows[::-1]]).channels == expected
    parts = [(*row[:2], row[2] / 2, row[3] / 2, campaign) for campaign in "ab" for row in rows]
    halves = recommend(parts, "{},{},{},{},{}", HEADER + ",campaign")
    assert halves.channels == expected
    assert "Added 80 row(s)" in halves.notes[0]


@pytest.mark.parametrize(
    ("rows", "message", "overrides"),
    [
        (
            ["01/02/2026,a,12000,1"],
            "row 2.*'01/02/2026' can be read in more than one way",
            {"date_order": "dmy"},
        ),
        (['2026-01-01,a,"12,000",1'], "'12,000' can be read.*--decimal", {"decimal": "."}),
        (["13/01/2026,a,1,1", "01/14/2026,a,1,1"], "row 3.*is not a date", None),
        (["2026-02-30,a,1,1"], "row 2.*is not a date", None),
        (["2026-01-01,a,5,-1"], "row 2, column 'conversions': '-1' is negative", None),
        (["2026-01-01,a,5,1", "", "2026-01-02,a,5,"], "ends before its last 'conversions'", None),
        ([], "has no rows", None),
        (["26-01-13,a,12000,1"], "--date-order 'dmy' or --date-order 'ymd'", {"date_order": "ymd"}),
        ([*(f"{d}/02/26,a,1,1" for d in range(13, 30))], "'29/02/26' is not a date", None),
        (make_rows() + make_rows()[-14:], "row 82 repeats an earlier row", None),
        (["2026-01-01,a,$5,1", "2026-01-01,b,¥700,2"], r"mixes currencies.*\$.*¥", None),
        ([*make_rows(), "2027-02-09,Video,5,1"], "only 1 of 41 dates.*2027-02-09.*mistyped", None),
        (
            [*(f"2025-01-0{d},a,12000,9" for d in range(1, 9)), "2025-12-01,a,12000,9"],
            "--last 335",
            {"last": 335},
        ),
        (make_rows()[::2] + make_rows()[1::14], "'Video' has a row every 7 days", None),
        ([*make_rows(), "2026-02-09,Total,5,1"], "'Total' is named like a total", None),
        (["2026-01-01,All,5,1", "2026-01-01,Overall,5,1"], "one may be a total", None),
        (["2026-01-01,a,5,1", "2026-01-01,,3,1"], "row 3.*names no channel", None),
        (["2026-01-01,a,< 10,1"], "row 2.*'< 10' is not a number", None),
        (["1 мая 2026,a,5,1"], "row 2.*is not a date", None),
        (["2026-01-01 - 2026-01-30,a,5,1"], "sums 30 days in each row", None),
    ],
)
def test_ambiguous_or_invalid_input_is_reported(recommend, rows, message, overrides):
    with pytest.raises(ValueError, match=message):
        recommend(rows)
    if overrides:
        assert get_budgets(recommend(rows, **overrides)) == [12_000]


@pytest.mark.parametrize(
    ("spends_on", "expected_spend"),
    [
        (lambda day: day < 34, 0),
        (lambda day: day % 7 < 2, 10_000 / 7),
        (lambda day: day > 36, 5000),
    ],
    ids=["stopped", "weekends", "new"],
)
def test_missing_row_equals_zero_row(recommend, spends_on, expected_spend):
    days = enumerate(make_rows()[::2])
    rows = [(row[0], "Other", 5000 * spends_on(i), 150 * spends_on(i)) for i, row in days]
    recommendation = recommend(make_rows() + [row for row in rows if row[2]])
    assert recommendation.channels == recommend(make_rows() + rows).channels
    assert recommendation.channels[0].current == pytest.approx(expected_spend)


def test_missing_column_is_reported_after_preamble(recommend):
    with pytest.raises(
        ValueError, match=r"no column 'spend'. The columns are 'date'.*--column spend=NAME"
    ):
        recommend(
            make_rows(), header="The report of all our channels\ndate,channel,outlay,conversions"
        )
