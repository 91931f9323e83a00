"""The constructors of sparse matrices."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import scipy.sparse as sparse

from fastad.capture.dependence import is_differentiated
from fastad.capture.mirrors import original_of
from fastad.capture.table import LABELLED, replaces
from fastad.capture.trace import current
from fastad.library.on_demand import attempt, differentiates, floats, rank, require, traced, zeros
from fastad.library.operands import as_array, is_numeric
from fastad.library.scipy_sparse import elements
from fastad.library.scipy_sparse.matrices import (
    EDITABLE,
    Matrix,
    as_matrix,
    class_for,
    elements_of,
)


def _is_shape(x: Any) -> bool:
    return isinstance(x, tuple) and len(x) == 2 and all(is_numeric(n) and not rank(n) for n in x)


def _from_entries(data: Any, positions: Any, shape: Any) -> Any:
    data, (rows, columns) = floats(data), (traced(np.asarray, x, int) for x in positions)
    require(np.all((rows >= 0) & (columns >= 0)) and data.shape == rows.shape == columns.shape)
    shape = (rows.max() + 1, columns.max() + 1) if shape is None else shape
    dense = zeros(*elements.fitting(shape), dtype=data.dtype)
    np.add.at(dense, (rows, columns), data)
    return dense


def _build(form: str, is_matrix: bool, arg1: Any, shape: Any = None, dtype: Any = None) -> Matrix:
    if _is_shape(arg1):
        contents = zeros(*elements.fitting(arg1))
    elif isinstance(arg1, tuple):
        require(len(arg1) == 2 and form not in EDITABLE)
        contents = _from_entries(arg1[0], arg1[1], shape)
    else:
        # A matrix of integers would round what is later written to it.
        given = traced(np.asarray, arg1) if is_numeric(arg1) else arg1
        dtype = getattr(given, "dtype", None) if dtype is None else dtype
        contents = elements_of(given)
        if not isinstance(contents, dict):
            require(contents.ndim == 2 or (is_matrix and contents.ndim < 2))
            contents = np.atleast_2d(contents)
    dtype = elements.dtype_of(contents) if dtype is None else np.dtype(original_of(dtype))
    require(dtype.char in "dD" and (shape is None or tuple(shape) == elements.shape_of(contents)))
    return Matrix(elements.mapped(lambda x: x.astype(dtype), contents), form, is_matrix)


def _editable(form: str, is_matrix: bool, /, *args: Any, **kwargs: Any) -> Any:
    """Under a derivative, one that is made to be filled may be given differentiated elements."""
    is_needed = current().scope.modes or is_differentiated(args, kwargs)
    return attempt(_build, form, is_matrix, *args, **kwargs) if is_needed else NotImplemented


for _is_matrix in (True, False):
    for _form in ("coo", "csr", "csc"):
        _make = functools.partial(_build, _form, _is_matrix)
        differentiates(class_for(_form, _is_matrix), objects=True)(_make)
    for _form in EDITABLE:
        replaces(class_for(_form, _is_matrix))(functools.partial(_editable, _form, _is_matrix))
        LABELLED.add(class_for(_form, _is_matrix))


def _diagonals(
    is_matrix: bool, diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None
) -> Matrix:
    require(is_numeric(diagonals, offsets))
    if not rank(offsets):
        diagonals, offsets = [diagonals], [offsets]
    require(np.result_type(*(as_array(x).dtype for x in diagonals)).char in "dD")
    lines, offsets = [np.atleast_1d(floats(x)) for x in diagonals], [*map(operator.index, offsets)]
    require(len(lines) == len(set(offsets)) == len(offsets) and all(x.ndim == 1 for x in lines))
    shape = (len(lines[0]) + abs(offsets[0]),) * 2 if shape is None else shape
    (rows, columns), first = map(operator.index, shape), offsets[0]
    dtype = np.result_type(*(x.dtype for x in lines))
    if rows == columns > abs(first) and len(lines) <= elements.MOST_DIAGONALS:
        contents: Any = {first: zeros(rows - abs(first), dtype=dtype)}
    else:
        contents = zeros(*elements.fitting(shape), dtype=dtype)
    matrix = Matrix(contents, format or "dia", is_matrix)
    for line, offset in zip(lines, offsets, strict=True):
        require(-rows <= offset <= columns)
        require(len(line) == 1 or len(line) >= len(matrix.diagonal(offset)))
        if -rows < offset < columns:
            matrix.setdiag(line[0] if len(line) == 1 else line, offset)
    return matrix


def _eye(is_matrix: bool, m: Any, n: Any = None, *, k: Any = 0, format: Any = None) -> Matrix:
    return _diagonals(is_matrix, 1.0, k, (m, m if n is None else n), format)


def _banded(build: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A real matrix that a loop makes would end its tracing, once that met a derivative."""
    is_needed = (current().scope.modes and current().sites) or is_differentiated(args, kwargs)
    return attempt(build, *args, **kwargs) if is_needed else NotImplemented


for _original, _make in {
    sparse.diags: functools.partial(_diagonals, True),
    sparse.diags_array: functools.partial(_diagonals, False),
    sparse.eye: functools.partial(_eye, True),
    sparse.eye_array: functools.partial(_eye, False),
    sparse.identity: functools.partial(lambda n, *, format=None: _eye(True, n, format=format)),
}.items():
    replaces(_original)(functools.partial(_banded, _make))
    LABELLED.add(_original)


@differentiates(sparse.kron, objects=True)
def kron(A: Any, B: Any, format: Any = None) -> Any:
    operands = as_matrix(A), as_matrix(B)
    a, b = map(elements_of, operands)
    require(len(elements.shape_of(a)) == len(elements.shape_of(b)) == 2)
    is_matrix = all(type(x) is not Matrix or x.fastad_is_matrix for x in operands)
    return Matrix(elements.kronecker(a, b), format or "coo", is_matrix)
