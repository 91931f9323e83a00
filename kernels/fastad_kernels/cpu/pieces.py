"""Splits very long bodies into pieces, each of which becomes a function.

LLVM's time grows faster than the size of a function, so this keeps a compile linear.
"""

from __future__ import annotations

from collections.abc import Sequence

from fastad_kernels.cpu import costs
from fastad_kernels.language import For, Group, Piece, Statement, uses

# In instructions, roughly. A body past the first size is cut into pieces of the second.
LARGEST_BODY, LARGEST_PIECE = 3000, 1000
# What it takes to call a function of ours.
CALL_SIZE = 100


def _can_move(statement: Statement) -> bool:
    """Memory that is replaced as the program runs stays with the function that owns it."""
    arrays = (use.array for use in uses([statement]))
    return all(x.is_static and not x.growable and not x.exchanged for x in arrays)


def _size(statement: Statement) -> int:
    if not statement.bodies:
        return costs.code_size([statement])
    inside = sum(map(split, statement.bodies))
    if isinstance(statement, Group):
        return CALL_SIZE
    is_copied = isinstance(statement, For) and statement.lanes > 1 and statement.peeled
    return 10 + inside * (1 + is_copied)


def _pack(body: Sequence[Statement], sizes: Sequence[int]) -> tuple[list[Statement], int]:
    packed: list[Statement] = []
    total, room = 0, 0
    for statement, size in zip(body, sizes, strict=True):
        if not _can_move(statement):
            packed.append(statement)
            total, room = total + size, 0
        elif size <= room:
            packed[-1].bodies[0].append(statement)
            room -= size
        else:
            packed.append(Piece([statement]))
            total, room = total + CALL_SIZE, LARGEST_PIECE - size
    return packed, total


def split(body: list[Statement]) -> int:
    """Change a body and those within it, and return the size of what is left in its function."""
    sizes = list(map(_size, body))
    if sum(sizes) <= LARGEST_BODY or len(body) == 1:
        return sum(sizes)
    body[:], total = _pack(body, sizes)
    return min(total, LARGEST_BODY // 2)
