"""Whether the iterations of a loop can run at the same time, and where they then meet."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from fastad_kernels.expressions import SHORT, Array, Variable, affine
from fastad_kernels.language import (
    READ,
    WRITE,
    Call,
    For,
    MatrixProduct,
    Routine,
    Use,
    uses,
    walk,
)
from fastad_kernels.slices import slicings


@dataclass
class Independence:
    """How the iterations treat the arrays that they change."""

    # Nothing outside the loop touches these, so they carry nothing between iterations.
    privates: list[Array] = field(default_factory=list)
    # Any iteration may combine into any element of these.
    totals: dict[Array, str] = field(default_factory=dict)
    # Iterations that are at most `reach` apart combine into one element of these.
    bands: list[Array] = field(default_factory=list)
    reach: int = 0
    # These are only written, perhaps twice at one place, where the later iteration must win.
    scatters: list[Array] = field(default_factory=list)


def spread(
    variable: Variable, inner: Collection[Variable], found: Sequence[Use], changed: set[Array]
) -> int | None:
    """How many iterations apart two that touch one element can be, if there is a bound."""
    by_axis = defaultdict(list)
    for use in found:
        # An index that the loop itself computes and stores is not the same in each iteration.
        steady = [x if changed.isdisjoint(x.arrays) else affine(0) for x in use.indices or ()]
        for slicing in slicings(use._replace(indices=tuple(steady)), variable, inner):
            by_axis[slicing.axis, slicing.step].append(slicing.start)
    spreads = []
    for (_, step), starts in by_axis.items():
        gaps = [(start - starts[0]).known for start in starts]
        if len(known := [gap for gap in gaps if gap is not None]) == len(found):
            spreads.append((max(known) - min(known)) // abs(step))
    return min(spreads, default=None)


def independence(loop: For, everywhere: Counter[Array]) -> Independence | None:
    """How the iterations meet, or None if they must run in order.

    `everywhere` counts the uses of each array in the kernel, and once more if the caller holds it.
    """
    statements = list(walk(loop.body))
    if any(isinstance(each, Call | Routine | MatrixProduct) for each in statements):
        return None
    found = defaultdict(list)
    for use in uses(loop.body):
        found[use.array].append(use)
    changed = {array for array, its in found.items() if any(use.mode != READ for use in its)}
    inner = {each.variable for each in statements if isinstance(each, For)}
    result = Independence()
    for array, its in found.items():
        if array not in changed:
            continue
        modes, apart = {use.mode for use in its}, spread(loop.variable, inner, its, changed)
        if len(its) == everywhere[array]:
            result.privates.append(array)
        elif apart == 0:
            continue
        elif len(modes) > 1 or array.growable or any(use.indices is None for use in its):
            return None
        elif WRITE in modes:
            result.scatters.append(array)
        elif apart is not None and apart <= SHORT:
            result.bands.append(array)
            result.reach = max(result.reach, apart)
        else:
            result.totals[array] = modes.pop()
    return result
