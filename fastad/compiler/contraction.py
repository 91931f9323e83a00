"""Shrinks each array that lives within one iteration of a loop to that iteration's slice.

parallel i                     parallel i
  e[i] = exp(x[i])      ->       e = exp(x[i])
  total add= e[i]                total add= e
"""

from __future__ import annotations

from collections import Counter

from fastad_kernels.expressions import Array
from fastad_kernels.language import For, Statement, uses, walk
from fastad_kernels.slices import Slicing, slicings


def contract(body: list[Statement]) -> None:
    everywhere = Counter(use.array for use in uses(body))
    for loop in walk(body):
        if not isinstance(loop, For) or not loop.parallel:
            continue
        inner = {each.variable for each in walk(loop.body) if isinstance(each, For)}
        inside: Counter[Array] = Counter()
        common: dict[Array, frozenset[Slicing]] = {}
        for use in uses(loop.body):
            inside[use.array] += 1
            own = slicings(use, loop.variable, inner)
            common[use.array] = own & common.get(use.array, own)
        for array, shared in common.items():
            if shared and not array.pinned and inside[array] == everywhere[array]:
                dropped = {slicing.axis for slicing in shared}
                array.axes = [axis for axis in array.axes if axis.source not in dropped]
                loop.privates.append(array)
