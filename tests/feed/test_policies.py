"""The calibration of the baseline policies."""

import pytest

import autobid_env

from .reference import (
    ENV_ID,
)


@pytest.mark.parametrize("overrides", [{"target_share": 0.12}, {"position_weights": (5, 2, 1)}])
def test_policies_meet_target_share_and_misses_are_reported(overrides, tmp_path):
    policies = ["fixed-slots", "rank-score", "random-slots", "random-slots:share=0.5"]
    table = autobid_env.evaluate(policies, ENV_ID, 6000, slots=3, screens=3, **overrides)
    assert [row.missed_target for row in table] == [False, False, False, True]
    assert all(row.of_oracle < 1 for row in table if not row.missed_target)
    assert str(table).count("MISSED") == 1
    table.save(tmp_path / "report.html")
    assert "The users are synthetic" in (tmp_path / "report.html").read_text()
