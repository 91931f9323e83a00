"""What transposition and batching rules are handed in place of plain operands."""

from __future__ import annotations

from typing import NamedTuple, Protocol, runtime_checkable

from fastad.ir import Access, ArrayType, Value


@runtime_checkable
class Accumulator(Protocol):
    """Stands for an operand that is linear in the tangents, and collects its cotangent."""

    type: ArrayType

    def add(self, cotangent: Value, access: Access | None = None) -> None:
        """Add to the whole cotangent, or to the selected part of it."""


class Batched(NamedTuple):
    """An operand whose value has the batch as an extra first axis."""

    value: Value


class NotLinear(Exception):
    """A transposition rule met tangents where the operation is not linear."""


class NoBatchRule(Exception):
    """A batching rule cannot serve this case, so the batch must run as a loop."""
