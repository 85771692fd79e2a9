"""Parsing of booleans and of numbers that may be empty or negative."""

import numpy as np
import pyarrow as pa
import pytest

from autobid_env.io.column_parsers import make_chunk
from autobid_env.io.columns import Header


def make_column_chunk(values, decimal="."):
    header, row_numbers = Header(["X"], {"x": 0}), np.arange(len(values)) + 2
    return make_chunk("a.csv", header, {0: pa.array(values)}, row_numbers, decimal)


@pytest.mark.parametrize(
    "values", [["true", "FALSE"], ["1", " 0"], ["1.0", "0.0"], ["t", "0"], [True, False], [1, 0]]
)
def test_booleans_parse_from_words_and_numbers(values):
    assert make_column_chunk(values).parse_booleans("x").tolist() == [True, False]


@pytest.mark.parametrize("cell", ["2", "0.5", "-1", "maybe", "nan", None])
def test_invalid_boolean_is_reported(cell):
    with pytest.raises(ValueError, match=r"a\.csv, row 3, column 'X'"):
        make_column_chunk(["1", cell]).parse_booleans("x")


def test_empty_boolean_takes_the_default():
    chunk = make_column_chunk(["1", None, "NULL"])
    assert chunk.parse_booleans("x", default=False).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("values", "decimal"),
    [
        (["-1.5", None, "2"], "."),
        (["-1,5", " ", "2"], ","),
        ([" -1.5", "NULL", "2"], "."),
        ([-1.5, None, 2], "."),
    ],
)
def test_signed_numbers_may_be_empty(values, decimal):
    actual = make_column_chunk(values, decimal).parse_signed_numbers("x")
    np.testing.assert_array_equal(actual, [-1.5, np.nan, 2])


@pytest.mark.parametrize("cell", ["-inf", "1e20", "two"])
def test_invalid_signed_number_is_reported(cell):
    with pytest.raises(ValueError, match=f"row 3, column 'X': '{cell}' is not a number"):
        make_column_chunk([None, cell]).parse_signed_numbers("x")
