"""Maps a loop whose iterations are independent onto a grid.

Each iteration goes to a team of threads, which is one thread unless the body has loops worth
dealing out. Teams stride through the iterations, so neighbours work on neighbouring elements.

A nest over all pairs is cut into tiles of columns, so that each lane keeps its columns' sums in
registers while the rows go by.
"""

from __future__ import annotations

import math

from fastad_kernels.cuda.statements import (
    BLOCK,
    BLOCK_THREADS,
    MOST_BLOCKS,
    TILE,
    WARP,
    Launch,
    Let,
    team,
    turns,
)
from fastad_kernels.cuda.teams import Dealing, Team, atomic, region_of, stores, swap, terms_in
from fastad_kernels.cuda.totals import Total, in_shared_memory, last_stages
from fastad_kernels.expressions import SHORT, Array, Load, Variable, affine, nodes
from fastad_kernels.independence import Independence
from fastad_kernels.language import For, Statement, Store, loop, uses, walk, written

# How many elements of totals a thread keeps in registers, and how many it reads of a short row.
IN_REGISTERS, PER_LANE = 32, 4
# Larger private arrays than this go to the device's memory, which holds this much of them.
LARGEST_LOCAL, SCRATCH_BYTES = 512, 256 << 20
SHARED_BYTES = 32 << 10
# With fewer rows than this, a warp for each would leave most of a GPU idle.
FEW_ROWS = 2048
MOST_TILES = 2**16 - 1


def _power_of_two(n: float) -> int:
    return 1 << (max(math.ceil(n), 1) - 1).bit_length()


def _is_within(store: Store) -> bool:
    """Whether a place is in range even if the branch that it is in is never taken."""
    if len(store.indices) != len(store.array.shape):
        return False
    pairs = zip((index.bounds() for index in store.indices), store.array.shape, strict=True)
    return all(span and span[0] >= 0 and span[1] < (extent.known or 0) for span, extent in pairs)


class Grid:
    """`before` and `after` are loops that must be launched on either side of this one."""

    def __init__(self, outer: For, meeting: Independence, most_blocks: int = MOST_BLOCKS) -> None:
        self.outer, self.meeting, self.most_blocks = outer, meeting, most_blocks
        self.rows = outer.variable.extent.known
        self.changed = written(outer.body)
        # An array that keeps the loop's own axis has room for every iteration already.
        self.privates = [x for x in meeting.privates if not outer.parallel or self._is_narrow(x)]
        self.before: list[For] = []
        self.after: list[For] = []
        self.tiles = 1

    def _is_narrow(self, array: Array) -> bool:
        if array in self.outer.privates:
            # It has lost the loop's axis, even if a diagonal puts the loop's index on another.
            return True
        kept = [source for source, _ in array.axes if isinstance(source, int)]
        found = (use.indices or () for use in uses(self.outer.body) if use.array is array)
        for indices in found:
            is_flat = len(indices) != len(array.shape)
            if any(
                self.outer.variable in x.variables
                for x in (indices if is_flat else [indices[k] for k in kept])
            ):
                return False
        return True

    def _totals(self, dealt: list[For]) -> list[Total]:
        totals = []
        for _, store, loops in stores(self.outer.body, (self.outer,)):
            region = region_of(store, loops, self.changed)
            is_sure = self.outer.parallel or _is_within(store)
            if store.array in self.meeting.totals and region is not None and is_sure:
                is_wide = len(loops) > 1 and loops[1] in dealt and loops[1].variable in region
                total = Total(store, region, is_wide, terms_in(loops, region))
                totals += [total] * (self.outer.variable not in region)
        return totals

    def _team(self) -> Team:
        dealing = Dealing(self.outer.body, self.privates)
        if not self.outer.parallel or not all(x.is_static for x in self.privates):
            dealing.dealt = []
        totals = self._totals(dealing.dealt)
        longest = max((each.variable.extent.estimate for each in dealing.dealt), default=1)

        def is_crowded(size: int) -> bool:
            candidate = Team(dealing, size, affine(0))
            return sum(math.prod(x.elements(candidate)) for x in totals if x.is_wide) > IN_REGISTERS

        if longest > SHORT:
            if is_crowded(WARP) and (tiled := self._tiled(dealing, totals)):
                return tiled
            is_few = (self.rows or FEW_ROWS) < FEW_ROWS and longest >= 2 * BLOCK_THREADS
            size = BLOCK_THREADS if is_few or is_crowded(WARP) else WARP
        else:
            size = _power_of_two(longest / PER_LANE) if self._reads_rows(dealing.dealt) else 1
            while is_crowded(size) and size < min(longest, WARP):
                size *= 2
        if size == 1:
            dealing.dealt = []
        return Team(dealing, size, affine(0))

    def _reads_rows(self, dealt: list[For]) -> bool:
        """Whether an inner loop runs along memory in which the iterations lie far apart."""
        for inner in dealt:
            loads = (x for each in walk(inner.body) for x in nodes(each.expressions))
            places = [(x.array, x.indices) for x in loads if isinstance(x, Load)]
            places += [(store.array, store.indices) for _, store, _ in stores(inner.body)]
            for array, indices in places:
                offset = array.offset(indices)
                is_both = {self.outer.variable, inner.variable} <= offset.variables
                if is_both and abs(offset.terms.get(self.outer.variable, 0)) != 1:
                    return True
        return False

    def _tiled(self, dealing: Dealing, totals: list[Total]) -> Team | None:
        """Cut the last inner loop into tiles, if the rest of the body only prepares for it."""
        *opening, inner = self.outer.body
        if not isinstance(inner, For) or dealing.dealt != [inner]:
            return None
        own = {x for each in walk([inner]) if isinstance(each, For) for x in each.privates}
        privates, outputs = set(self.privates), written(inner.body) - own
        repeated = [each for each in opening if written([each]) and written([each]) <= privates]
        once = [each for each in opening if each not in repeated]
        is_apart = privates.isdisjoint([*outputs, *(use.array for use in uses(once))])
        # Every tile prepares for itself, perhaps after another has done its columns.
        if not is_apart or (written(once) | outputs) & {use.array for use in uses(repeated)}:
            return None
        for array in outputs | written(once):
            modes = {use.mode for use in dealing.users[array].get(inner, ())}
            if not dealing.is_sliced(array, inner) and (len(modes) > 1 or "write" in modes):
                return None
        each_step = sum(
            math.prod(x.extent.offset for x in t.region[1:]) for t in totals if t.is_wide
        )
        steps = max(IN_REGISTERS * 3 // 4 // each_step, 1)
        steps = min(1 << steps.bit_length() - 1, 8)
        extent = inner.variable.extent.known
        if extent is None or extent > MOST_TILES * WARP * steps:
            return None
        if once:
            self.before.append(
                loop(self.outer.variable, once, parallel=True, lines=self.outer.lines)
            )
        self.outer.body = [*repeated, inner]
        self.tiles = -(-extent // (WARP * steps))
        self.privates = [x for x in self.privates if x in written(self.outer.body)]
        return Team(
            Dealing(self.outer.body, self.privates), WARP, affine(TILE) * (WARP * steps), steps
        )

    def _blocks(self, crew: Team, bytes_each: int) -> int:
        wanted = (
            -(-self.rows * crew.size // BLOCK_THREADS) if self.rows is not None else MOST_BLOCKS
        )
        fitting = SCRATCH_BYTES // (BLOCK_THREADS * self.tiles * max(bytes_each, 1))
        return max(min(wanted, self.most_blocks // self.tiles, fitting), 1)

    def launch(self) -> Launch:
        crew, outer = self._team(), self.outer
        totals, opening, closing = self._kept_totals(crew), list[Statement](), list[Statement]()
        contested = {*self.meeting.totals, *self.meeting.bands}
        if self.tiles > 1:
            (inner,) = crew.dealing.dealt
            changed = written(inner.body) - set(self.privates)
            contested |= {x for x in changed if not crew.dealing.is_sliced(x, inner)}
        for total in totals:
            opening += total.take_over(crew, BLOCK_THREADS * max(self.most_blocks // self.tiles, 1))
        for array, combine in self._for_shared_memory():
            copy, clear, flush = in_shared_memory(array, combine)
            for _, store, _ in stores(outer.body):
                store.array = copy if store.array is array else store.array
            crew.shared.append(copy)
            contested.add(copy)
            opening, closing = opening + clear, closing + flush

        partials = [total.partial for total in totals]
        body = self._body(crew, contested, partials)
        large = [x for x in [*self.privates, *partials] if x.is_static and not x.growable]
        large = [x for x in large if x.bytes > LARGEST_LOCAL]
        # A thread that allocates as it goes takes an unknown amount, so there are fewer of them.
        unknown = sum(8 * LARGEST_LOCAL for x in self.privates if x.growable or not x.is_static)
        blocks = self._blocks(crew, sum(x.bytes for x in large) + unknown)

        rests = []
        for total in totals:
            steps, rest = total.hand_in(crew, blocks, self.tiles)
            closing += steps
            rests += [(total, rest)] if rest else []
        self.after = last_stages(rests)

        stride, first = blocks * (BLOCK_THREADS // crew.size), team(crew.size)
        first += affine(BLOCK) * (BLOCK_THREADS // crew.size)
        turn = Variable(turns(outer.variable.extent, first, stride))
        rounds = loop(turn, [Let(outer.variable, first + affine(turn) * stride), *body])
        launch = Launch(
            [*opening, rounds, *closing], self._kind(crew), blocks, self.tiles, BLOCK_THREADS
        )
        launch.shared, launch.lines = crew.shared, outer.lines
        launch.privates = {*self.privates, *crew.made, *crew.shared}
        launch.spill(large)
        return launch

    def _body(self, crew: Team, contested: set[Array], partials: list[Array]) -> list[Statement]:
        body = self.outer.body
        if crew.size > 1:
            return crew.rewrite(contested, partials)
        for holder, store, _ in stores(body):
            if store.array in contested:
                swap(holder, store, atomic(store))
        return body

    def _kept_totals(self, crew: Team) -> list[Total]:
        """The totals that each thread has room for."""
        totals = self._totals(crew.dealing.dealt)
        room = SCRATCH_BYTES // (BLOCK_THREADS * 128)
        return [
            x
            for x in totals
            if math.prod(x.elements(crew)) * x.store.array.dtype.itemsize
            <= (room if x.is_wide else LARGEST_LOCAL)
        ]

    def _for_shared_memory(self) -> list[tuple[Array, str]]:
        """The other totals that are small, and that each block would hit many times over."""
        chosen, room, changed = [], SHARED_BYTES, written(self.outer.body)
        for array, combine in self.meeting.totals.items():
            is_busy = self.rows is None or self.rows * array.dtype.itemsize >= 8 * array.bytes
            if array in changed and array.is_static and array.bytes <= room and is_busy:
                chosen.append((array, combine))
                room -= array.bytes
        return chosen

    def _kind(self, crew: Team) -> str:
        if self.tiles > 1:
            return "tiles of pairs"
        each = "a thread" if crew.size == 1 else f"{crew.size} threads"
        return f"{each} for each iteration"
