"""`ndarray.view`. Pairs of reals and complex numbers are traced; other bits are called back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.mirrors import original_of
from fastad.capture.table import method
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import Value
from fastad.library.layout import is_contiguous
from fastad.primitives import complex_parts as parts
from fastad.primitives.indexing import along, concatenate, take
from fastad.primitives.shape import reshape


def _other_form(x: Value) -> Value:
    """Return complex numbers as their parts in turn along the last axis, or the reverse."""
    *outer, count = x.shape
    assert isinstance(count, int)
    if x.dtype.kind == "c":
        sides = [reshape(part(x), (*x.shape, 1)) for part in (parts.real, parts.imag)]
        return reshape(concatenate(sides, x.ndim), (*outer, 2 * count))
    pairs = reshape(x, (*outer, count // 2, 2))
    return parts.from_parts(*(take(pairs, along(pairs.shape, x.ndim, k)) for k in range(2)))


@dataclass(frozen=True)
class _Paired:
    def read(self, base: Value) -> Value:
        return _other_form(base)

    def write(self, base: Value, new: Value) -> Value:
        return _other_form(new)


@method("view")
def view(a: Tracer, dtype: Any = np.ndarray, type: Any = np.ndarray) -> Any:
    asked = original_of(dtype)
    if a.kind is not Kind.ARRAY or original_of(type) is not np.ndarray:
        return NotImplemented
    if asked is np.ndarray or np.dtype(asked) == a.dtype:
        return a[...]
    wanted, count = np.dtype(asked), a.extents[-1] if a.ndim else None
    is_pair = wanted.isnative and {a.dtype.char, wanted.char} in ({"f", "F"}, {"d", "D"})
    if not (is_pair and isinstance(count, int) and is_contiguous(a)):
        return NotImplemented
    if wanted.kind == "c" and count % 2:
        raise ValueError("the last axis must have an even length to be viewed as complex numbers")
    paired: Any = _Paired()
    fresh = Tracer(paired.read(a.value))
    result = a.through(paired, fresh.extents, fresh.steps)
    result.dtype = wanted
    return result
