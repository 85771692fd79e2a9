"""The names of channels and platforms, which become parts of feature names and metric keys."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

ChannelName = Annotated[str, Field(min_length=1, max_length=60)]


def validate_unique_names(setting_name: str, names: Sequence[str]) -> None:
    """Raise ValueError if `names`, from the setting `setting_name`, has a duplicate."""
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two {setting_name} are called {duplicates[0]!r}; names must be unique")
