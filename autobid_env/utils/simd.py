"""Operations whose best vector code LLVM does not derive from Numba's scalar code.

Each is defined by its Python function, which runs when the JIT is off. Compiled callers get the
equivalent LLVM instructions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from autobid_env.utils.types import Array

intrinsic: Callable[[Any], Any] = extending.intrinsic
_INT32 = ir.IntType(32)
_ROWS_PER_SHUFFLE = 8


def xorshift_multiply32(x: np.uint32, shift: int, factor: int) -> np.uint32:
    """Return `(x ^ x >> shift) * factor` modulo 2^32. Numba would widen this to 64 bits."""
    return np.uint32(np.uint32(x ^ (x >> np.uint32(shift))) * np.uint32(factor))


def order_keys(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the higher and the lower of two integers, which are the bits of finite floats.

    At most one distinct value may be negative. AVX2 has no 64-bit integer minimum, so those are
    compared as floats.
    """
    return max(a, b), min(a, b)


def accumulate_four(totals: Array, terms: Array, first_weight: float) -> None:
    """Add four `terms` to four float64 `totals`, with the first term times `first_weight`."""
    totals[0] += first_weight * float(terms[0])
    totals[1:] += terms[1:]


def transpose_four(columns: Array, out: Array) -> None:
    """Transpose `columns`, a record's field of shape (4, 8 * n), into `out`."""
    out[:] = columns.T


@intrinsic
def _xorshift_multiply32(_: Any, x: Any, shift: Any, factor: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, shift, factor = arguments
        return builder.mul(builder.xor(x, builder.lshr(x, shift)), factor)

    return types.uint32(types.uint32, types.uint32, types.uint32), generate_code


@intrinsic
def _order_keys(_: Any, a: Any, b: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (x, y), compare = arguments, builder.icmp_signed
        if a.bitwidth == 64:
            x, y = (builder.bitcast(value, ir.DoubleType()) for value in arguments)
            compare = builder.fcmp_ordered
        keys = [builder.select(compare(operator, x, y), x, y) for operator in "><"]
        keys = [builder.bitcast(key, arguments[0].type) for key in keys]
        return context.make_tuple(builder, signature.return_type, keys)

    return types.UniTuple(a, 2)(a, a), generate_code


@intrinsic
def _accumulate_four(_: Any, totals: Any, terms: Any, first_weight: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, pointer = _load_vector(context, builder, totals, arguments[0], 0, 4)
        addends, _ = _load_vector(context, builder, terms, arguments[1], 0, 4)
        addends = addends if addends.type == sums.type else builder.fpext(addends, sums.type)
        weights = builder.insert_element(sums.type([1.0] * 4), arguments[2], _INT32(0))
        builder.store(builder.fadd(sums, builder.fmul(weights, addends)), pointer, align=1)

    return types.none(totals, terms, types.float64), generate_code


@intrinsic
def _transpose_four(_: Any, columns: Any, out: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def shuffle(first: Any, second: Any, indices: Array) -> Any:
            mask = ir.VectorType(_INT32, indices.size)(indices.ravel().tolist())
            return builder.shuffle_vector(first, second, mask)

        size, length = _ROWS_PER_SHUFFLE, columns.shape[1]
        for start in range(0, length, size):
            a, b, c, d = (
                _load_vector(context, builder, columns, arguments[0], k * length + start, size)[0]
                for k in range(4)
            )
            halves = shuffle(a, b, np.arange(2 * size)), shuffle(c, d, np.arange(2 * size))
            _, pointer = _load_vector(context, builder, out, arguments[1], 4 * start, 4 * size)
            builder.store(shuffle(*halves, np.arange(4 * size).reshape(4, -1).T), pointer, align=1)

    return types.none(columns, out), generate_code


def _load_vector(
    context: Any, builder: Any, array_type: Any, array: Any, start: int, size: int
) -> tuple[Any, Any]:
    """Return `size` elements of a contiguous array from `start`, and their address."""
    vector_type = ir.VectorType(context.get_data_type(array_type.dtype), size)
    data = context.make_array(array_type)(context, builder, array).data
    pointer = builder.bitcast(builder.gep(data, [_INT32(start)]), vector_type.as_pointer())
    return builder.load(pointer, typ=vector_type, align=1), pointer


_OPTIONS: dict[str, Any] = {"inline": "always", "strict": False}
extending.overload(xorshift_multiply32, **_OPTIONS)(
    lambda *_: lambda x, s, f: _xorshift_multiply32(x, s, f)
)
extending.overload(order_keys, **_OPTIONS)(lambda *_: lambda a, b: _order_keys(a, b))
extending.overload(accumulate_four, **_OPTIONS)(
    lambda *_: lambda x, y, w: _accumulate_four(x, y, w)
)
extending.overload(transpose_four, **_OPTIONS)(lambda *_: lambda x, out: _transpose_four(x, out))
