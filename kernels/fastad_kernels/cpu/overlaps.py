"""Turns the overlapping additions of a stencil's adjoint into one gather, in registers.

A vector that is read just after an overlapping one was written stalls until that write is done.

parallel i in lanes             parallel i in lanes
  g[i] add= a(i)         ->       g[i] add= a(i) + (b(i) moved up a lane, after the last b)
  g[i + 1] add= b(i)            g[stop] add= the last b's last lane
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from fastad_kernels import arithmetic
from fastad_kernels.cpu.memory import sequence
from fastad_kernels.expressions import Array, Expr, Substitution, affine, compute, constant
from fastad_kernels.language import For, Statement, Store, written
from fastad_kernels.vector import Vector

MOST_SPELLED_OUT = 8


@dataclass
class Gathered:
    """Code for a loop's whole vectors. `after` takes the loop's variable to be where they end."""

    body: list[Statement]
    before: list[Statement] = field(default_factory=list)
    after: list[Statement] = field(default_factory=list)
    registers: list[Array] = field(default_factory=list)


@functools.cache
def _mover(gap: int) -> Callable[[Vector, Vector], Vector]:
    def moved_up(last: Vector, x: Vector) -> Vector:
        order = sequence(x.builder, range(x.lanes - gap, 2 * x.lanes - gap), np.dtype(np.int32))
        value = x.builder.shuffle_vector(last.value, x.value, order.value)
        return Vector(x.builder, value, x.dtype, x.lanes)

    return moved_up


@functools.cache
def _picker(position: int) -> Callable[[Vector], Vector]:
    return lambda x: x.lane(position)


def _groups(loop: For) -> list[dict[int, int]]:
    """For each set of additions that overlap, their offsets by their places in the body."""
    groups: dict[tuple, dict[int, int]] = defaultdict(dict)
    changed = written(loop.body)
    for position, store in enumerate(loop.body):
        if isinstance(store, Store) and store.combine == "add" and store.array.dtype.kind == "f":
            place = store.array.offset(store.indices)
            rest = place - affine(loop.variable)
            last = store.indices[-1] if store.indices else rest
            is_steady = loop.variable not in rest.variables and changed.isdisjoint(rest.arrays)
            if is_steady and loop.variable in last.variables and store.array.lanes == 1:
                groups[store.array, store.indices[:-1], last - last.offset][position] = last.offset
    spreads = ((group, max(group.values()) - min(group.values())) for group in groups.values())
    return [group for group, spread in spreads if 0 < spread <= loop.lanes]


def _spelled_out(statement: Statement, outer: For) -> list[Statement]:
    """Unroll a short loop over a stencil's directions or components, to give each its registers."""
    if not isinstance(statement, For) or not statement.parallel:
        return [statement]
    start, stop, body = statement.start.known, statement.stop.known, statement.body
    if start is None or stop is None or not 0 < stop - start <= MOST_SPELLED_OUT:
        return [statement]
    if not all(isinstance(x, Store) for x in body) or not _groups(replace(outer, body=body)):
        return [statement]
    copies = [Substitution({statement.variable: affine(k)}) for k in range(start, stop)]
    return [store.substituted(substitute) for substitute in copies for store in body]


def gather_overlaps(loop: For) -> Gathered:
    loop = replace(loop, body=[x for each in loop.body for x in _spelled_out(each, loop)])
    found = Gathered(list(loop.body))
    extra: dict[int, list[Statement]] = defaultdict(list)
    for group in _groups(loop):
        first = loop.body[min(group, key=group.__getitem__)]
        assert isinstance(first, Store)
        dtype, terms, ending = first.array.dtype, [], []
        for position, offset in group.items():
            store, gap = loop.body[position], offset - min(group.values())
            assert isinstance(store, Store)
            now, last = (Array(dtype, lanes=loop.lanes) for _ in "nl")
            found.registers += [now, last]
            found.body[position] = Store(now, (), store.value)
            terms.append(compute(_mover(gap), last[()], now[()]) if gap else now[()])
            found.before.append(Store(last, (), constant(-0.0, dtype)))
            ending.append(Store(last, (), now[()]))
            for k in range(gap):
                where = (*first.indices[:-1], first.indices[-1] + k)
                value = compute(_picker(loop.lanes - gap + k), last[()])
                found.after.append(Store(first.array, where, value, "add"))
        total: Expr = functools.reduce(functools.partial(compute, arithmetic.add), terms)
        extra[max(group)] = [replace(first, value=total), *ending]
    found.body = [x for k, each in enumerate(found.body) for x in (each, *extra[k])]
    return found
