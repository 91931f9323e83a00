"""Shares the inner loops of one iteration among a team of neighbouring threads.

parallel k < 30                    for s < 4: k = 8 s + lane
  z add= X[i, k] w[k]      ->        if k < 30: partial add= X[i, k] w[k]
r = f(z)                           z add= partial, summed over the team
                                   r = f(z), in every lane

Neighbours then read neighbouring elements. Whatever is not dealt out is done by all lanes alike.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from fastad_kernels.cuda.statements import (
    BLOCK_THREADS,
    THREAD,
    WARP,
    Atomic,
    Barrier,
    Butterfly,
    Let,
    below,
    lane,
    turns,
)
from fastad_kernels.expressions import (
    SHORT,
    Affine,
    Array,
    Axis,
    Variable,
    affine,
    cast,
    constant,
    estimate,
)
from fastad_kernels.independence import spread
from fastad_kernels.language import (
    For,
    Statement,
    Store,
    Use,
    identity,
    loop,
    nest,
    uses,
    walk,
    written,
)

# A loop this short is left to each thread, whose neighbours' reads share its cache lines.
LONGEST_UNDEALT = 4
# A running sum's error grows with its length, so a thread makes longer ones in float64.
LONGEST_FLOAT32_SUM = 256


def stores(
    body: list[Statement], loops: tuple[For, ...] = ()
) -> Iterator[tuple[list[Statement], Store, tuple[For, ...]]]:
    """Yield each store, with the body that holds it and the loops around it."""
    for statement in list(body):
        if isinstance(statement, Store):
            yield body, statement, loops
        for inner in statement.bodies:
            yield from stores(inner, (*loops, statement) if isinstance(statement, For) else loops)


def swap(body: list[Statement], old: Statement, *new: Statement) -> None:
    position = body.index(old)
    body[position : position + 1] = new


def atomic(store: Store) -> Atomic:
    return Atomic(store.array, store.indices, store.value, store.combine, lines=store.lines)


def region_of(store: Store, loops: Sequence[For], changed: set[Array]) -> list[Variable] | None:
    """The loops' variables that a store's place moves with, if nothing else moves it."""
    variables = [each.variable for each in loops]
    for term in (term for index in store.indices for term in index.terms):
        moves = not term.variables.isdisjoint(variables) or not changed.isdisjoint(term.arrays)
        if moves and term not in variables:
            return None
    region = [x for x in variables if any(x in index.terms for index in store.indices)]
    return region if all(x.extent.known is not None for x in region) else None


def terms_in(loops: Sequence[For], region: Sequence[Variable]) -> float:
    """How often a store in these loops hits each of its places."""
    extents = (each.variable.extent.known for each in loops if each.variable not in region)
    return math.prod(math.inf if extent is None else extent for extent in extents)


def accumulator_type(store: Store, terms: float) -> np.dtype:
    is_long = store.combine == "add" and terms > LONGEST_FLOAT32_SUM
    return np.dtype(np.float64) if is_long and store.array.dtype == "f4" else store.array.dtype


def filled(array: Array, combine: str) -> list[Statement]:
    variables = [Variable(extent) for extent in array.shape]
    start = constant(identity(combine, array.dtype), array.dtype)
    return nest(variables, [Store(array, tuple(map(affine, variables)), start)])


def over_teams(
    cell: Array, combine: str, low: int, high: int, shared: list[Array]
) -> list[Statement]:
    """Combine a private scalar as `Butterfly` does, but across a whole block if `high` is one."""
    steps: list[Statement] = [Butterfly(cell, combine, low, min(high, WARP))] * (
        low < min(high, WARP)
    )
    if high <= WARP or low == high:
        return steps
    board = next((x for x in shared if x.origin is over_teams and x.dtype == cell.dtype), None)
    if board is None:
        shared.append(board := Array(cell.dtype, (affine(BLOCK_THREADS),), over_teams))
    warp, start = Variable(affine(BLOCK_THREADS // WARP)), identity(combine, cell.dtype)
    return [
        *steps,
        Store(board, (affine(THREAD),), cell[()]),
        Barrier(BLOCK_THREADS),
        Store(cell, (), constant(start, cell.dtype)),
        loop(warp, [Store(cell, (), board[(affine(warp) * WARP + lane(WARP),)], combine)]),
        Barrier(BLOCK_THREADS),
    ]


class Dealing:
    """Finds which inner loops of a parallel body can be dealt out, given its private arrays."""

    def __init__(self, body: list[Statement], privates: Collection[Array]) -> None:
        self.body, self.privates = body, privates
        self.users: dict[Array, dict[Statement, list[Use]]] = defaultdict(lambda: defaultdict(list))
        for statement in body:
            for use in uses([statement]):
                self.users[use.array][statement].append(use)
        loops = (each for each in body if isinstance(each, For))
        self.dealt = [each for each in loops if each.variable.extent.estimate > LONGEST_UNDEALT]
        while stuck := [each for each in self.dealt if not self._can_deal(each)]:
            self.dealt = [each for each in self.dealt if each not in stuck]

    def dealt_axis(self, array: Array) -> int | None:
        """The axis of a private array along which each lane touches only its own elements."""
        axes = {source for source, extent in array.axes if extent.known is not None}
        for statement, found in self.users[array].items():
            if not isinstance(statement, For) or statement not in self.dealt:
                return None
            for use in found:
                own = affine(statement.variable)
                axes &= {k for k, index in enumerate(use.indices or ()) if index is own}
        return None if array.pinned else min((k for k in axes if isinstance(k, int)), default=None)

    def is_reduced(self, array: Array, inner: For) -> bool:
        """Whether a loop only combines into an array, at a few places that all lanes agree on."""
        if len({use.mode for use in self.users[array][inner]}) > 1:
            return False
        changed = written(inner.body)
        for _, store, loops in stores([inner]):
            region = region_of(store, loops, changed) if store.array is array else []
            if region is None or (store.array is array and not store.combine):
                return False
            if inner.variable in region or estimate(x.extent for x in region) > SHORT:
                return False
        return True

    def is_sliced(self, array: Array, inner: For) -> bool:
        deeper = {each.variable for each in walk(inner.body) if isinstance(each, For)}
        return spread(inner.variable, deeper, self.users[array][inner], written(inner.body)) == 0

    def _can_deal(self, inner: For) -> bool:
        own = {x for each in walk([inner]) if isinstance(each, For) for x in each.privates}
        for array in written(inner.body) - own:
            if self.is_reduced(array, inner):
                continue
            if array in self.privates:
                if self.dealt_axis(array) is None:
                    return False
            elif not self.is_sliced(array, inner):
                modes = {use.mode for use in self.users[array][inner]}
                if len(modes) > 1 or "write" in modes:
                    return False
        return True


class Team:
    """Rewrites a body for teams of some size. A lane takes every `size`th iteration from `base`.

    If `steps` is given, it takes only that many of them.
    """

    def __init__(self, dealing: Dealing, size: int, base: Affine, steps: int | None = None) -> None:
        self.dealing, self.size, self.steps = dealing, size, steps
        self.first, self.step = base + lane(size), Variable(affine(0))
        self.shared: list[Array] = []
        self.made: list[Array] = []

    def steps_for(self, extent: Affine) -> int:
        return self.steps or -(-extent.estimate // self.size)

    def place(self, step: Variable) -> Affine:
        return self.first + affine(step) * self.size

    def rewrite(self, contested: Collection[Array], own: Collection[Array]) -> list[Statement]:
        """Other teams combine into the `contested` arrays. Each lane has its `own` of some."""
        dealing, body = self.dealing, []
        private, self.own = {*dealing.privates, *own}, own
        for array in dealing.privates:
            if (source := dealing.dealt_axis(array)) is not None:
                step = Axis(affine(self.step), affine(self.steps_for(array.shape[source])))
                array.axes = [step if axis.source == source else axis for axis in array.axes]
        for statement in dealing.body:
            is_dealt = isinstance(statement, For) and statement in dealing.dealt
            # Lanes may be about to touch what other lanes have.
            met = {x.array for x in uses([statement]) if len(dealing.users[x.array]) > 1}
            waits = is_dealt and bool((met & self._changed) - private - set(contested))
            if isinstance(statement, For) and is_dealt:
                body += [Barrier(self.size)] * waits + self._dealt(statement, contested, private)
                body += [Barrier(self.size)] * waits
            else:
                body += self._in_unison([statement], contested, private)
        return body

    @property
    def _changed(self) -> set[Array]:
        users = self.dealing.users
        return {x for x in users if any(u.mode != "read" for its in users[x].values() for u in its)}

    def _in_unison(
        self, body: list[Statement], contested: Collection[Array], private: Collection[Array]
    ) -> list[Statement]:
        for holder, store, _ in stores(body):
            if store.array in contested:
                swap(holder, store, below(lane(self.size), 1, atomic(store)))
            elif store.array in self.own:
                swap(holder, store, below(lane(self.size), 1, store))
            elif store.array not in private:
                once = below(lane(self.size), 1, store)
                swap(holder, store, Barrier(self.size), once, Barrier(self.size))
        return body

    def _dealt(
        self, inner: For, contested: Collection[Array], private: Collection[Array]
    ) -> list[Statement]:
        dealing, changed = self.dealing, written(inner.body)
        own = {x for each in walk([inner]) if isinstance(each, For) for x in each.privates}
        known = [array for array in changed if inner in dealing.users[array] and array not in own]
        reduced = {array for array in known if dealing.is_reduced(array, inner)}
        clashing = {x for x in known if x not in private and not dealing.is_sliced(x, inner)}
        before: list[Statement] = []
        after: list[Statement] = []
        for holder, store, loops in stores(inner.body):
            if store.array in reduced:
                assert store.combine
                region = region_of(store, loops, changed) or []
                dtype = accumulator_type(store, terms_in([inner, *loops], region) / self.size)
                partial = Array(dtype, tuple(x.extent for x in region))
                cell, where = Array(partial.dtype), tuple(map(affine, region))
                total = cast(cell[()], store.array.dtype)
                final = Store(store.array, store.indices, total, store.combine)
                steps = over_teams(cell, store.combine, 1, self.size, self.shared)
                steps += self._in_unison([final], contested, private)
                before += filled(partial, store.combine)
                after += nest(region, [Store(cell, (), partial[where]), *steps])
                store.array, store.indices, store.value = partial, where, cast(store.value, dtype)
                self.made += [partial, cell]
            elif store.array in contested or store.array in clashing:
                swap(holder, store, atomic(store))
        return [*before, self._share_of(inner), *after]

    def _share_of(self, inner: For) -> For:
        extent, body = inner.variable.extent, inner.body
        count = affine(self.steps_for(extent))
        if extent.known is None or count.offset > SHORT:
            count = turns(extent, self.first, self.size)
        elif self.steps or extent.offset % self.size:
            body = [below(inner.variable, extent, *body)]
        step = Variable(count)
        return loop(step, [Let(self.step, step), Let(inner.variable, self.place(step)), *body])
