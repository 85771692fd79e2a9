"""The options of `autobid split`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from autobid_env.base.delays import DelaySetting
from autobid_env.base.settings import Settings
from autobid_env.bidding.config import Money, Price


class AdvisorConfig(Settings):
    """The command's help describes each option."""

    budget: Money | None = None
    cpa: Money | None = None
    roas: Annotated[float, Field(ge=0, le=1e9)] | None = None
    min_budgets: dict[str, Price] = Field(default_factory=dict)
    max_budgets: dict[str, Price] = Field(default_factory=dict)
    locks: dict[str, Price | None] = Field(default_factory=dict)
    """A channel's fixed budget, where None stands for its current spend."""
    last: Annotated[int, Field(ge=1, le=10_000)] | None = None
    exclude: tuple[str, ...] = ()
    delay: DelaySetting | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None

    @model_validator(mode="after")
    def _validate_goal(self) -> Self:
        if self.budget is None and self.cpa is None and self.roas is None:
            raise ValueError("give --budget, a limit (--cpa or --roas), or both")
        if self.cpa is not None and self.roas is not None:
            raise ValueError("give --cpa or --roas, not both")
        if self.roas == 0 and self.budget is None:
            raise ValueError("--roas 0 sets no limit, so it needs --budget")
        return self

    @property
    def outcome(self) -> str:
        """The role of the column that the budgets maximize."""
        return "conversions" if self.roas is None else "revenue"

    @property
    def max_cost_per_outcome(self) -> float | None:
        return 1 / self.roas if self.roas else self.cpa
