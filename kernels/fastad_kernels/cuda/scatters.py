"""Lets threads share a scatter in which the last of several writes to one place must win.

for i: y[k[i]] = x[i]      ->      owner = -1
                                   parallel i: owner[k[i]] maximum= i
                                   parallel i: if owner[k[i]] == i: y[k[i]] = x[i]
"""

from __future__ import annotations

from fastad_kernels import arithmetic
from fastad_kernels.cuda.teams import stores, swap
from fastad_kernels.expressions import BOOL, INDEX, Array, Variable, affine, compute, constant
from fastad_kernels.independence import Independence
from fastad_kernels.language import For, If, Store, loop, nest, walk, written


def with_owners(outer: For, meeting: Independence) -> list[For] | None:
    """Change the loop, and return loops that must run first, or None if it cannot be shared."""
    if not all(isinstance(each, For | Store) or not each.bodies for each in walk(outer.body)):
        return None
    changed = written(outer.body)
    found = [each for each in stores(outer.body) if each[1].array in meeting.scatters]
    for _, store, loops in found:
        needed = [*store.indices, *(each.variable.extent for each in loops)]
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
        claim = Store(owner, store.indices, outer.variable, "maximum")
        earlier.append(loop(outer.variable, nest([x.variable for x in loops], [claim])))
        owns = compute(arithmetic.equal, owner[store.indices], outer.variable, dtype=BOOL)
        swap(holder, store, If(owns, [store]))
    # One thread takes each iteration whole, so that its own writes keep their order.
    outer.parallel = False
    return earlier
