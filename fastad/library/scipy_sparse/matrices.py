"""Sparse matrices with differentiated elements."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import scipy.sparse as sparse

from fastad.capture.callbacks import call_back
from fastad.capture.dependence import is_differentiated
from fastad.capture.opaque import Opaque
from fastad.capture.table import METHODS
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.library.on_demand import (
    MOST_DENSE,
    attempt,
    differentiates_method,
    floats,
    rank,
    require,
    sparse_product,
    zeros,
)
from fastad.library.operands import is_numeric
from fastad.library.rebuilt import Rebuilt, refuse_change
from fastad.library.scipy_sparse import elements

FORMATS = ("coo", "csr", "csc", "lil", "dok", "dia")
# The formats that hold Python objects, and share none of them with a transpose.
EDITABLE = ("lil", "dok")


def class_for(form: str, is_matrix: bool) -> type:
    return getattr(sparse, f"{form}_{'matrix' if is_matrix else 'array'}")


def _real(kind: type, x: Any) -> Any:
    return kind(sparse.diags_array(list(x.values()), offsets=list(x)) if isinstance(x, dict) else x)


def _is_fixed_index(k: Any) -> bool:
    if isinstance(k, Tracer):
        is_integer = not k.ndim and k.dtype.kind in "iu"
        return is_integer and current().examples.origins(k.value) <= {"call"}
    return type(k) is int or isinstance(k, np.integer)


class Matrix(Rebuilt):
    __array_ufunc__ = None
    ndim = 2

    def __init__(self, contents: Any, form: str, is_matrix: bool) -> None:
        require(form in FORMATS)
        self.fastad_elements, self._format, self.fastad_is_matrix = contents, form, is_matrix
        self.fastad_class = class_for(form, is_matrix)

    def _fastad_export(self) -> tuple:
        return _real, self.fastad_class, self.fastad_elements

    def __getattr__(self, name: str) -> Any:
        # These are lists, to which a write could not be seen.
        if self._format == "lil" and name in ("rows", "data"):
            refuse_change(self, name)
        return super().__getattr__(name)

    @property
    def format(self) -> str:
        return self._format

    @property
    def shape(self) -> tuple[int, ...]:
        return elements.shape_of(self.fastad_elements)

    @property
    def dtype(self) -> np.dtype:
        return elements.dtype_of(self.fastad_elements)

    def _like(self, contents: Any, form: str | None = None) -> Matrix:
        form = form or ("csc" if self.format == "csc" else "csr")
        return Matrix(contents, form, self.fastad_is_matrix)

    def _dense(self) -> Any:
        return elements.dense(self.fastad_elements)

    def asformat(self, format: Any, copy: Any = False) -> Matrix:
        if format in (None, self.format) and not copy:
            return self
        return self._like(elements.mapped(np.copy, self.fastad_elements), format or self.format)

    def copy(self) -> Matrix:
        return self.asformat(None, copy=True)

    def toarray(self) -> Any:
        return self._dense().copy()

    def transpose(self) -> Matrix:
        source = self.copy() if self.format in (*EDITABLE, "dia") else self
        form = {"csr": "csc", "csc": "csr"}.get(self.format, self.format)
        return self._like(elements.transposed(source.fastad_elements), form)

    T = property(transpose)

    def diagonal(self, k: Any = 0) -> Any:
        x, k = self.fastad_elements, operator.index(k)
        if not isinstance(x, dict):
            return np.diagonal(x, k).copy()
        return x[k].copy() if k in x else zeros(max(self.shape[0] - abs(k), 0), dtype=self.dtype)

    def sum(self, axis: Any = None) -> Any:
        require(axis is None or not self.fastad_is_matrix)
        return np.sum(self._dense(), axis)

    def _line(self, k: int) -> Any:
        """Return a diagonal to write to."""
        if k not in self.fastad_elements:
            self.fastad_elements[k] = self.diagonal(k)
        return self.fastad_elements[k]

    def setdiag(self, values: Any, k: Any = 0) -> None:
        values, k = floats(values), operator.index(k)
        require(-self.shape[0] < k < self.shape[1])
        count = len(self.diagonal(k))
        count = min(count, len(values)) if values.ndim else count
        values = values[:count] if values.ndim else values
        if isinstance(self.fastad_elements, dict):
            self._line(k)[:count] = values
        else:
            self.fastad_elements[elements.places(k, count)] = values

    def eliminate_zeros(self) -> None:
        """There is no structure to tidy."""

    sum_duplicates = sort_indices = eliminate_zeros

    def _on_diagonal(self, key: Any) -> tuple[int, Any] | None:
        """If a key names one of the diagonals, return its offset and the place along it."""
        if not (
            isinstance(self.fastad_elements, dict) and isinstance(key, tuple) and len(key) == 2
        ):
            return None
        if all(map(_is_fixed_index, key)):
            row, column = (range(self.shape[0])[k] for k in key)
            return column - row, min(row, column)
        is_main = all(isinstance(k, Tracer) for k in key) and key[0].value is key[1].value
        return (0, key[0]) if is_main and key[0].ndim < 2 else None

    def _clear(self, key: Any) -> bool:
        """Zero whole rows or columns of the diagonals, if that is what the key names."""
        is_whole = [isinstance(k, slice) and k == slice(None) for k in key]
        if is_whole not in ([False, True], [True, False]):
            return False
        chosen = zeros(self.shape[0], dtype=bool)
        chosen[key[is_whole[0]]] = True
        for offset, line in self.fastad_elements.items():
            rows = elements.rows_of(-offset if is_whole[0] else offset, self.shape[0])
            line[...] = np.where(chosen[rows], 0, line)
        return True

    def __getitem__(self, key: Any) -> Any:
        if (place := self._on_diagonal(key)) and not rank(place[1]):
            return self.diagonal(place[0])[place[1]]
        part = self._dense()[key]
        if part.ndim == 1:
            # With no slice, the compressed formats give an `np.matrix`.
            row, column = key if isinstance(key, tuple) and len(key) == 2 else (key, ...)
            is_sliced = any(k is ... or isinstance(k, slice) for k in (row, column))
            is_mask = not isinstance(row, slice) and row is not ... and rank(row) > 1
            require(
                self.fastad_is_matrix and (self.format in EDITABLE or is_sliced) and not is_mask
            )
            is_column = column is not ... and not isinstance(column, slice) and not rank(column)
            part = part[:, None] if is_column else part[None]
        return self._like(part.copy(), self.format) if part.ndim else part

    def __setitem__(self, key: Any, value: Any) -> None:
        # These writes, which set boundary conditions, keep a banded matrix banded.
        is_zero = type(value) in (int, float) and value == 0 and isinstance(key, tuple)
        if is_zero and isinstance(self.fastad_elements, dict) and self._clear(key):
            return
        value = floats(elements.dense(elements_of(value)))
        if (place := self._on_diagonal(key)) and not value.ndim:
            self._line(place[0])[place[1]] = value
            return
        if isinstance(self.fastad_elements, dict):
            self.fastad_elements = self._dense()
        is_line = self.fastad_elements[key].ndim < value.ndim
        self.fastad_elements[key] = np.squeeze(value) if is_line else value

    def __neg__(self) -> Matrix:
        return self._like(elements.mapped(operator.neg, self.fastad_elements), self.format)

    def multiply(self, other: Any) -> Matrix:
        return self._like(sparse_product(self._dense(), elements.dense(elements_of(other))))

    def dot(self, other: Any) -> Any:
        return self @ other


class DenseMatrix(Rebuilt):
    """The `np.matrix` that a sparse matrix plus an array gives. It can be stored, as by `+=`."""

    fastad_class = np.matrix

    def __init__(self, dense: Any) -> None:
        self.fastad_elements = dense

    def _fastad_export(self) -> tuple:
        return np.asmatrix, self.fastad_elements


def _is_data(x: Any) -> bool:
    return isinstance(x, Opaque) and sparse.issparse(x.fastad_example)


def _read(matrix: Any) -> Any:
    """Return the elements of a real matrix, or None if they fit in neither form."""
    if matrix.ndim != 2:
        return None
    listed, (rows, columns) = matrix.tocoo(), matrix.shape
    offsets = np.unique(listed.col.astype(int) - listed.row).tolist() or [0]
    if rows == columns and len(offsets) <= min(elements.MOST_DIAGONALS, rows):
        return {offset: listed.diagonal(offset) for offset in offsets}
    return matrix.toarray() if rows * columns <= MOST_DENSE else None


def as_matrix(x: Any) -> Any:
    if not _is_data(x):
        return x
    real, found = x.fastad_example, call_back("a sparse matrix", _read, (x,), {}, False, pure=True)
    require(found is not None)
    form = real.format if real.format in FORMATS else "csr"
    return Matrix(elements.mapped(floats, found), form, sparse.isspmatrix(real))


def elements_of(x: Any) -> Any:
    x = as_matrix(x)
    return x.fastad_elements if type(x) in (Matrix, DenseMatrix) else floats(x)


def _sum(function: Any, operands: list[Any], first: Matrix) -> Any:
    a, b = map(elements_of, operands)
    b = elements.mapped(operator.neg, b) if function is operator.sub else b
    if all(type(x) is Matrix for x in operands):
        require(elements.shape_of(a) == elements.shape_of(b))
        return first._like(elements.added(a, b))
    if elements.shape_of(a) and elements.shape_of(b):
        return DenseMatrix(elements.added(a, b)) if first.fastad_is_matrix else elements.added(a, b)
    # `sum` starts from 0, the only number that SciPy adds.
    require(any(type(x) is int and x == 0 for x in operands))
    return first._like(elements.mapped(np.copy, a if first is operands[0] else b))


def _combine(function: Any, left: Any, right: Any) -> Any:
    operands = [as_matrix(x) for x in (left, right)]
    require(all(type(x) is Matrix or is_numeric(x) for x in operands))
    first, other = operands if type(operands[0]) is Matrix else operands[::-1]
    if function in (operator.add, operator.sub):
        return _sum(function, operands, first)
    if type(other) is not Matrix and not rank(other):
        require(function is operator.mul or (function is operator.truediv and first is operands[0]))
        factor = floats(other) if function is operator.mul else 1 / floats(other)
        scaled = elements.mapped(lambda x: sparse_product(x, factor), first.fastad_elements)
        return first._like(scaled, first.format)
    if function is operator.mul and not first.fastad_is_matrix:
        return first.multiply(other)
    require(function in (operator.mul, operator.matmul))
    found = elements.product(*map(elements_of, operands))
    return first._like(found) if type(other) is Matrix else found


def _operator(function: Any, reflected: bool) -> Any:
    def apply(self: Matrix, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if (result := attempt(_combine, function, *operands)) is not NotImplemented:
            return result
        return call_back(f"{function.__name__} of a sparse matrix", function, operands, {}, False)

    return apply


def _in_place(function: Any) -> Any:
    """SciPy scales any format in place, and adds to `lil` so. Otherwise it makes a new matrix."""

    def apply(self: Matrix, other: Any) -> Any:
        is_sum, result = function in (operator.add, operator.sub), function(self, other)
        if not (self.format == "lil" if is_sum else is_numeric(other) and not rank(other)):
            return result
        if type(result) is Matrix and not is_sum and isinstance(self.fastad_elements, dict):
            for offset, line in self.fastad_elements.items():
                line[...] = result.fastad_elements[offset]
        else:
            self[:, :] = result
        return self

    return apply


_OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.matmul)
for _function in _OPERATORS:
    setattr(Matrix, f"__{_function.__name__}__", _operator(_function, False))
    setattr(Matrix, f"__r{_function.__name__}__", _operator(_function, True))
    if _function is not operator.matmul:
        setattr(Matrix, f"__i{_function.__name__}__", _in_place(_function))
for _form in FORMATS:
    setattr(Matrix, f"to{_form}", functools.partialmethod(Matrix.asformat, _form))

_otherwise = METHODS["object_operator"]


def _operator_of_data(function: Any, operands: Any) -> Any:
    result = _otherwise(function, operands)
    if result is NotImplemented and function in _OPERATORS and any(map(_is_data, operands)):
        return attempt(_combine, function, *operands) if is_differentiated(operands) else result
    return result


METHODS["object_operator"] = _operator_of_data


@differentiates_method(sparse.spmatrix, "multiply")
@differentiates_method(sparse.sparray, "multiply")
def _multiply(name: str, matrix: Any, other: Any) -> Any:
    return as_matrix(matrix).multiply(other)
