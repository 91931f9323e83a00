"""What a function's code may do, read from its instructions, since it may have no source."""

from __future__ import annotations

import dis
import functools
import re
from collections.abc import Iterator
from types import CodeType

from fastad.errors import Location

_ASSIGNS = re.compile(r"(STORE|DELETE)_(GLOBAL|DEREF|ATTR)")


def instructions(code: CodeType) -> Iterator[tuple[CodeType, dis.Instruction]]:
    """Yield each instruction with its owner: the code itself, or a function nested in it."""
    for instruction in dis.get_instructions(code):
        yield code, instruction
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


@functools.lru_cache(maxsize=256)
def assignments(code: CodeType) -> dict[tuple[str, str], Location]:
    """Where the code assigns or deletes each name that may be an outside one, by opcode."""
    return {
        (each.opname, each.argval): Location(
            owner.co_filename, each.positions.lineno or 0, owner.co_name
        )
        for owner, each in instructions(code)
        if _ASSIGNS.fullmatch(each.opname) and each.positions
    }
