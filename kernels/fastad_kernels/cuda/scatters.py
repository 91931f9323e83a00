"""Lets threads share a scatter in which the last of several writes to one place must win.

for i: y[k[i]] = x[i]      ->      owner = -1
                                   parallel i: owner[k[i]] maximum= i
                                   parallel i: if owner[k[i]] == i: y[k[i]] = x[i]
"""

from __future__ import annotations

from collections import Counter

from fastad_kernels import arithmetic
from fastad_kernels.cuda.teams import stores, swap
from fastad_kernels.expressions import (
    BOOL,
    INDEX,
    Array,
    Substitution,
    Variable,
    affine,
    compute,
    constant,
)
from fastad_kernels.independence import Independence
from fastad_kernels.language import For, If, Statement, Store, loop, nest, uses, walk, written


def _definitions(body: list[Statement]) -> Substitution:
    """Replaces each element that a body sets once, at its top level, by the value it is given."""
    counts, replacing = Counter(store.array for _, store, _ in stores(body)), Substitution({})
    for store in body:
        if isinstance(store, Store) and not store.combine and counts[store.array] == 1:
            # An element that has been read already held something else then.
            earlier = uses(body[: body.index(store)])
            if all(use.array is not store.array for use in earlier):
                replacing.done.setdefault(store.array[store.indices], replacing(store.value))
    return replacing


def with_owners(outer: For, meeting: Independence) -> list[For] | None:
    """Change the loop, and return loops that must run first, or None if it cannot be shared."""
    if not all(isinstance(each, For | Store) or not each.bodies for each in walk(outer.body)):
        return None
    changed, defined = written(outer.body), _definitions(outer.body)
    found = [each for each in stores(outer.body) if each[1].array in meeting.scatters]
    for _, store, loops in found:
        needed = [*defined.indices(store.indices), *(each.variable.extent for each in loops)]
        if not all(changed.isdisjoint(x.arrays) for x in needed):
            return None
    if not all(any(axis.extent.known != 1 for axis in x.axes) for x in meeting.scatters):
        return None

    earlier, owners = [], {}
    for array in meeting.scatters:
        owners[array] = Array(INDEX, array.shape, array.origin, pinned=True)
        first, *others = variables = [Variable(extent) for extent in array.shape]
        clear = Store(owners[array], tuple(map(affine, variables)), constant(-1, INDEX))
        earlier.append(loop(first, nest(others, [clear], parallel=True), parallel=True))
    for holder, store, loops in found:
        owner = owners[store.array]
        claim = Store(owner, defined.indices(store.indices), outer.variable, "maximum")
        earlier.append(loop(outer.variable, nest([x.variable for x in loops], [claim])))
        owns = compute(arithmetic.equal, owner[store.indices], outer.variable, dtype=BOOL)
        swap(holder, store, If(owns, [store]))
    # One thread takes each iteration whole, so that its own writes keep their order.
    outer.parallel = False
    return earlier
