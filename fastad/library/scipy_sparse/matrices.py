"""Sparse matrices with differentiated elements. Each is held as a dense array."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sparse
import scipy.sparse.linalg

from fastad.capture.callbacks import call_back
from fastad.capture.dependence import is_differentiated
from fastad.capture.mirrors import original_of
from fastad.capture.opaque import Opaque
from fastad.capture.table import LABELLED, METHODS, replaces
from fastad.capture.trace import current
from fastad.library.on_demand import (
    MOST_DENSE,
    Rebuilt,
    attempt,
    differentiates,
    differentiates_method,
    floats,
    rank,
    reals,
    require,
    traced,
    zeros,
)
from fastad.library.operands import is_numeric

FORMATS = ("coo", "csr", "csc", "lil", "dok", "dia")


def _kind(form: str, is_matrix: bool) -> type:
    return getattr(sparse, f"{form}_{'matrix' if is_matrix else 'array'}")


def _fitting(shape: Any) -> tuple[int, int]:
    require(len(shape) == 2)
    rows, columns = map(operator.index, shape)
    require(rows * columns <= MOST_DENSE)
    return rows, columns


class Matrix(Rebuilt):
    __array_ufunc__ = None
    ndim = 2

    def __init__(self, dense: Any, form: str, is_matrix: bool) -> None:
        self.fastad_dense, self.format, self._is_matrix = dense, form, is_matrix
        self.fastad_class, self.shape, self.dtype = _kind(form, is_matrix), dense.shape, dense.dtype

    def _fastad_export(self) -> tuple:
        return self.fastad_class, self.fastad_dense

    def _like(self, dense: Any, form: str | None = None) -> Matrix:
        return Matrix(dense, form or ("csc" if self.format == "csc" else "csr"), self._is_matrix)

    def asformat(self, format: Any, copy: Any = False) -> Matrix:
        if format in (None, self.format) and not copy:
            return self
        return self._like(self.fastad_dense.copy(), format or self.format)

    def copy(self) -> Matrix:
        return self.asformat(None, copy=True)

    def toarray(self) -> Any:
        return self.fastad_dense.copy()

    def transpose(self) -> Matrix:
        return self._like(
            self.fastad_dense.T, {"csr": "csc", "csc": "csr"}.get(self.format, self.format)
        )

    T = property(transpose)

    def diagonal(self, k: Any = 0) -> Any:
        return np.diagonal(self.fastad_dense, k).copy()

    def sum(self, axis: Any = None) -> Any:
        if axis is not None and self._is_matrix:
            return self.__getattr__("sum")(axis)
        return np.sum(self.fastad_dense, axis)

    def setdiag(self, values: Any, k: Any = 0) -> None:
        values, count = floats(values), len(self.diagonal(k))
        places = np.arange(min(count, len(values)) if values.ndim else count)
        rows, columns = places + max(-k, 0), places + max(k, 0)
        self.fastad_dense[rows, columns] = values[: len(places)] if values.ndim else values

    def eliminate_zeros(self) -> None:
        """A dense array has no structure to tidy."""

    sum_duplicates = sort_indices = eliminate_zeros

    def __getitem__(self, key: Any) -> Any:
        part = self.fastad_dense[key]
        if part.ndim == 1:
            is_column = isinstance(key, tuple) and isinstance(key[0], slice)
            if not self._is_matrix or (self.format not in ("lil", "dok") and not _has_slice(key)):
                return call_back(
                    "indexing a sparse matrix", operator.getitem, (self, key), {}, False
                )
            part = part[:, None] if is_column else part[None]
        return self._like(part.copy(), self.format) if part.ndim else part

    def __setitem__(self, key: Any, value: Any) -> None:
        value = floats(dense_of(value))
        is_line = self.fastad_dense[key].ndim < value.ndim
        self.fastad_dense[key] = np.squeeze(value) if is_line else value

    def __neg__(self) -> Matrix:
        return self._like(-self.fastad_dense, self.format)

    def multiply(self, other: Any) -> Matrix:
        return self._like(self.fastad_dense * dense_of(other))

    def dot(self, other: Any) -> Any:
        return self @ other


def _has_slice(key: Any) -> bool:
    return not isinstance(key, tuple) or any(isinstance(part, slice) for part in key)


def _is_data(x: Any) -> bool:
    return isinstance(x, Opaque) and sparse.issparse(x.fastad_example)


def _to_array(matrix: Any) -> np.ndarray:
    return matrix.toarray()


def as_matrix(x: Any) -> Any:
    if not _is_data(x):
        return x
    real = x.fastad_example
    _fitting(real.shape)
    dense = floats(call_back("a sparse matrix", _to_array, (x,), {}, remembers=False))
    return Matrix(dense, real.format if real.format in FORMATS else "csr", sparse.isspmatrix(real))


def dense_of(x: Any) -> Any:
    x = as_matrix(x)
    return x.fastad_dense if type(x) in (Matrix, DenseMatrix) else x


def _combine(function: Any, left: Any, right: Any) -> Any:
    operands = [as_matrix(x) for x in (left, right)]
    matrices = [x for x in operands if type(x) is Matrix]
    require(all(type(x) is Matrix or is_numeric(x) for x in operands))
    first, (a, b) = matrices[0], (floats(dense_of(x)) for x in operands)
    is_scaling, are_both = not (a.ndim and b.ndim), len(matrices) == 2
    if function in (operator.add, operator.sub):
        if is_scaling:
            # `sum` starts from 0, the only number that SciPy adds.
            require(all(type(x) is Matrix or (type(x) is int and x == 0) for x in operands))
        require(a.shape == b.shape or not are_both)
        result = function(a, b)
        if are_both or is_scaling:
            return first._like(result)
        return DenseMatrix(result) if first._is_matrix else result
    if is_scaling:
        require(function is operator.mul or (function is operator.truediv and first is operands[0]))
        return first._like(function(a, b), first.format)
    if function is operator.mul and not first._is_matrix:
        return first._like(a * b)
    require(function in (operator.mul, operator.matmul))
    return first._like(a @ b) if are_both else a @ b


class DenseMatrix(Rebuilt):
    """The `np.matrix` that a sparse matrix plus an array gives. It can be stored, as by `+=`."""

    fastad_class = np.matrix

    def __init__(self, dense: Any) -> None:
        self.fastad_dense = dense

    def _fastad_export(self) -> tuple:
        return np.asmatrix, self.fastad_dense


def _operator(function: Any, reflected: bool) -> Any:
    def apply(self: Matrix, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        result = attempt(_combine, function, *operands)
        if result is NotImplemented:
            return call_back(
                f"{function.__name__} of a sparse matrix", function, operands, {}, False
            )
        return result

    return apply


def _in_place(function: Any) -> Any:
    def apply(self: Matrix, other: Any) -> Any:
        # SciPy scales in place, and makes a new matrix for anything else.
        if type(other) is Matrix or not is_numeric(other) or rank(other):
            return function(self, other)
        self.fastad_dense[...] = function(self.fastad_dense, other)
        return self

    return apply


_OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.matmul)
for _function in _OPERATORS:
    setattr(Matrix, f"__{_function.__name__}__", _operator(_function, False))
    setattr(Matrix, f"__r{_function.__name__}__", _operator(_function, True))
for _function in (operator.mul, operator.truediv):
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


def _is_shape(x: Any) -> bool:
    return isinstance(x, tuple) and len(x) == 2 and all(is_numeric(n) and not rank(n) for n in x)


def _build(form: str, is_matrix: bool, arg1: Any, shape: Any = None, dtype: Any = None) -> Matrix:
    dtype = None if dtype is None else np.dtype(original_of(dtype))
    require(dtype is None or dtype.char in "dD")
    if _is_shape(arg1):
        dense = zeros(*_fitting(arg1))
    elif not isinstance(arg1, tuple):
        dense = np.atleast_2d(floats(dense_of(arg1))).copy()
        require(is_matrix or rank(dense_of(arg1)) == 2)
    else:
        require(len(arg1) == 2 and form in ("coo", "csr", "csc"))
        data, (rows, columns) = floats(arg1[0]), (traced(np.asarray, x, int) for x in arg1[1])
        require(np.all((rows >= 0) & (columns >= 0)) and data.shape == rows.shape == columns.shape)
        shape = (rows.max() + 1, columns.max() + 1) if shape is None else shape
        dense = zeros(*_fitting(shape), dtype=data.dtype)
        np.add.at(dense, (rows, columns), data)
    return Matrix(dense if dtype is None else dense.astype(dtype), form, is_matrix)


def _editable(form: str, is_matrix: bool, /, *args: Any, **kwargs: Any) -> Any:
    """Under a derivative, one that is made to be filled may be given differentiated elements."""
    is_needed = current().scope.modes or is_differentiated(args, kwargs)
    return attempt(_build, form, is_matrix, *args, **kwargs) if is_needed else NotImplemented


for _is_matrix in (True, False):
    for _form in ("coo", "csr", "csc"):
        _make = functools.partial(_build, _form, _is_matrix)
        differentiates(_kind(_form, _is_matrix), objects=True)(_make)
    for _form in ("lil", "dok"):
        replaces(_kind(_form, _is_matrix))(functools.partial(_editable, _form, _is_matrix))
        LABELLED.add(_kind(_form, _is_matrix))


def _diagonals(
    is_matrix: bool, diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None
) -> Matrix:
    if not rank(offsets):
        diagonals, offsets = [diagonals], [offsets]
    lines, offsets = (
        [np.atleast_1d(floats(x)) for x in diagonals],
        list(map(operator.index, offsets)),
    )
    require(len(lines) == len(set(offsets)) == len(offsets) and all(x.ndim == 1 for x in lines))
    size = _fitting((len(lines[0]) + abs(offsets[0]),) * 2 if shape is None else shape)
    dense = zeros(*size, dtype=np.result_type(*(x.dtype for x in lines)))
    matrix = Matrix(dense, format or "dia", is_matrix)
    for line, offset in zip(lines, offsets, strict=True):
        require(len(line) == 1 or len(line) >= len(matrix.diagonal(offset)))
        matrix.setdiag(line[0] if len(line) == 1 else line, offset)
    return matrix


differentiates(sparse.diags)(functools.partial(_diagonals, True))
differentiates(sparse.diags_array)(functools.partial(_diagonals, False))


@differentiates(sparse.kron, objects=True)
def kron(A: Any, B: Any, format: Any = None) -> Any:
    a, b = as_matrix(A), as_matrix(B)
    _fitting([m * n for m, n in zip(np.shape(dense_of(a)), np.shape(dense_of(b)), strict=True)])
    is_matrix = all(type(x) is not Matrix or x._is_matrix for x in (a, b))
    return Matrix(np.kron(floats(dense_of(a)), floats(dense_of(b))), format or "coo", is_matrix)


@differentiates(scipy.sparse.linalg.spsolve, objects=True)
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: Any = True) -> Any:
    require(is_numeric(b))
    right = floats(b)
    right = right[:, 0] if right.shape[1:] == (1,) else right
    return np.linalg.solve(floats(dense_of(A)), right)


class Factors(Rebuilt):
    fastad_class = scipy.sparse.linalg.SuperLU

    def __init__(self, A: Any, permc_spec: Any = None) -> None:
        dense = reals(dense_of(A))
        self._matrix, self._factors = dense.copy(), traced(scipy.linalg.lu_factor, dense)

    def _fastad_export(self) -> tuple:
        return _real_factors, self._matrix

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        return traced(scipy.linalg.lu_solve, self._factors, rhs, "NTH".index(trans))


def _real_factors(dense: np.ndarray) -> Any:
    return scipy.sparse.linalg.splu(sparse.csc_array(dense))


differentiates(scipy.sparse.linalg.splu, objects=True)(Factors)
differentiates(scipy.sparse.linalg.factorized, objects=True)(lambda A: Factors(A).solve)
