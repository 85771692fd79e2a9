"""The spend reports that lie beside the checkout, against their expected results."""

import pytest

from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.recommend import recommend_budgets
from tests.helpers.paths import require_shared_file

from .spend_reports import get_budgets, join_notes


def recommend_case(name, budget=3700):
    path = require_shared_file(name if "." in name else f"{name}.csv", "cases/spend_reports")
    return recommend_budgets([path], AdvisorConfig(budget=budget))


@pytest.mark.parametrize(
    ("reference", "budget", "names"),
    [
        ("ref", 3700, "gads_campaign gads_daily_totals gads_excel_utf16 ga4 ga4_explore"),
        ("ref", 3700, "meta meta_total_first german german_gesamt_notlast excel.xlsx wide"),
        ("weekly", 26_000, "weekly_partial weekly_range"),
        ("blank_zero_reference", 160, "blank_zero line_break dead_channels latin1_header"),
    ],
)
def test_export_equals_its_reference(reference, budget, names):
    expected = get_budgets(recommend_case(reference, budget))
    for name in names.split():
        assert get_budgets(recommend_case(name, budget)) == pytest.approx(expected), name


@pytest.mark.parametrize("name", ["search_follows_weekday", "black_friday", "trend"])
def test_search_falls_when_its_spend_follows_demand(name):
    recommendation = recommend_case(f"truth_{name}", 6000)
    share = recommendation.channels[0].current / recommendation.total.current
    assert recommendation.channels[0].budget < 0.95 * share * 6000


@pytest.mark.parametrize(
    ("name", "budget", "note"),
    [
        ("truth_late_conv", 6000, "--delay"),
        ("stopped_channel", 200, "Shoping has stopped"),
        ("video_export_ends_early", 3700, "end 8 days early"),
        ("flighted", 245, "Weekend video runs on"),
        ("all_held", 70, "It is held"),
        ("twin_ads", 44, "Ad B has too little data"),
        ("weekly", 3700, "budgets are weekly"),
        ("year_month", 2300, "budgets are monthly"),
        ("credit", 3700, "1 credit(s) of 12.40"),
        ("gads_dashes", 3700, ""),
        ("meta_blank_results", 3700, "actions:purchase"),
    ],
)
def test_advice_sums_to_the_budget_with_its_note(name, budget, note):
    recommendation = recommend_case(name, budget)
    assert recommendation.total.budget == pytest.approx(budget)
    assert note in join_notes(recommendation)


def test_mixed_results_are_rejected():
    with pytest.raises(ValueError, match="result indicator"):
        recommend_case("meta_mixed_results")
