"""The arrays that cross into compiled code."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Codes = NDArray[np.uint16]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Words = NDArray[np.uint64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

# In kernels, where this is what `int` means; `int()` itself keeps a narrow type narrow.
int64: Callable[[Any], Any] = np.int64

# Makes an array of a shape and a type, as `np.zeros` does.
Zeros = Callable[[Any, Any], Array]

T = TypeVar("T", bound=np.generic)


def frozen(array: Any) -> Array:
    """A read-only C-ordered view. Numba compiles again for any other layout or writability."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def aligned_zeros(shape: tuple[int, ...], dtype: type[T]) -> NDArray[T]:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
