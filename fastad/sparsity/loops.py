"""The two walks over graphs that NumPy cannot express. Numba compiles them for large problems."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

# Python takes about as long over this many steps as Numba does to compile.
MOST_IN_PYTHON = 100_000


@functools.cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return numba.njit(function, nogil=True)


def run(function: Callable[..., Any], steps: int, *arguments: Any) -> Any:
    if steps <= MOST_IN_PYTHON:
        return function(*arguments)
    # One type for all indices means one compile.
    plain = (x.astype(np.int64, copy=False) if isinstance(x, np.ndarray) else x for x in arguments)
    return _compiled(function)(*plain)


def reached_leaves(starts: Any, children: Any, columns: Any, roots: Any, room: int) -> Any:
    """Return, in compressed rows, the `columns` of the leaves under each root of an acyclic graph.

    A set is kept only for a root or a node with several parents, and only until they have all
    read it. If the sets outgrow `room`, nothing is returned.
    """
    count = len(columns)
    readers, stack, top = np.zeros(count, np.int64), np.empty(count, np.int64), 0
    is_kept = np.zeros(count, np.bool_)
    for root in roots:
        if not is_kept[root]:
            is_kept[root], stack[top], top = True, root, top + 1
    while top:
        node, top = stack[top - 1], top - 1
        for child in children[starts[node] : starts[node + 1]]:
            readers[child] += 1
            if readers[child] == 1 and not is_kept[child]:
                stack[top], top = child, top + 1

    # Parents go before their children here, and the sets are then found from the far end.
    order, waiting, placed, done = np.empty(count, np.int64), readers.copy(), 0, 0
    for node in range(count):
        if is_kept[node] and not readers[node]:
            order[placed], placed = node, placed + 1
        readers[node] += is_kept[node]
        is_kept[node] |= readers[node] > 1
    while done < placed:
        node, done = order[done], done + 1
        for child in children[starts[node] : starts[node + 1]]:
            waiting[child] -= 1
            if not waiting[child]:
                order[placed], placed = child, placed + 1
    for root in roots:
        readers[root] = count + 1

    none = np.empty(0, np.int32)
    sets, seen_by, held = [none] * count, np.full(count, -1), 0
    found = np.empty(count, np.int32)
    for position in range(placed - 1, -1, -1):
        owner = order[position]
        if not is_kept[owner]:
            continue
        stack[0], top, size = owner, 1, 0
        while top:
            node, top = stack[top - 1], top - 1
            if node != owner and is_kept[node]:
                for column in sets[node]:
                    if seen_by[column] != owner:
                        seen_by[column], found[size], size = owner, column, size + 1
                readers[node] -= 1
                if not readers[node]:
                    held, sets[node] = held - len(sets[node]), none
                continue
            if columns[node] >= 0 and seen_by[columns[node]] != owner:
                seen_by[columns[node]], found[size], size = owner, columns[node], size + 1
            for child in children[starts[node] : starts[node + 1]]:
                if top == len(stack):
                    stack = np.concatenate((stack, stack))
                stack[top], top = child, top + 1
        sets[owner], held = found[:size].copy(), held + size
        if held > room:
            return none, none

    row_starts, total = np.zeros(len(roots) + 1, np.int32), 0
    for row in range(len(roots)):
        total += len(sets[roots[row]])
        if total > room:
            return none, none
        row_starts[row + 1] = total
    entries, total = np.empty(total, np.int32), 0
    for root in roots:
        for column in sets[root]:
            entries[total], total = column, total + 1
    return row_starts, entries


def greedy_colours(column_starts: Any, rows: Any, row_starts: Any, columns: Any) -> Any:
    """Give each column the first colour that none sharing a row with it has. Empty ones get -1."""
    count = len(column_starts) - 1
    colours, barred_for = np.full(count, -1), np.full(count + 1, -1)
    for column in range(count):
        for row in rows[column_starts[column] : column_starts[column + 1]]:
            for other in columns[row_starts[row] : row_starts[row + 1]]:
                barred_for[colours[other]] = column
        if column_starts[column] < column_starts[column + 1]:
            colour = 0
            while barred_for[colour] == column:
                colour += 1
            colours[column] = colour
    return colours
