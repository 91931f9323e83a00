"""Banded systems, by Gaussian elimination within a window that slides down the diagonal.

The steps are those of LAPACK's `gbsv`, and the derivatives are those of the steps. Rows are
exchanged by masks, which keeps each step plain array code.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastad.capture.tracer import Tracer
from fastad.ir import BOOL
from fastad.library.on_demand import traced
from fastad.library.recurrences import blank, scanned
from fastad.primitives.effects import check

# A dense solve of this size is as quick as the loops, and much quicker to compile.
_MOST_DENSE_ROWS = 24


class BandedFactors(NamedTuple):
    """For each step: the pivot's row, the multiples of it that were taken away, and its place."""

    rows: Any
    multiples: Any
    is_pivot: Any

    @property
    def pivots(self) -> Any:
        return self.rows[:, 0]


def _exchanged(window: Any, is_pivot: Any) -> tuple[Any, Any]:
    """Return the pivot's row, and the others once the first has taken its place."""
    chosen = is_pivot[:, None]
    return np.sum(np.where(chosen, window, 0), axis=0), np.where(chosen[1:], window[0], window[1:])


def _largest(column: Any) -> Any:
    return np.argmax(
        abs(column.real) + abs(column.imag) if column.dtype.kind == "c" else abs(column)
    )


def factorise(bands: Any, upper: int, exchanges: bool = True) -> BandedFactors:
    """Factorise the matrix whose element (i, j) is `bands[upper + i - j, j]`. It never fails."""
    width, size = map(int, bands.shape)
    lower, dtype = width - 1 - upper, bands.dtype
    # Each row starts at its leftmost column, and `lower` rows of zeros follow the last.
    row = traced(np.arange, size + lower)[:, None]
    column = np.maximum(row - lower, 0) + traced(np.arange, width)
    band = upper + row - column
    is_stored = (row < size) & (column < size) & (band >= 0)
    rows = np.where(is_stored, bands[np.maximum(band, 0), np.minimum(column, size - 1)], 0)
    places = traced(np.arange, lower + 1)

    def eliminate(pending: Any, entering: Any) -> list[Any]:
        window = np.concatenate([pending, entering[None]])
        is_pivot = places == (_largest(window[:, 0]) if exchanges else 0)
        top, others = _exchanged(window, is_pivot)
        multiples = others[:, 0] / top[0]
        rest = others[:, 1:] - multiples[:, None] * top[1:]
        return [np.pad(rest, ((0, 0), (0, 1))), top, multiples, is_pivot]

    outputs = blank(dtype, width), blank(dtype, lower), blank(BOOL, lower + 1)
    return BandedFactors(*scanned(eliminate, [rows[:lower]], [rows[lower:]], outputs))


def regular_factors(bands: Any, upper: int) -> BandedFactors:
    factors = factorise(bands, upper)
    check((factors.pivots != 0).value, np.linalg.LinAlgError, "singular matrix")
    return factors


def substitute(factors: BandedFactors, b: Any) -> Any:
    """Solve for a right-hand side whose first axis is the matrix's."""
    (size, width), lower = factors.rows.shape, factors.multiples.shape[1]
    dtype = np.result_type(factors.rows.dtype, b.dtype)
    right: Any = np.pad(b.astype(dtype).reshape(size, -1), ((0, lower), (0, 0)))
    row = blank(dtype, right.extents[1])

    def down(pending: Any, entering: Any, multiples: Any, is_pivot: Any) -> list[Any]:
        top, others = _exchanged(np.concatenate([pending, entering[None]]), is_pivot)
        return [others - multiples[:, None] * top, top]

    def up(later: Any, total: Any, weights: Any) -> list[Any]:
        x = (total - np.sum(weights[1:, None] * later, axis=0)) / weights[0]
        return [np.concatenate([x[None], later])[:-1], x]

    inputs = right[lower:], factors.multiples, factors.is_pivot
    (totals,) = scanned(down, [right[:lower]], inputs, [row])
    beyond = blank(dtype, width - 1, right.extents[1])
    (x,) = scanned(up, [beyond], [totals, factors.rows], [row], reverse=True)
    return Tracer(x.value).reshape(b.shape)


def solve(bands: Any, upper: int, b: Any) -> Any:
    width, size = map(int, bands.shape)
    if size > _MOST_DENSE_ROWS:
        return substitute(regular_factors(bands, upper), b)
    column = traced(np.arange, size)
    band = upper + column[:, None] - column
    matrix = np.where((band >= 0) & (band < width), bands[np.clip(band, 0, width - 1), column], 0)
    return np.linalg.solve(matrix, b.reshape(size, -1)).reshape(b.shape)
