import pytest

from autobid_env.channels.advisor.config import AdvisorConfig
from autobid_env.channels.advisor.recommend import recommend_budgets

from .spend_reports import HEADER


@pytest.fixture
def recommend(tmp_path):
    def run(rows, line="{},{},{},{}", header=HEADER, edit=str, **config):
        lines = [row if isinstance(row, str) else line.format(*row) for row in rows]
        (tmp_path / "h.csv").write_bytes(edit("\n".join([header, *lines])).encode())
        return recommend_budgets(
            [tmp_path / "h.csv"], AdvisorConfig(**{"budget": 12_000, **config})
        )

    return run
