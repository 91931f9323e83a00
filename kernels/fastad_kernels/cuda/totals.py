"""Gives the totals of a grid's loop accumulators, so that threads do not queue for one address.

A total at places that are known beforehand is summed in each thread, then over its block, and then
over the blocks by a second launch, always in the same order. A small one at scattered places is
summed in shared memory. The rest are left to atomic operations.
"""

from __future__ import annotations

from dataclasses import dataclass

from fastad_kernels.cuda.statements import (
    BLOCK,
    BLOCK_THREADS,
    THREAD,
    TILE,
    Atomic,
    Barrier,
    Let,
    below,
    lane,
    turns,
)
from fastad_kernels.cuda.teams import Team, accumulator_type, filled, over_teams
from fastad_kernels.expressions import (
    Array,
    Indices,
    Substitution,
    Variable,
    affine,
    cast,
    constant,
)
from fastad_kernels.language import For, Statement, Store, identity, loop, nest


@dataclass
class Total:
    """A store whose place moves only with `region`. It is wide if a dealt loop comes first."""

    store: Store
    region: list[Variable]
    is_wide: bool
    terms: float

    def elements(self, team: Team) -> list[int]:
        """The shape of one thread's share."""
        sizes = [variable.extent.offset for variable in self.region]
        return [team.steps_for(self.region[0].extent), *sizes[1:]] if self.is_wide else sizes

    def take_over(self, team: Team, threads: int) -> list[Statement]:
        """Redirect the store to an accumulator, and return what clears that."""
        store = self.store
        assert store.combine
        self.target = Store(store.array, store.indices, store.value, store.combine)
        dtype = accumulator_type(store, self.terms * (team.size if self.is_wide else 1) / threads)
        self.partial = Array(dtype, tuple(map(affine, self.elements(team))))
        store.value = cast(store.value, dtype)
        store.array, store.indices = self.partial, self._where(team.step)
        return filled(self.partial, store.combine)

    def _where(self, step: Variable) -> Indices:
        return tuple(map(affine, [step, *self.region[1:]] if self.is_wide else self.region))

    def hand_in(self, team: Team, blocks: int, tiles: int) -> tuple[list[Statement], Store | None]:
        """Return what a block does with its sum, and the store that adds up the blocks' sums."""
        target, cell, combine = self.target, Array(self.partial.dtype), self.target.combine
        assert combine
        team.made += [self.partial, cell]
        total = cast(cell[()], target.array.dtype)
        write: Statement = Store(target.array, target.indices, total, combine)
        rest, count = None, blocks if self.is_wide else blocks * tiles
        if blocks * tiles > 1:
            where = tuple(map(affine, self.region))
            sums = Array(total.dtype, (*(x.extent for x in self.region), affine(count)))
            number = affine(BLOCK) + affine(TILE) * (0 if self.is_wide else blocks)
            write = Store(sums, (*where, number), total)
            self.block = Variable(affine(count))
            rest = Store(target.array, target.indices, sums[(*where, affine(self.block))], combine)

        low, step = team.size if self.is_wide else 1, Variable((*self.partial.shape, affine(1))[0])
        if self.is_wide:
            write = below(self.region[0], self.region[0].extent, write)
        steps = [
            Store(cell, (), self.partial[self._where(step)]),
            *over_teams(cell, combine, low, BLOCK_THREADS, team.shared),
            below(THREAD, low, write),
            # With one block the sums go straight to the target, where two of them may meet.
            *[Barrier(BLOCK_THREADS)] * (rest is None),
        ]
        if not self.is_wide:
            return nest(self.region, steps), rest
        place = Let(self.region[0], team.place(step))
        return [loop(step, [place, *nest(self.region[1:], steps)])], rest


def last_stages(pairs: list[tuple[Total, Store]]) -> list[For]:
    """Loops that add up the blocks' sums. All the scalars share one."""
    loops: list[For] = []
    scalars: list[Statement] = []
    block = next((total.block for total, _ in pairs if not total.region), None)
    for total, store in pairs:
        if total.region:
            first, *others = total.region
            loops.append(
                loop(first, nest([total.block, *others], [store], parallel=True), parallel=True)
            )
        elif block is not None:
            scalars.append(store.substituted(Substitution({total.block: block})))
    return loops if block is None else [loop(block, scalars, parallel=True), *loops]


def in_shared_memory(array: Array, combine: str) -> tuple[Array, list[Statement], list[Statement]]:
    """Return a block's copy of an array, what clears it, and what adds it to the array."""
    copy = Array(array.dtype, array.shape, array.origin, pinned=True)
    array.pinned = True
    size = affine(array.bytes // array.dtype.itemsize)
    step = Variable(turns(size, lane(BLOCK_THREADS), BLOCK_THREADS))
    place = (affine(step) * BLOCK_THREADS + THREAD,)
    clear = Store(copy, place, constant(identity(combine, array.dtype), array.dtype))
    return (
        copy,
        [loop(step, [clear]), Barrier(BLOCK_THREADS)],
        [Barrier(BLOCK_THREADS), loop(step, [Atomic(array, place, copy[place], combine)])],
    )
