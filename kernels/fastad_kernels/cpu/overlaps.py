"""Moves the overlapping additions of a stencil's adjoint into loops of their own.

A vector that is read just after an overlapping one was written stalls until that write is done.

parallel i                      parallel i:  g[i] add= a(i);  later[i] = b(i)
  g[i] add= a(i)         ->     parallel i:  g[i + 1] add= later[i]
  g[i + 1] add= b(i)
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from fastad_kernels.expressions import Array, affine
from fastad_kernels.language import For, Statement, Store

# Writes that are further apart than this are finished before they are read again.
REACH = 48


def split_overlaps(loop: For) -> list[list[Statement]]:
    """Change a flat loop's body, and return the bodies of the loops that must follow it."""
    offsets: dict[tuple, list[int]] = defaultdict(list)
    later: dict[int, list[Statement]] = defaultdict(list)
    for position, store in enumerate(loop.body):
        if not isinstance(store, Store) or not store.combine:
            continue
        place = store.array.offset(store.indices)
        if abs(place.terms.get(loop.variable, 0)) != 1:
            continue
        earlier = offsets[store.array, place - place.offset]
        turn = sum(0 < abs(place.offset - other) <= REACH for other in set(earlier))
        earlier.append(place.offset)
        if turn:
            held = Array(store.value.dtype, (loop.variable.extent,))
            index = (affine(loop.variable),)
            held.axes = []
            loop.privates.append(held)
            loop.body[position] = Store(held, index, store.value, lines=store.lines)
            later[turn].append(replace(store, value=held[index]))
    return list(later.values())
