"""Each compiled vector operation equals the Python function that defines it."""

import numba
import numpy as np
import pytest

from autobid_env.utils.records import make_record_dtype
from autobid_env.utils.simd import accumulate_four, order_keys, transpose_four, xorshift_multiply32


def transpose_and_sum(records, totals):
    record = records[0]
    transpose_four(record.columns, record.rows)
    for i in range(len(record.rows)):
        accumulate_four(totals, record.rows[i], 1.7)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_compiled_transpose_and_sum_equal_python(dtype):
    records = np.zeros(1, make_record_dtype(columns=(dtype, (4, 16)), rows=(dtype, (16, 4))))
    records["columns"] = np.random.default_rng(0).random((4, 16))
    totals, expected = np.ones((2, 4))
    numba.njit(transpose_and_sum)(records, totals)
    assert (records["rows"][0] == records["columns"][0].T).all()
    transpose_and_sum(records, expected)
    assert (totals == expected).all()


@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_compiled_xorshift_multiply_wraps_at_32_bits():
    mix_bits = numba.njit(lambda x: xorshift_multiply32(x, 15, 0x735A2D97))
    for x in (0, 1, 0x80000000, 0xFFFFFFFF, 0x12345678):
        assert mix_bits(np.uint32(x)) == (x ^ x >> 15) * 0x735A2D97 % 2**32


@pytest.mark.parametrize("itemsize", [4, 8])
def test_compiled_key_order_is_that_of_integers(itemsize):
    order_pair = numba.njit(lambda a, b: order_keys(a, b))
    keys = np.array([-2.0, 0, 0, 1e-4, 1e30], f"f{itemsize}").view(f"i{itemsize}")
    keys[2] = 63  # a bid of 0 with a bidder index, which is a subnormal float
    for a in keys:
        for b in keys:
            assert order_pair(a, b) == (max(a, b), min(a, b))
