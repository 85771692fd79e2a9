"""Policy specs are split into a file, an attribute and settings."""

import pytest

from autobid_env.base.registry import make_policy, parse_file_spec, split_settings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.py", ("a.py", None, None)),
        ("dir/a.py:Name", ("dir/a.py", "Name", None)),
        (r"C:\a.py:Name:gain=1,file=b.py", (r"C:\a.py", "Name", "gain=1,file=b.py")),
        ("model.zip:file=b.py", None),
        ("pacer", None),
    ],
)
def test_parse_file_spec(text, expected):
    assert parse_file_spec(text) == expected


def test_split_settings_keeps_colons_in_paths():
    assert split_settings("run:1/model.zip:a=1,b=c:d") == ("run:1/model.zip", "a=1,b=c:d")
    assert split_settings("run:1/model.zip") == ("run:1/model.zip", "")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("missing.zip", "no such policy file: missing.zip$"),
        ("missing.zip:a=0.5", "no such policy file: missing.zip$"),
        ("paser:gain=0.5", "unknown policy 'paser'. Did you mean 'pacer'"),
    ],
)
def test_missing_policy_error_names_the_file_or_name(spec, message):
    with pytest.raises(ValueError, match=message):
        make_policy(spec)
