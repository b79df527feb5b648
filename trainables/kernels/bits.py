"""A float's bits as an integer, and back, inside compiled code."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic


def _cast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda _context, _value: (target(source), generate))


as_int, as_float = _cast(numba.float32, numba.int32), _cast(numba.int32, numba.float32)


@numba.njit
def _flip_negative(bits: Any) -> Any:
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@numba.njit
def ordered(value: Any) -> Any:
    """Return an integer that sorts as the float does. Maxima of integers vectorise."""
    return _flip_negative(as_int(value))


@numba.njit
def unordered(key: Any) -> Any:
    """Return the float that `ordered` turns into `key`."""
    return as_float(_flip_negative(key))
