"""Divides a kernel between the host, which steers, and launches, which compute.

A long loop with independent iterations becomes a grid. Loops and branches around such work run on
the host. Whatever lies between runs on one thread of the GPU, so that nothing is copied.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable

from fastad_kernels.cuda.grid import LARGEST_LOCAL, Grid
from fastad_kernels.cuda.scatters import with_owners
from fastad_kernels.cuda.statements import MOST_BLOCKS, Launch
from fastad_kernels.expressions import (
    Affine,
    Array,
    Constant,
    Expr,
    Load,
    Variable,
    affine,
    estimate,
)
from fastad_kernels.independence import Independence, independence
from fastad_kernels.language import (
    Call,
    Declare,
    Exchange,
    For,
    Kernel,
    MatrixProduct,
    Reserve,
    Routine,
    Statement,
    Store,
    While,
    nest,
    uses,
    walk,
    written,
)
from fastad_kernels.storage import use_counts

# One thread gets through this many iterations in about the time of a launch.
LONGEST_SERIAL = 64
# Fewer iterations than this take turns, if each of them can fill the GPU by itself.
FEW_ITERATIONS, FILLS_THE_GPU = 128, 1 << 16


def _iterations(statement: Statement) -> int:
    """The most iterations that any one nest within a statement has."""
    inner = max((_iterations(x) for body in statement.bodies for x in body), default=1)
    return inner * (statement.variable.extent.estimate if isinstance(statement, For) else 1)


def has_long_rows(array: Array) -> bool:
    """The host enlarges such a tape. A thread would take too long to copy it."""
    return estimate(array.shape[1:]) > LONGEST_SERIAL


class Planner:
    """`computed` maps what the host needs, but cannot work out, to the scalars that hold it."""

    def __init__(self, kernel: Kernel) -> None:
        self.given = [*kernel.inputs, *kernel.constants, *(array for array, _ in kernel.outputs)]
        # Nothing is stored in a result with no elements, but the host must still learn its shape.
        touched = written(kernel.body)
        kernel.body += [
            Declare(x) for x, shape in kernel.outputs if shape is None and x not in touched
        ]
        self.everywhere = use_counts(kernel.body, self.given)
        self.computed: dict[Expr, Array] = {}
        self.is_heavy = functools.cache(self._is_heavy)
        self.meeting = functools.cache(self._meeting)
        self.serial: list[Launch] = []
        kernel.body = self.body(kernel.body)
        self._localise(kernel.body)

    def _meeting(self, loop: For) -> Independence | None:
        """How a loop's iterations meet, if it is to be a grid."""
        count = loop.variable.extent.estimate
        inner = _iterations(loop) // max(count, 1)
        if count * inner <= LONGEST_SERIAL or count < 2:
            return None
        if count < FEW_ITERATIONS and any(self._fills_the_gpu(x) for x in walk(loop.body)):
            return None
        return independence(loop, self.everywhere)

    def _fills_the_gpu(self, statement: Statement) -> bool:
        is_parallel = isinstance(statement, For) and statement.parallel
        return is_parallel and _iterations(statement) >= FILLS_THE_GPU

    def _is_heavy(self, statement: Statement) -> bool:
        if isinstance(statement, Call | Routine | MatrixProduct):
            return True
        if isinstance(statement, Reserve):
            return has_long_rows(statement.array)
        if isinstance(statement, Exchange) or (
            isinstance(statement, For) and self.meeting(statement)
        ):
            return True
        return any(self.is_heavy(each) for body in statement.bodies for each in body)

    def body(self, body: list[Statement], after: Iterable[Expr] = ()) -> list[Statement]:
        """Return the host's steps. It will need the values of `after` once they have run."""
        steps: list[Statement] = []
        for statement in body:
            if isinstance(statement, Declare) and not statement.array.is_fixed:
                self._prepare(steps, statement.array.shape)
                steps.append(statement)
                continue
            sized_later = [x.array for x in uses([statement]) if not x.array.is_static]
            if not self.is_heavy(statement):
                self._serially(steps, statement, [x for x in sized_later if not x.growable])
            elif isinstance(statement, For) and (meeting := self.meeting(statement)):
                self._prepare_sizes(steps, statement, sized_later)
                steps += self._grids(statement, meeting, MOST_BLOCKS)
            else:
                self._prepare_sizes(steps, statement, sized_later)
                self._steered(steps, statement)
        self._prepare(steps, after)
        return steps

    def _steered(self, steps: list[Statement], statement: Statement) -> None:
        if isinstance(statement, While):
            statement.test[:] = self.body(statement.test, [statement.condition])
            statement.body[:] = self.body(statement.body)
        else:
            self._prepare(steps, statement.expressions)
            for inner in statement.bodies:
                inner[:] = self.body(inner)
        steps.append(statement)

    def _grids(self, loop: For, meeting: Independence, most_blocks: int) -> list[Statement]:
        held = list[Array]()
        for body in [x for each in walk([loop]) for x in each.bodies]:
            body[:] = [x for each in body for x in _by_copying(each, held)]
        meeting.privates += held
        earlier: list[For] | None = with_owners(loop, meeting) if meeting.scatters else []
        if earlier is None:
            self.serial.append(Launch([loop], lines=loop.lines))
            return [self.serial[-1]]
        lines = frozenset().union(*(each.lines for each in walk([loop])))
        grid = Grid(loop, meeting, most_blocks)
        launch, steps = grid.launch(), list[Statement]()
        for each in [*earlier, *grid.before, launch, *grid.after]:
            if isinstance(each, For):
                # The last stage of a scalar's sum is one block, so that it needs no other.
                is_last = each in grid.after and not any(x.bodies for x in each.body)
                found = independence(each, Counter())
                assert found is not None
                each.lines = lines
                steps += self._grids(each, found, 1 if is_last else MOST_BLOCKS)
            else:
                steps.append(each)
        return steps

    def _serially(
        self, steps: list[Statement], statement: Statement, sized_later: list[Array]
    ) -> None:
        """The host reserves an array before the launch that first uses it, so that starts here."""
        self._prepare_sizes(steps, statement, sized_later)
        if sized_later or not self.serial or not steps or steps[-1] is not self.serial[-1]:
            self.serial.append(Launch([]))
            steps.append(self.serial[-1])
        self.serial[-1].body.append(statement)

    def _prepare_sizes(
        self, steps: list[Statement], statement: Statement, arrays: list[Array]
    ) -> None:
        """Sizes that a statement works out itself belong to arrays that it keeps to itself."""
        inside = {each.variable for each in walk([statement]) if isinstance(each, For)}
        counts = use_counts([statement], ())
        for array in dict.fromkeys(arrays):
            is_own = statement.bodies and counts[array] == self.everywhere[array]
            if not is_own and all(inside.isdisjoint(extent.variables) for extent in array.shape):
                self._prepare(steps, array.shape)

    def _prepare(self, steps: list[Statement], needed: Iterable[Expr]) -> None:
        for x in needed:
            if isinstance(x, Affine | Load):
                self._prepare(steps, x.operands)
            elif not isinstance(x, Constant | Variable):
                cell = self.computed.setdefault(x, Array(x.dtype))
                self._serially(steps, Store(cell, (), x), [])

    def _localise(self, body: list[Statement]) -> None:
        everywhere = use_counts(body, [*self.given, *self.computed.values()])
        for launch in self.serial:
            inside = use_counts(launch.body, ())
            own = {x for x, count in inside.items() if count == everywhere[x]}
            # A tape begins where its length is set to zero, and may outlast many such launches.
            launch.privates = {x for x in own if not x.growable or x.shape[0].arrays <= own}
            launch.spill(
                x
                for x in inside
                if x in launch.privates and x.is_static and x.bytes > LARGEST_LOCAL
            )


def _by_copying(statement: Statement, cells: list[Array]) -> list[Statement]:
    """A thread's arrays have no addresses to exchange."""
    if not isinstance(statement, Exchange):
        return [statement]
    first, second = statement.first, statement.second
    first.exchanged = second.exchanged = False
    variables = [Variable(extent) for extent in first.shape]
    where, held = tuple(map(affine, variables)), Array(first.dtype)
    cells.append(held)
    moves = [(held, (), first[where]), (first, where, second[where]), (second, where, held[()])]
    return nest(variables, [Store(*move) for move in moves])
