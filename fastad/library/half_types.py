"""A function of half arrays works on wider copies, and its results get NumPy's dtypes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.flow import lists
from fastad.capture.mirrors import original_of
from fastad.capture.table import name_of
from fastad.capture.tracer import Tracer
from fastad.ir import FLOAT
from fastad.ir.types import is_half
from fastad.primitives.elementwise import cast

SINGLE = np.dtype(np.float32)
# SciPy's functions that are written in NumPy's, and so keep the type.
_KEEPING = ("softplus", "logsumexp", "softmax", "log_softmax", "squareform")
# Those for which bfloat16 has no loop, so that NumPy gives float32.
_WITHOUT_LOOPS = ("matmul", "vecdot", "matvec", "vecmat", "clip", "matrix_power")
# NumPy refuses float16 here. Like SciPy, it takes bfloat16 to float64, as it does any foreign type.
_FACTORISING = frozenset(
    "cholesky det eigh eigvalsh inv lstsq pinv qr slogdet solve svd svdvals".split()  # noqa: SIM905
)
_CONVERTING = _FACTORISING | {"norm", "vector_norm", "matrix_norm", "gradient"}


class _Copies:
    """Wide copies of the half arguments. What is written to one is rounded into its original."""

    def __init__(self, wide: np.dtype) -> None:
        self.wide = wide
        self.originals: dict[int, Tracer] = {}
        self.kept: list[Tracer] = []
        self.written: list[Tracer] = []

    def widened(self, x: Any) -> Any:
        if isinstance(x, Tracer):
            copy = Tracer(cast(x.value, self.wide), x.kind) if is_half(x.dtype) else x
            if copy is not x:
                copy.storage.on_first_write = lambda: self.written.append(copy)
            self.originals[id(copy)] = x
            self.kept.append(copy)
            return copy
        if isinstance(x, np.generic) and is_half(x.dtype):
            return self.wide.type(x)
        if lists.has_runs(x):
            return self.widened(lists.run_of(x).as_array())
        if type(x) in (list, tuple):
            return type(x)(map(self.widened, x))
        kind = original_of(x)
        is_dtype = isinstance(kind, np.dtype) or (
            isinstance(kind, type) and np.generic in kind.__mro__
        )
        return self.wide if is_dtype and is_half(np.dtype(kind)) else x

    def write_back(self) -> None:
        for copy in self.written:
            original = self.originals[id(copy)]
            original.assign(cast(copy.value, original.dtype))

    def narrowed(self, x: Any, half: np.dtype | None) -> Any:
        if id(x) in self.originals:
            return self.originals[id(x)]
        if type(x) in (list, tuple):
            return type(x)(self.narrowed(item, half) for item in x)
        if half is not None and isinstance(x, Tracer) and x.dtype == SINGLE:
            return Tracer(cast(x.value, half), x.kind)
        return half.type(x) if half is not None and isinstance(x, np.float32) else x


def with_halves(
    original: Any,
    name: str | None,
    replacement: Callable[..., Any],
    args: Any,
    kwargs: dict[str, Any],
    found: list[np.dtype],
    asked: np.dtype | None,
) -> Any:
    """`name` is NumPy's for the function, `found` the operands' dtypes and `asked` the option."""
    is_foreign = any(is_half(dtype) and dtype != np.float16 for dtype in found)
    if name in _FACTORISING and np.dtype(np.float16) in found:
        return NotImplemented
    # These two depend on which numbers the type has.
    if name == "nan_to_num":
        return replacement(*args, **kwargs)
    if name is not None and name.startswith("nextafter."):
        return NotImplemented
    converts = name in _CONVERTING or name_of(original).startswith(("scipy.linalg.", "scipy.fft."))
    copies = _Copies(FLOAT if is_foreign and converts else SINGLE)
    options = {key: copies.widened(x) for key, x in kwargs.items()}
    if asked is not None and is_half(asked) and "dtype" in options:
        options["dtype"] = SINGLE
    result = replacement(*copies.widened(tuple(args)), **options)
    copies.write_back()
    common = _common(found) if asked is None else asked
    keeps = name is not None or getattr(original, "__name__", None) in _KEEPING
    keeps = keeps and not (is_foreign and name in _WITHOUT_LOOPS)
    return copies.narrowed(result, common if keeps and is_half(common) else None)


def _common(dtypes: list[np.dtype]) -> np.dtype:
    """A wide integer operand makes the result float64 by itself, so any other is an index."""
    operands = [dtype for dtype in dtypes if dtype.kind not in "iu" or dtype.itemsize < 4]
    try:
        return np.result_type(*operands)
    except np.exceptions.DTypePromotionError:
        return SINGLE
