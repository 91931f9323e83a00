"""Groups the columns, or the rows, of a sparse matrix so that one product gives a whole group.

Columns that share no row can be added up and told apart again. One full row would leave no two
such columns, so the fullest rows may be set aside and grouped the other way.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from fastad.sparsity.loops import greedy_colours, run

# A pass in reverse has to save this factor on the passes forward, since it needs tapes.
REVERSE_COST = 2


class Colouring(NamedTuple):
    """A column's or a row's colour is the product that it takes part in, or -1 for none.

    `sources` has each entry's place among the products, laid end to end with the columns' first.
    """

    columns: np.ndarray
    rows: np.ndarray
    sources: np.ndarray


def count_of(colours: np.ndarray) -> int:
    return int(colours.max(initial=-1)) + 1


def _colour_columns(pattern: Any) -> np.ndarray:
    by_rows, by_columns = pattern.tocsr(), pattern.tocsc()
    lengths = np.diff(by_rows.indptr).astype(np.int64)
    is_used = np.diff(by_columns.indptr) > 0
    if lengths.max(initial=0) == is_used.sum():
        return np.where(is_used, np.cumsum(is_used) - 1, -1)
    steps = int(lengths @ lengths) + pattern.shape[1]
    lists = by_columns.indptr, by_columns.indices, by_rows.indptr, by_rows.indices
    return run(greedy_colours, steps, *lists)


def _rows_in_reverse(pattern: Any) -> np.ndarray:
    """Choose by the fullest row and column on each side, which bound the numbers of colours."""
    lengths = np.diff(pattern.indptr)
    fullest = np.argsort(-lengths, kind="stable")
    costs = REVERSE_COST * np.arange(len(lengths) + 1) + np.append(lengths[fullest], 0)
    chosen, split = np.zeros(len(lengths), bool), int(costs.argmin())
    chosen[fullest[:split]] = True
    all_in_reverse = REVERSE_COST * np.bincount(pattern.indices).max(initial=0)
    return chosen | (all_in_reverse < costs[split])


def colour(pattern: scipy.sparse.csr_array, mode: str) -> Colouring:
    """`mode` is "forward" to group only columns, "reverse" for only rows, or "either"."""
    height, width = pattern.shape
    in_reverse = (
        _rows_in_reverse(pattern) if mode == "either" else np.full(height, mode == "reverse")
    )
    columns, rows = _colour_columns(pattern[~in_reverse]), np.full(height, -1)
    rows[in_reverse] = _colour_columns(pattern[in_reverse].T)
    row, column = np.repeat(np.arange(height), np.diff(pattern.indptr)), pattern.indices
    from_rows = count_of(columns) * height + rows[row] * width + column
    sources = np.where(in_reverse[row], from_rows, columns[column] * height + row)
    return Colouring(columns, rows, sources)
