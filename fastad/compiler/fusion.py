"""Fuses stages into shared loops, one level at a time, from the outermost.

z[i] add= X[i, k] * w[k]           parallel i
r[i] = f(z[i])               ->      parallel k: z[i] add= X[i, k] * w[k]
g[k] add= X[i, k] * r[i]             r[i] = f(z[i])
                                     parallel k: g[k] add= X[i, k] * r[i]

A group of stages keeps every choice of shared axis that is still open, so that the links that
carry the most data settle it.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fastad.compiler.alignment import Sharing
from fastad.compiler.ordering import Ordering
from fastad.compiler.stages import Stage
from fastad_kernels.expressions import SHORT, Affine, Array, Substitution, Variable, estimate
from fastad_kernels.language import WRITE, Statement, loop

CHOICES_KEPT = 4
# How many earlier readers of an array a stage tries to join.
SIBLINGS = 4


class Obstacle(enum.Enum):
    """Why an array's reader is not in its writer's loop."""

    OPAQUE = "a library call, callback or control flow needs all of it at once"
    EXTENT = "its writer and its reader loop over different extents"
    ALIGNMENT = "its reader needs elements that other iterations write"
    ORDER = "its reader also needs a result that is complete only after the writer's loop"


class _Link(NamedTuple):
    """Two stages that share an array. If `is_ordered`, the first must come first."""

    first: Stage
    second: Stage
    array: Array
    is_ordered: bool


def _links(stages: Sequence[Stage]) -> Iterator[_Link]:
    """Uses in one mode form a phase. Each phase follows the one before, and is free within."""
    phases: dict[Array, tuple[str, list[Stage], list[Stage]]] = {}
    for stage in stages:
        for array, mode in stage.modes.items():
            kind, current, previous = phases.get(array, (mode, [], []))
            if mode != kind or mode == WRITE:
                current, previous = [], current
            yield from (_Link(other, stage, array, True) for other in previous)
            if array.shape and stage.variables:
                yield from (_Link(other, stage, array, False) for other in current[-SIBLINGS:])
            current.append(stage)
            phases[array] = mode, current, previous


@dataclass
class _Choice:
    """One variable from each stage of a group, to become their shared loop."""

    extent: Affine
    variables: dict[Stage, Variable]
    sharing: dict[Array, Sharing]
    # How many elements are then visited against their order in memory.
    disorder: int

    def admits(self, other: _Choice, link: _Link) -> bool:
        if not self.sharing[link.array].axes & other.sharing[link.array].axes:
            return False
        common = (array for array in other.sharing if array in self.sharing)
        return all(self.sharing[array].join(other.sharing[array]).is_safe for array in common)

    def absorb(self, other: _Choice) -> _Choice:
        self.variables.update(other.variables)
        self.disorder += other.disorder
        for array, sharing in other.sharing.items():
            self.sharing[array] = sharing.join(self.sharing.get(array, sharing))
        return self

    def copy(self) -> _Choice:
        return _Choice(self.extent, dict(self.variables), dict(self.sharing), self.disorder)

    @property
    def rank(self) -> tuple[int, int]:
        return self.disorder, -self.extent.estimate


def _disordered(stage: Stage, variable: Variable, inner: Sequence[Variable]) -> list[Array]:
    """The arrays that would be read in too many streams with this variable outermost."""
    arrays = []
    for array, indices, _ in stage.uses:
        offset = [index.variables for index in indices or ()]
        place = max((k for k, each in enumerate(offset) if variable in each), default=0)
        slower = {x for each in offset[:place] for x in each if x in inner and x is not variable}
        if estimate(x.extent for x in slower) > SHORT:
            arrays.append(array)
    return arrays


def _choices(stage: Stage, free: Sequence[Variable]) -> list[_Choice]:
    disordered = {variable: _disordered(stage, variable, free) for variable in free}
    good = [x for x in free if not any(array.pinned for array in disordered[x])] or free
    choices = []
    for variable in [x for x in good if not x.extent.is_short] or good:
        sharing: dict[Array, Sharing] = {}
        for use in stage.uses:
            own = Sharing.of(use, variable, free)
            sharing[use.array] = own.join(sharing.get(use.array, own))
        disorder = sum(estimate(array.shape) for array in disordered[variable])
        choices.append(_Choice(variable.extent, {stage: variable}, sharing, disorder))
    return choices


class _Fuser:
    def __init__(self, stages: Sequence[Stage], obstacles: dict[Array, Obstacle]) -> None:
        self.obstacles = obstacles
        self.free = {stage: list(stage.variables) for stage in stages}
        self.names: dict[Stage, dict[Variable, Variable]] = defaultdict(dict)

    def level(self, stages: list[Stage], links: list[_Link], is_on: bool) -> list[Statement]:
        """Fuse stages that already share the loops around them."""
        number = {stage: k for k, stage in enumerate(stages)}
        edges = [(number[link.first], number[link.second]) for link in links if link.is_ordered]
        edges += [
            (number[x], k) for k, stage in enumerate(stages) for x in stage.after if x in number
        ]
        order = Ordering(len(stages), edges)
        choices = {k: _choices(stage, self.free[stage]) for k, stage in enumerate(stages)}
        for batch in self._by_priority(links) if is_on else []:
            while batch:
                failed = [x for x in batch if not self._merge(x, number, order, choices)]
                batch = failed if len(failed) < len(batch) else []

        members, inside = defaultdict(list), defaultdict(list)
        for k, stage in enumerate(stages):
            members[order.find(k)].append(stage)
        for link in links:
            if (group := order.find(number[link.first])) == order.find(number[link.second]):
                inside[group].append(link)
        body: list[Statement] = []
        for group in order.nodes():
            if not choices[group]:
                (stage,) = members[group]
                rename = Substitution(dict(self.names[stage]))
                body += [x.substituted(rename) if self.names[stage] else x for x in stage.body]
                continue
            choice = min(choices[group], key=lambda choice: choice.rank)
            shared = Variable(choice.extent)
            for stage, variable in choice.variables.items():
                self.free[stage].remove(variable)
                self.names[stage][variable] = shared
            inner = self.level(members[group], inside[group], is_on)
            body.append(loop(shared, inner, parallel=True))
        return body

    def _by_priority(self, links: list[_Link]) -> list[list[_Link]]:
        """The largest arrays come first, then the largest stages, and mere siblings last."""

        def weight(link: _Link) -> tuple[int, int]:
            free = self.free[link.first]
            indices = next(use.indices for use in link.first.uses if use.array is link.array)
            spanned = [x for x in free if any(x in index.variables for index in indices or ())]
            return -estimate(x.extent for x in spanned), -estimate(x.extent for x in free)

        ordered = sorted(links, key=weight)
        return [[x for x in ordered if x.is_ordered], ordered]

    def _merge(
        self,
        link: _Link,
        number: dict[Stage, int],
        order: Ordering,
        choices: dict[int, list[_Choice]],
    ) -> bool:
        kept, other = order.find(number[link.first]), order.find(number[link.second])
        if kept == other:
            return True
        if not choices[kept] or not choices[other]:
            is_opaque = not all(stage.variables for stage in link[:2])
            return self._blocked(link, Obstacle.OPAQUE if is_opaque else Obstacle.EXTENT)
        if len(choices[kept][0].variables) < len(choices[other][0].variables):
            kept, other = other, kept
        pairs = [(a, b) for a in choices[kept] for b in choices[other] if a.extent is b.extent]
        if not pairs:
            return self._blocked(link, Obstacle.EXTENT)
        pairs = [(a, b) for a, b in pairs if a.admits(b, link)][:CHOICES_KEPT]
        if not pairs:
            return self._blocked(link, Obstacle.ALIGNMENT)
        if not order.merge(kept, other):
            return self._blocked(link, Obstacle.ORDER)
        is_reused = len({id(a) for a, _ in pairs}) < len(pairs)
        choices[kept] = [(a.copy() if is_reused else a).absorb(b) for a, b in pairs]
        return True

    def _blocked(self, link: _Link, obstacle: Obstacle) -> bool:
        if link.is_ordered:
            self.obstacles[link.array] = obstacle
        return False


def fuse(
    stages: list[Stage], obstacles: dict[Array, Obstacle], is_on: bool = True
) -> list[Statement]:
    """Return the stages as loops, and note in `obstacles` what kept arrays' users apart."""
    return _Fuser(stages, obstacles).level(stages, list(_links(stages)), is_on)
