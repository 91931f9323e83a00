"""How complex and half arrays enter and leave a kernel, which knows neither type.

A complex array is real with a last axis of two, and a half array is its bits. Both are views.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.compiler.lowering import Lowering, lowers
from fastad.compiler.tensors import Tensor
from fastad.ir import ArrayType, Op, Primitive, Value, bind
from fastad.ir.types import is_half
from fastad.primitives.complex_parts import FOURIER, real_type
from fastad.primitives.effects import Callback
from fastad.primitives.halves import BITS, HALF
from fastad.primitives.indexing import along, concatenate, take
from fastad.primitives.shape import reshape
from fastad_kernels import halves
from fastad_kernels.cuda import routines
from fastad_kernels.expressions import compute


def stored_type(kind: Any) -> ArrayType:
    if kind.dtype.kind == "c":
        return ArrayType(real_type(kind.dtype), (*kind.shape, 2))
    return ArrayType(BITS if is_half(kind.dtype) else kind.dtype, kind.shape)


def as_stored(x: Any, dtype: np.dtype) -> Any:
    if dtype.kind == "c":
        return np.asarray(x, dtype, order="C")[..., None].view(real_type(dtype))
    return np.asarray(x, dtype).view(BITS) if is_half(dtype) else x


def from_stored(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return x.view(dtype)[..., 0] if dtype.kind == "c" else x.view(dtype)


@lowers(HALF)
def _half(block: Lowering, op: Op, x: Tensor, action: str, half: np.dtype) -> Tensor:
    function, dtype = getattr(halves, f"{action}_{half.name}"), op.result.dtype
    return Tensor(dtype, x.shape, lambda at: compute(function, x.element(at), dtype=dtype, cost=8))


def unpacked(x: Value, dtype: np.dtype) -> list[Value]:
    """The parts in which the kernel computes with a stored value."""
    if dtype.kind == "c":
        return [take(x, along(x.shape, x.ndim - 1, part)) for part in range(2)]
    return [bind(HALF, x, action="unpack", half=dtype) if is_half(dtype) else x]


def packed(parts: Sequence[Value], dtype: np.dtype) -> Value:
    if dtype.kind == "c":
        return concatenate([reshape(x, (*x.shape, 1)) for x in parts], parts[0].ndim)
    return bind(HALF, parts[0], action="pack", half=dtype) if is_half(dtype) else parts[0]


@dataclass(eq=False)
class StoredCallback:
    """A callback that is given, and returns, stored arrays."""

    callback: Callback
    inputs: list[np.dtype]
    outputs: list[np.dtype]

    def __post_init__(self) -> None:
        self.name, self.remembers = self.callback.name, self.callback.remembers

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        results = self.callback(list(map(from_stored, arrays, self.inputs)))
        return list(map(as_stored, results, self.outputs))

    def __str__(self) -> str:
        return self.name


def _stored_fourier(pairs: np.ndarray, **params: Any) -> np.ndarray:
    dtype = np.dtype(f"c{2 * pairs.itemsize}")
    return as_stored(
        FOURIER.evaluate(from_stored(np.ascontiguousarray(pairs), dtype), **params), dtype
    )


STORED_FOURIER = Primitive("fourier", FOURIER.infer, _stored_fourier)


@lowers(STORED_FOURIER)
def _fourier(block: Lowering, op: Op, pairs: Tensor, **params: Any) -> Tensor:
    name = "cuFFT" if block.is_for_gpu else "scipy.fft"
    return block.call_routine(op, name, routines.fourier, pairs, **params)
