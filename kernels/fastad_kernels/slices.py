"""When can iterations of one loop share an array? When each keeps to its own slice of it."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from fastad_kernels.expressions import Affine, Variable, affine
from fastad_kernels.language import WRITE, Use


class Slicing(NamedTuple):
    """Iteration i touches only position `start + step * i` of an axis."""

    axis: int
    start: Affine
    step: int


def slicings(use: Use, variable: Variable, inner: Collection[Variable]) -> frozenset[Slicing]:
    """The ways in which a use keeps to one slice, whatever the `inner` variables are."""
    if use.indices is None or len(use.indices) != len(use.array.shape):
        return frozenset()
    found = []
    for axis, index in enumerate(use.indices):
        if step := index.terms.get(variable):
            start = index - affine(variable) * step
            if variable not in start.variables and start.variables.isdisjoint(inner):
                found.append(Slicing(axis, start, step))
    return frozenset(found)


class Sharing(NamedTuple):
    """How the stages of one loop use one array: their modes, and the slicings they all keep to."""

    modes: frozenset[str]
    slicings: frozenset[Slicing]
    axes: frozenset[int]

    @staticmethod
    def of(use: Use, variable: Variable, inner: Collection[Variable]) -> Sharing:
        own = slicings(use, variable, inner)
        return Sharing(frozenset([use.mode]), own, frozenset(each.axis for each in own))

    def join(self, other: Sharing) -> Sharing:
        return Sharing(
            self.modes | other.modes, self.slicings & other.slicings, self.axes | other.axes
        )

    @property
    def is_safe(self) -> bool:
        """Whether stages may interleave: they all read, all combine alike, or keep to slices."""
        return bool(self.slicings) or (len(self.modes) == 1 and WRITE not in self.modes)
