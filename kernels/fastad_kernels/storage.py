"""Decides where each temporary array lives.

Small ones go on the stack, where most end up in registers. Others of constant size share the
slots of one arena: an array takes over a slot once its last holder is dead. The rest are
reserved just before their first use.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from fastad_kernels.expressions import Array
from fastad_kernels.language import For, Group, Piece, Reserve, Statement, own_uses, uses, walk

ALIGNMENT = 64
# Threads on macOS have 512 KiB of stack.
STACK_BYTES = 96 * 1024
LARGEST_ON_STACK = 16 * 1024


@dataclass(eq=False)
class Slot:
    bytes: int = 0
    free_from: int = 0


@dataclass
class Storage:
    stack: list[Array] = field(default_factory=list)
    slots: dict[Array, Slot] = field(default_factory=dict)
    # What pieces are handed, which therefore cannot stay in registers.
    lent: set[Array] = field(default_factory=set)

    @property
    def arena_bytes(self) -> int:
        return sum(slot.bytes for slot in set(self.slots.values()))

    @property
    def bytes(self) -> int:
        return self.arena_bytes + sum(array.bytes for array in self.stack if array.axes)


@dataclass(eq=False)
class _Place:
    """A statement's place: its body, and the span of time that it covers with all inside it."""

    body: list[Statement]
    statement: Statement
    start: int
    end: int = 0


def _lifetimes(body: list[Statement]) -> dict[Array, tuple[_Place, _Place]]:
    """Find each array's first and last user, in the innermost body that holds them all."""
    clock = itertools.count()
    paths: dict[Array, list[tuple[_Place, ...]]] = {}

    def visit(body: list[Statement], outer: tuple[_Place, ...], is_whole: bool) -> None:
        for statement in body:
            place = _Place(body, statement, next(clock))
            path = outer if is_whole else (*outer, place)
            for use in own_uses(statement):
                paths.setdefault(use.array, [path, path])[1] = path
            for inner in statement.bodies:
                # The iterations of a parallel loop fill an array between them.
                is_parallel = isinstance(statement, For) and statement.parallel
                visit(inner, path, is_whole or is_parallel or isinstance(statement, Group))
            place.end = next(clock)

    visit(body, (), False)
    lifetimes = {}
    for array, (first, last) in paths.items():
        pairs = [(a, b) for a, b in zip(first, last, strict=False) if a.body is b.body]
        lifetimes[array] = pairs[-1]
    return lifetimes


def plan_storage(body: list[Statement], given: set[Array]) -> Storage:
    """Place the arrays that are neither given nor a group's own, adding `Reserve` statements."""
    given = given.union(*(each.privates for each in walk(body) if isinstance(each, Group)))
    storage, stack_left = Storage(), STACK_BYTES
    storage.lent = {use.array for use in uses(x for x in walk(body) if isinstance(x, Piece))}
    slots: list[Slot] = []
    reserves: dict[Statement, list[Statement]] = defaultdict(list)
    bodies = {}
    lifetimes = sorted(_lifetimes(body).items(), key=lambda item: item[1][0].start)
    for array, (first, last) in lifetimes:
        if array in given:
            continue
        if array.growable or not array.is_static:
            if not array.growable:
                reserves[first.statement].append(Reserve(array, lines=frozenset([array.origin])))
                bodies[id(first.body)] = first.body
        elif not array.axes:
            storage.stack.append(array)
        elif array.is_fixed and array.bytes <= min(stack_left, LARGEST_ON_STACK):
            storage.stack.append(array)
            stack_left -= array.bytes
        elif array.exchanged:
            # Any of the arrays may end up in this memory, so it is never free.
            storage.slots[array] = _take_slot([], array.bytes, first.start)
        else:
            slot = storage.slots[array] = _take_slot(slots, array.bytes, first.start)
            slot.free_from = last.end
    for inner in bodies.values():
        inner[:] = [each for statement in inner for each in (*reserves[statement], statement)]
    return storage


def _take_slot(slots: list[Slot], size: int, now: int) -> Slot:
    free = [slot for slot in slots if slot.free_from <= now]
    if not free:
        slots.append(Slot())
    slot = min(free or slots[-1:], key=lambda slot: abs(slot.bytes - size))
    slot.bytes = max(slot.bytes, -(-size // ALIGNMENT) * ALIGNMENT)
    return slot


def use_counts(body: list[Statement], given: Iterable[Array]) -> Counter[Array]:
    return Counter([*given, *(use.array for use in uses(body))])


def find_privates(body: list[Statement], given: Iterable[Array]) -> None:
    """Note, in each group, the arrays that nothing outside it touches."""
    groups = [each for each in walk(body) if isinstance(each, Group)]
    everywhere = use_counts(body, given) if groups else Counter()
    for group in groups:
        inside = use_counts(group.body, ())
        group.privates = {array for array, count in inside.items() if count == everywhere[array]}
