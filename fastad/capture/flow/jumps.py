"""How a stretch of code ends, if not by running on. On a traced path that is a run-time code."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

from fastad.capture.flow.slots import DEAD
from fastad.capture.trace import current
from fastad.ir import Value, constant
from fastad.primitives import elementwise as each


class Way(enum.IntEnum):
    """Those that end a statement are named after it. `Finish` is a `while` whose test fails."""

    On = 0
    Continue = 1
    Break = 2
    Finish = 3
    Return = 4


@dataclass(frozen=True)
class Jump:
    """`code` says which of the `ways` is taken, if there are several. `value` is what returns."""

    ways: frozenset[Way]
    code: Value | None = None
    value: Any = DEAD

    @property
    def is_certain(self) -> bool:
        return Way.On not in self.ways

    def as_value(self) -> Value:
        if len(self.ways) == 1 or self.code is None:
            return constant(min(self.ways), "int8")
        return self.code

    def goes_on(self) -> Value:
        return each.equal(self.as_value(), Way.On)


ON = Jump(frozenset([Way.On]))


def returning(value: Any) -> Jump:
    return Jump(frozenset([Way.Return]), value=value)


def jumping(name: str) -> Jump:
    return Jump(frozenset([Way[name]]))


def among(ways: frozenset[Way], jump: Jump) -> Jump:
    return Jump(ways, jump.code, jump.value if Way.Return in ways else DEAD)


def absorbing(jump: Jump, way: Way) -> Jump:
    """What is left of a jump at the place that one of its ways leads to."""
    if way not in jump.ways:
        return jump
    ways = jump.ways - {way} | {Way.On}
    if len(ways) == 1:
        return ON
    code = jump.as_value()
    return Jump(ways, each.where(each.equal(code, way), Way.On, code), jump.value)


def settled(jump: Jump) -> Jump:
    """The way that is taken on this call, to which the trace is then specialised."""
    if len(jump.ways) == 1:
        return jump
    way = Way(int(current().specialise(jump.as_value(), "a branch")))
    return among(frozenset([way]), jump)
