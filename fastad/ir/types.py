"""Types of values, and the description of which elements an operation touches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from fastad.ir.nodes import Value

BOOL = np.dtype(np.bool_)
INDEX = np.dtype(np.int64)
FLOAT = np.dtype(np.float64)


def is_half(dtype: np.dtype) -> bool:
    """float16, or the bfloat16 of `ml_dtypes`, which NumPy does not class as a float."""
    return dtype.itemsize == 2 and (dtype.kind == "f" or dtype.type.__name__ == "bfloat16")


def is_inexact(dtype: np.dtype) -> bool:
    return dtype.kind in "fc" or is_half(dtype)


# A constant, or an int64 scalar computed at run time.
Extent: TypeAlias = "int | Value"
Shape: TypeAlias = "tuple[Extent, ...]"


@dataclass(frozen=True, slots=True)
class ArrayType:
    """An immutable array. A scalar has the shape ()."""

    dtype: np.dtype
    shape: Shape = ()


@dataclass(frozen=True, slots=True)
class BufferType:
    """Mutable memory, which starts as zeros. Distinct buffers never alias.

    The first axis of a growable buffer, a tape, extends to whatever is read or written.
    """

    dtype: np.dtype
    shape: Shape = ()
    growable: bool = False


Type: TypeAlias = ArrayType | BufferType


class Span(NamedTuple):
    """`extent` evenly spaced positions along one axis."""

    start: Extent
    extent: Extent
    step: int = 1


# One entry per axis: a span, or an index that is known to be in range. Indices are constants,
# scalars, or arrays that all have one shape. What is selected has that shape, then the spans'.
Access: TypeAlias = "tuple[Span | int | Value, ...]"


def whole(shape: Shape) -> tuple[Span, ...]:
    return tuple(Span(0, extent) for extent in shape)


def index_shape(access: Access) -> Shape:
    shapes = (entry.shape for entry in access if not isinstance(entry, Span | int))
    return max(shapes, key=len, default=())


def selected_shape(access: Access) -> Shape:
    return index_shape(access) + tuple(e.extent for e in access if isinstance(e, Span))


def is_static(shape: Shape) -> bool:
    return all(isinstance(extent, int) for extent in shape)


def static(shape: Shape) -> tuple[int, ...]:
    """Return a shape that the caller knows to be constant, as integers."""
    extents = tuple(extent for extent in shape if isinstance(extent, int))
    assert len(extents) == len(shape), "the shape has a run-time extent"
    return extents
