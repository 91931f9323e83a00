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

from fastad.compiler.ordering import Ordering
from fastad.compiler.stages import Stage
from fastad_kernels.expressions import SHORT, Affine, Array, Substitution, Variable, estimate
from fastad_kernels.language import READ, WRITE, Statement, loop, substitute_in
from fastad_kernels.slices import Sharing

CHOICES_KEPT, ROUNDS = 4, 8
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

    def lines_up_with(self, other: _Choice, array: Array) -> bool:
        ours, theirs = self.sharing[array], other.sharing[array]
        return bool(ours.axes & theirs.axes) and ours.join(theirs).is_safe

    def admits(self, other: _Choice) -> bool:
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


class _Level:
    """Groups stages that already share the loops around them, given their `free` variables."""

    def __init__(self, free: dict[Stage, list[Variable]], links: list[_Link]) -> None:
        self.free, self.links = free, links
        self.number = number = {stage: k for k, stage in enumerate(free)}
        edges = [(link.first, link.second) for link in links if link.is_ordered]
        edges += [(other, stage) for stage in free for other in stage.after if other in number]
        self.order = Ordering(len(free), [(number[a], number[b]) for a, b in edges])
        self.choices = {number[stage]: _choices(stage, free[stage]) for stage in free}
        self.blocked: dict[_Link, Obstacle] = {}

    def group_of(self, stage: Stage) -> int:
        return self.order.find(self.number[stage])

    def merge_all(self) -> None:
        ranked = self._by_priority()
        for batch in ([link for link in ranked if link.is_ordered], ranked):
            # A merge can remove the stage that stood between two others.
            for _ in range(ROUNDS):
                self.blocked = {link: why for link in batch if (why := self._merge(link))}
                if len(self.blocked) == len(batch):
                    break
                batch = list(self.blocked)

    def _by_priority(self) -> list[_Link]:
        """The largest arrays come first, and then the links that follow the most work."""
        work = {stage: estimate(x.extent for x in free) for stage, free in self.free.items()}
        for first, second, _, is_ordered in self.links:
            if is_ordered:
                work[second] = max(work[first], work[second])

        def weight(link: _Link) -> tuple[int, int]:
            indices = next(use.indices for use in link.first.uses if use.array is link.array)
            used = {x for index in indices or () for x in index.variables}
            size = estimate(x.extent for x in self.free[link.first] if x in used)
            return -size, -work[link.first]

        return sorted(self.links, key=weight)

    def _merge(self, link: _Link) -> Obstacle | None:
        kept, other, choices = self.group_of(link.first), self.group_of(link.second), self.choices
        if kept == other:
            return None
        if not choices[kept] or not choices[other]:
            is_opaque = link.first.is_opaque or link.second.is_opaque
            return Obstacle.OPAQUE if is_opaque else Obstacle.EXTENT
        if len(choices[kept][0].variables) < len(choices[other][0].variables):
            kept, other = other, kept
        pairs = [(a, b) for a in choices[kept] for b in choices[other] if a.extent is b.extent]
        if not pairs:
            return Obstacle.EXTENT
        pairs = [(a, b) for a, b in pairs if a.lines_up_with(b, link.array)]
        if not pairs:
            return Obstacle.ALIGNMENT
        pairs = [(a, b) for a, b in pairs if a.admits(b)][:CHOICES_KEPT]
        if not pairs or not self.order.merge(kept, other):
            return Obstacle.ORDER
        is_reused = len({id(a) for a, _ in pairs}) < len(pairs)
        choices[kept] = [(a.copy() if is_reused else a).absorb(b) for a, b in pairs]
        return None


class _Fuser:
    def __init__(self, obstacles: dict[Array, Obstacle], is_on: bool) -> None:
        self.obstacles, self.is_on = obstacles, is_on
        self.names: dict[Stage, dict[Variable, Variable]] = defaultdict(dict)

    def body(self, stages: list[Stage], links: list[_Link]) -> list[Statement]:
        level = _Level(
            {s: [x for x in s.variables if x not in self.names[s]] for s in stages}, links
        )
        if self.is_on:
            level.merge_all()
        members, inside = defaultdict(list), defaultdict(list)
        for stage in stages:
            members[level.group_of(stage)].append(stage)
        for link in links:
            if level.group_of(link.first) == level.group_of(link.second):
                inside[level.group_of(link.first)].append(link)
            elif (
                link.is_ordered and link in level.blocked and link.second.modes[link.array] == READ
            ):
                self.obstacles.setdefault(link.array, level.blocked[link])

        body: list[Statement] = []
        for group in level.order.nodes():
            if level.choices[group]:
                choice = min(level.choices[group], key=lambda choice: choice.rank)
                shared = Variable(choice.extent)
                for stage, variable in choice.variables.items():
                    self.names[stage][variable] = shared
                body.append(loop(shared, self.body(members[group], inside[group]), parallel=True))
            else:
                (stage,) = members[group]
                if stage.variables:
                    substitute_in(stage.body, Substitution(dict(self.names[stage])))
                body += stage.body
        return body


def fuse(stages: list[Stage], obstacles: dict[Array, Obstacle], is_on: bool) -> list[Statement]:
    """Return the stages as loops, and note in `obstacles` what kept arrays' readers out."""
    return _Fuser(obstacles, is_on).body(stages, list(_links(stages)))
