"""The exports of ad platforms, and several files at once."""

import datetime

import numpy as np
import pytest

from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.spend_report import read_spend_report

from .spend_reports import HEADER, make_rows

ROWS = make_rows(14)
SPEND, CONVERSIONS = (round(sum(row[index] for row in ROWS), 2) for index in (2, 3))
META_HEADER = (
    "Reporting starts,Reporting ends,Campaign name,Results,Result indicator,Amount spent (USD)"
)
META_LINE = "{0},{0},{1},{3},actions:purchase,{2}"


def format_table(header=HEADER, line="{},{},{},{}", rows=ROWS):
    return "\n".join([header, *(line.format(*row) for row in rows)]) + "\n"


@pytest.fixture
def read(tmp_path):
    def run(*texts, **config):
        paths = [tmp_path / f"{name}.csv" for name in ["google", "meta", "other"][: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return read_spend_report(paths, AdvisorConfig(budget=1, **config))

    return run


def assert_same_figures(report, expected):
    for field in ("dates", "spends", "outcomes"):
        np.testing.assert_array_equal(getattr(report, field), getattr(expected, field))


EXPORTS = {
    "google": format_table(
        "Campaign report\nAll time\nDay,Campaign status,Campaign,Cost / conv.,Cost,Conversions\n"
        "2026-01-01,Total: Search, --,1,77.00,2.00",
        '{},Enabled,{}, --,"{:,.2f}",{}.00',
    )
    + "Total: Account, --, --,1,9.00,1.00\n",
    "meta": format_table(
        f"{META_HEADER}\n2026-01-01,2026-01-14,,{CONVERSIONS},mixed,{SPEND}", META_LINE
    ),
    "meta purchases": format_table(
        "Reporting starts,Reporting ends,Campaign name,Day,Amount spent (EUR),Purchases,Results",
        "2026-01-01,2026-01-14,{1},{0},{2},{3},7",
    ),
    "ga4": format_table(
        "# ---\n# Start date: 20260101\n\nDate,Session primary channel group (Default Channel "
        f"Group),Ads cost,Key events\n,,{SPEND},{CONVERSIONS},Grand total",
        "{:%Y%m%d},{},{},{}",
    ),
    "pivot table": format_table()
    + f"All,Video,{sum(row[2] for row in ROWS[1::2])},1\n2026-01-01,,{ROWS[0][2] + ROWS[1][2]},1\n",
    "pivot table with an extra column": format_table(
        HEADER + ",Age", "{0},{1},{2},{3},All\n{0},{1},{2},{3},18-24\n{0},{1},0,0,25-34"
    ),
    "ordinary value All": format_table(HEADER + ",Age", "{},{},{},{},All"),
    "google with parent rows for devices": format_table(
        HEADER + ",Device", "{0},{1},{2},{3}, --\n{0},{1},{2},{3},Phones\n{0},{1},0,0,Tablets"
    ),
    "google with conversion actions": format_table(
        HEADER + ",Conversion action", "{0},{1},{2},{3}, --\n{0},{1},0,{3},Purchase"
    ),
    "google with French totals": format_table("Jour,Campagne,Coût,Conversions")
    + "2026-01-01,Total\xa0: compte,7,1\n2026-01-01,Total: Campaigns in your current view,7,1\n",
    "microsoft": format_table("Gregorian date,Campaign name,Spend,Conversions")
    + '\n"©2026 Microsoft Corporation."\n',
    **{
        header: format_table(header, "{0},{0},{1},{2},{3}")
        for header in (
            "Berichtsstart,Berichtsende,Name der Kampagne,Ausgegebener Betrag (EUR),Ergebnisse",
            "Inicio del informe,Fin del informe,Nombre de la campaña,Importe gastado,Resultados",
            "Début des rapports,Fin des rapports,Nom de la campagne,Montant dépensé,Résultats",
        )
    },
    "pivot table labels": format_table("Date,Channel,Sum of Spend,Sum of Conversions"),
    **{
        amount: format_table(line=f"{{}},{{}},{amount},{{}}")
        for amount in ("₪{}", "Rs. {}", "{} Kč", "RM{}")
    },
    "portuguese": format_table("Data,Campanha,Custo,Conversões"),
    "credits": format_table() + "2026-01-03,Video,($12.40),--\n2026-01-04,Video,\u221250,\n",
    **{
        header: format_table(
            header,
            "{0},{2},{3},{6},{7}",
            [a + b for a, b in zip(ROWS[::2], ROWS[1::2], strict=True)],
        )
        for header in (
            "date,Search spend,Search conversions,Video spend,Video conversions",
            "Day,cost_Search,purchases_Search,cost_Video,purchases_Video",
            "Day,Search - Cost (USD),Search - Conv.,Video - Cost (USD),Video - Conv.",
        )
    },
}


@pytest.mark.parametrize("name", EXPORTS)
def test_export_is_read_without_options(read, name):
    report = read(EXPORTS[name])
    assert report.names == ["Search", "Video"]
    assert_same_figures(report, read(format_table()))


def test_blank_is_zero_and_a_lone_credit_is_unknown(read):
    report = read(f"{HEADER}\n2026-01-01,a,5,\n2026-01-01,b, --,--\n2026-01-01,c,-3,2\n")
    np.testing.assert_array_equal(report.spends[:, 0], [5, 0, np.nan])
    np.testing.assert_array_equal(report.outcomes[:, 0], [0, 0, 2])
    assert "Read 1 empty cell(s) as 0. The first is in row 2." in report.notes


@pytest.mark.parametrize(
    ("texts", "first_date", "noun"),
    [
        (["2026-01", "2026-02"], "2026-01-01", "month"),
        (["202611", "202612"], "2026-11-01", "month"),
        (["September 2026", "Oct 2026"], "2026-09-01", "month"),
        (["2026-W02", "2026-W03"], "2026-01-05", "week"),
        (["Week of 5 January 2026", "Week of 12 January 2026"], "2026-01-05", "week"),
        (["5 Jul 2026 \u2013 11 Jul 2026", "12 July 2026 - 18 July 2026"], "2026-07-05", "week"),
    ],
)
def test_weeks_and_months_are_dates(read, texts, first_date, noun):
    report = read(format_table(rows=[(cell, "a", 5, 1) for cell in texts]))
    assert (len(report.dates), report.period.noun) == (2, noun)
    assert report.dates[0] == datetime.date.fromisoformat(first_date).toordinal()


@pytest.mark.parametrize(
    ("label", "texts", "first_date", "noun"),
    [
        ("Month", ["Dec-26", "Jan-27"], "2026-12-01", "month"),
        ("Month", ["2026 Dec", "2027 Jan"], "2026-12-01", "month"),
        ("Month", ["2/1/2026", "3/1/2026"], "2026-02-01", "month"),
        ("Month", ["1/2/2026", "1/3/2026"], "2026-02-01", "month"),
        ("Week", ["202602", "202603"], "2026-01-05", "week"),
        ("Week", ['"Dec 28 - Jan 3, 2027"', '"Jan 4 - Jan 10, 2027"'], "2026-12-28", "week"),
    ],
)
def test_date_label_resolves_weeks_and_months(read, label, texts, first_date, noun):
    rows = [(cell, "a", 5, 1) for cell in texts]
    report = read(format_table(HEADER.replace("date", label), rows=rows))
    assert (len(report.dates), report.period.noun) == (2, noun)
    assert report.dates[0] == datetime.date.fromisoformat(first_date).toordinal()


def test_largest_channel_may_have_all_in_its_name(read):
    rows = [(row[0], "All Products", 10 * row[2], row[3]) for row in ROWS[::2]] + ROWS[1::2]
    assert read(format_table(rows=rows)).names == ["All Products", "Video"]


def test_two_equal_channels_are_both_kept(read):
    rows = [(row[0], name, *row[2:]) for row in ROWS[::2] for name in "AB"]
    assert read(format_table(rows=rows)).names == ["A", "B"]


def test_one_error_names_every_unresolved_role(read):
    options = "--column date=NAME --column spend=NAME --column conversions=NAME"
    with pytest.raises(ValueError, match=f"may both be the spend.*{options}"):
        read(format_table("when,channel,Cost (EUR),Spend (USD)"))


def test_files_are_merged_by_platform_and_by_date(read):
    expected = read(format_table())
    google, meta = format_table(rows=ROWS[::2]), format_table(META_HEADER, META_LINE, ROWS[1::2])
    assert_same_figures(read(google, meta), expected)
    assert_same_figures(read(format_table(rows=ROWS[:10]), format_table(rows=ROWS[10:])), expected)
    shared_name = read(google, meta.replace("Video", "Search"))
    assert shared_name.names == ["Search (google)", "Search (meta)"]
    unnamed = read(google, format_table("day,cost,leads", "{0},{2},{3}", ROWS[1::2]))
    assert unnamed.names == ["meta", "Search"]


def test_dates_after_a_file_ends_are_unknown_unless_a_later_file_continues_it(read):
    shorter = read(format_table(rows=ROWS[::2]), format_table(rows=ROWS[1:20:2]))
    assert np.isnan(shorter.spends[1, 10:]).all()
    continued = read(format_table(rows=ROWS[:20]), format_table(rows=ROWS[20::2]))
    assert (continued.spends[1, 10:] == 0).all()


META = format_table(META_HEADER, META_LINE)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([META.replace("purchase", "link_click", 1)], "result indicator has 'actions:link_click'"),
        ([META.replace("purchase", "link_click"), format_table()], "mixes result types"),
        ([format_table().replace("Video", "Total: Gym")], "named like a total"),
        ([META, META.replace("USD", "EUR")], "mixes currencies"),
        ([format_table(rows=ROWS[:20]), format_table(rows=ROWS[10:])], "Export each date once"),
        ([format_table(), format_table(rows=ROWS[::14])], "each day.*each week"),
        (
            ["date,A spend,B spend,A conversions\n2026-01-01,1,2,3\n"],
            "no conversions column for 'B'",
        ),
    ],
)
def test_inconsistent_reports_are_rejected(read, texts, message):
    with pytest.raises(ValueError, match=message):
        read(*texts)
