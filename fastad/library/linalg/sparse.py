"""Products of a SciPy sparse matrix and a dense array, as a gather and a scatter-add.

A sparse matrix stays an opaque object, so all else that is done with it calls back into Python.
This module imports nothing from SciPy, and must be loaded before the first argument is lifted.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import fastad.library.operators  # noqa: F401  (defines the operators that are extended here)
from fastad.capture import lifting
from fastad.capture.callbacks import call_back
from fastad.capture.guards import Path
from fastad.capture.opaque import Opaque
from fastad.capture.table import METHODS
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer, is_supported
from fastad.ir import INDEX, Access, Value
from fastad.ir.types import whole
from fastad.library.operands import as_array, is_numeric, same_extent
from fastad.primitives import elementwise as ew
from fastad.primitives.effects import wrap_index
from fastad.primitives.indexing import put, take
from fastad.primitives.shape import broadcast, full, reshape

# Methods that change nothing, after which the guard may still fetch a matrix's elements.
_READERS = (
    *("toarray", "todense", "tocsr", "tocsc", "tocoo", "transpose", "copy", "astype"),
    *("sum", "mean", "diagonal", "trace", "multiply", "power"),
)


def _is_sparse(x: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(x)


def _call_method(matrix: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(matrix, name)(*args, **kwargs)


class _OutsideMatrix(Opaque):
    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name not in _READERS:
            return super().__getattr__(name)
        label = f"{type(self.fastad_example).__name__}.{name}"

        def call(*args: Any, **kwargs: Any) -> Any:
            if (result := METHODS["object_method"](self, name, args, kwargs)) is not NotImplemented:
                return result
            return call_back(label, _call_method, (self, name, *args), kwargs, remembers=False)

        return call


def _lift(value: Any, path: Path) -> Any:
    if not _is_sparse(value):
        return NotImplemented
    return _OutsideMatrix(current().new_slot(value, path), path=path)


def _entries(matrix: Any) -> tuple[tuple[int, ...], np.ndarray, np.ndarray, np.ndarray]:
    """Return the shape, and the row, column and value of each stored element."""
    if matrix.format in ("csr", "csc") and len(matrix.data) == matrix.indptr[-1]:
        starts, minor = matrix.indptr, matrix.indices
        major = np.arange(len(starts) - 1, dtype=minor.dtype).repeat(starts[1:] - starts[:-1])
        rows, columns = (major, minor) if matrix.format == "csr" else (minor, major)
        return matrix.shape, rows, columns, matrix.data
    listed = matrix.tocoo(copy=False)
    return listed.shape, listed.row, listed.col, listed.data


def _traced_entries(matrix: Opaque) -> Any:
    example, path, guards = matrix.fastad_example, matrix.fastad_path, current().guards
    if path is None:
        return call_back("a sparse matrix", _entries, (matrix,), {}, remembers=False)
    fetched = guards.fetch(f"{guards.constant(_entries)}({path})", (*path.key, "entries"))
    return lifting.lift(_entries(example), fetched)


def _product(matrix: Opaque, dense: Tracer, is_on_left: bool) -> Tracer:
    """Return `matrix @ dense`, or else `dense @ matrix`."""
    (height, width), rows, columns, data = _traced_entries(matrix)
    if not is_on_left:
        height, width, rows, columns, dense = width, height, columns, rows, dense.T
    height, width, dtype = int(height), int(width), np.result_type(data.dtype, dense.dtype)
    if not same_extent(width, dense.extents[0]):
        raise ValueError("matmul: dimension mismatch between a sparse matrix and an array")
    count, rest = data.extents, dense.extents[1:]

    def positions(index: Tracer, extent: int, axis: int) -> Value:
        return wrap_index(reshape(ew.cast(index.value, INDEX), count), extent, axis)

    gathered = take(ew.cast(dense.value, dtype), (positions(columns, width, 1), *whole(rest)))
    terms = ew.multiply(broadcast(ew.cast(data.value, dtype), gathered.shape, [0]), gathered)
    places: Access = (positions(rows, height, 0), *whole(rest))
    total = Tracer(put(full((height, *rest), 0, dtype), terms, places, "add"))
    return total if is_on_left else total.T


def _traced_product(function: Any, operands: Any) -> Any:
    """Trace a matrix product of one sparse and one dense operand. Decline anything else."""
    if function not in (operator.matmul, operator.mul) or len(operands) != 2:
        return NotImplemented
    is_on_left = isinstance(operands[0], Opaque)
    matrix, dense = operands if is_on_left else operands[::-1]
    if not (isinstance(matrix, Opaque) and _is_sparse(example := matrix.fastad_example)):
        return NotImplemented
    # `*` multiplies matrices only for the older classes.
    if function is operator.mul and not sys.modules["scipy.sparse"].isspmatrix(example):
        return NotImplemented
    if example.ndim != 2 or not is_supported(example.dtype) or not is_numeric(dense):
        return NotImplemented
    dense = as_array(dense)
    return _product(matrix, dense, is_on_left) if dense.ndim in (1, 2) else NotImplemented


def _extend(name: str, product: Callable[..., Any]) -> None:
    """Try a sparse product before whatever the table already has under this name."""
    otherwise = METHODS[name]

    def apply(*args: Any) -> Any:
        result = product(*args)
        return otherwise(*args) if result is NotImplemented else result

    METHODS[name] = apply


lifting.LIFTERS.append(_lift)
_extend("object_operator", _traced_product)
_extend("__matmul__", lambda *operands: _traced_product(operator.matmul, operands))
_extend("__mul__", lambda *operands: _traced_product(operator.mul, operands))
