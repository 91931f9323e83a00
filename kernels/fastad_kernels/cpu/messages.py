"""Python's side of what a running kernel asks for. A message is a run of 8-byte words."""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastad_kernels.cpu.frame import Handler
from fastad_kernels.language import Call


def _view(address: int, dtype: np.dtype, shape: Sequence[int]) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    if not size:
        return np.empty(shape, dtype)
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


def failure_handler(fail: Callable[..., Any], dtypes: Sequence[np.dtype]) -> Handler:
    """Each word starts with one scalar."""

    def handle(message: int) -> None:
        fail([_view(message + 8 * k, dtype, ())[()] for k, dtype in enumerate(dtypes)])

    return handle


def call_handler(call: Call) -> Handler:
    """Each array is sent as its address and then its extents."""
    function, split = call.function, len(call.inputs)
    types = [(array.dtype, len(array.shape)) for array in call.inputs + call.outputs]
    words = ctypes.c_int64 * sum(1 + ndim for _, ndim in types)

    def handle(message: int) -> None:
        rest: Iterator[int] = iter(words.from_address(message))
        views = [_view(next(rest), dtype, [next(rest) for _ in range(n)]) for dtype, n in types]
        function(views[:split], views[split:])

    return handle
