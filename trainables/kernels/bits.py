"""A float's bits as an integer, and back, inside compiled code."""

from typing import Any

import numba
from numba.extending import intrinsic


def _cast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda _context, _value: (target(source), generate))


as_int, as_float = _cast(numba.float32, numba.int32), _cast(numba.int32, numba.float32)
