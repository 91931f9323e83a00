"""The values that are the same for every point at which a derivative may be taken.

They come from constants and from the data. A pattern that was worked out from some of the data
holds only while that stays the same, so each use of it is recorded.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Iterable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from fastad.ir import BOOL, Block, Extent, Op, Shape, Value, free_values, walk
from fastad.ir.nodes import map_values
from fastad.primitives import memory
from fastad.primitives.effects import CALLBACK, WRAP_INDEX
from fastad.primitives.elementwise import CAST
from fastad.primitives.indexing import POSITIONS, TAKE
from fastad.primitives.pointwise import Elementwise
from fastad.primitives.shape import BROADCAST


class Source(NamedTuple):
    """The data that a value follows from.

    Whole numbers and masks are `steady`: they describe a problem's structure. Floats and flags
    are expected to change from call to call, so a choice that they make is taken both ways.
    """

    roots: frozenset[Value] = frozenset()
    is_steady: bool = True


def _combined(sources: Iterable[Source]) -> Source:
    roots, is_steady = frozenset[Value](), True
    for source in sources:
        roots, is_steady = roots | source.roots, is_steady and source.is_steady
    return Source(roots, is_steady)


class Known(NamedTuple):
    value: Any
    source: Source


class Axis(Enum):
    """How an axis is represented."""

    EXACT = "element by element"
    # Selecting and putting back by one mask then keeps the elements apart.
    MASKED = "as if the mask that it was selected by were all true"
    SUMMARY = "by one element that stands for all"


class _Table:
    """A buffer whose contents are known. `written` is kept for one that starts blank."""

    def __init__(self, contents: Any, written: Any, depth: int) -> None:
        self.contents, self.written, self.depth = contents, written, depth


class Knowledge:
    """`example` gives what the block reads from outside, and any of `traced` that follows from it.

    `relied_on` gathers the data that must stay the same, and `zeros` what must keep its zeros.
    """

    def __init__(
        self,
        block: Block,
        traced: Container[Value],
        example: Callable[[Value], Any],
        is_constant: Callable[[Value], bool],
    ) -> None:
        self._example, self._known = example, dict[Value, Known | None]()
        self.relied_on: dict[Value, np.ndarray] = {}
        self.zeros: dict[Value, np.ndarray] = {}
        # How many branches and loops are open that may not run as they are being followed.
        self.doubts = 0
        self.given = {x: Source() if is_constant(x) else _root(x) for x in free_values(block)}
        for op in block.ops:
            if all(y in traced for y in op.results):
                self._add_given(op)
        self._masks: dict[Extent, set[Value]] = {}
        for op in (op for op in walk(block) if op.primitive is POSITIONS):
            self._masks.setdefault(op.params["count"], set()).add(op.operands[0])

    def _add_given(self, op: Op) -> None:
        if any(x.is_buffer for x in op.uses + op.results) or not self.given.keys() >= set(op.uses):
            return
        source = _combined(self.given[x] for x in op.uses)
        is_opaque = any(each.primitive is CALLBACK for each in walk(Block(ops=[op])))
        is_rounded = any(x.is_float for x in op.uses)
        for y in op.results:
            # A root is as late as it can be without being larger than what it is made from.
            is_root = source.roots and (not y.shape or (is_rounded and not y.is_float))
            is_steady = source.is_steady and not is_opaque and _root(y).is_steady
            self.given[y] = Source(frozenset([y]), is_steady) if is_root or is_opaque else source

    def get(self, value: Value) -> Known | None:
        if value in self.given and value not in self._known:
            self._known[value] = Known(self._example(value), self.given[value])
        return self._known.get(value)

    def set(self, value: Value, known: Known | None) -> None:
        self._known[value] = known

    def use(self, value: Extent) -> Any:
        """Return an index or a count, if it is known."""
        if isinstance(value, int):
            return value
        if (known := self.get(value)) is None:
            return None
        for root in known.source.roots.difference(self.relied_on):
            self.relied_on[root] = self._example(root)
        return known.value

    def use_if_steady(self, value: Value) -> Any:
        source = self.given.get(value) or getattr(self.get(value), "source", None)
        is_fixed = source and (source.is_steady or source.roots <= self.relied_on.keys())
        return self.use(value) if is_fixed else None

    def nonzero(self, factor: Value, is_matrix: bool = False) -> Any:
        """Return where a factor can be other than zero, or None for everywhere."""
        source = self.given.get(factor) or getattr(self.get(factor), "source", None)
        is_data_matrix = is_matrix and factor in self.given
        if not source or not (source.is_steady or is_data_matrix):
            return None
        known = self.get(factor)
        assert known is not None
        marks = known.value != 0
        if source.is_steady:
            return None if marks.all() else self.use(factor) != 0
        if marks.size < 2 * np.count_nonzero(marks):
            return None
        self.zeros[factor] = ~marks
        return marks

    # Shapes

    def axis(self, extent: Extent) -> tuple[int, Axis]:
        if (length := self.use(extent)) is not None:
            return max(int(length), 0), Axis.EXACT
        if len(masks := self._masks.get(extent, ())) == 1:
            length, kind = self.axis(next(iter(masks)).shape[0])
            if kind is Axis.EXACT:
                return length, Axis.MASKED
        return 1, Axis.SUMMARY

    def shape(self, shape: Shape) -> tuple[int, ...]:
        return tuple(n if isinstance(n, int) else self.axis(n)[0] for n in shape)

    def is_exact(self, shape: Shape) -> bool:
        return all(isinstance(n, int) or self.axis(n)[1] is Axis.EXACT for n in shape)

    # Operations

    def execute(self, op: Op) -> None:
        """Work out the results of an operation without regions, as far as they are known."""
        if op.primitive is memory.WRITE:
            return self._write(op)
        result = None
        # On a path that this call does not take, an operation may have no result.
        with contextlib.suppress(ArithmeticError, LookupError, ValueError):
            result = self._evaluate(op) if op.primitive is not CALLBACK else None
        for y in op.results:
            self.set(y, result)

    def _evaluate(self, op: Op) -> Known | None:
        primitive, y = op.primitive, op.result
        if primitive is POSITIONS and self.axis(y.shape[0])[1] is Axis.MASKED:
            return Known(np.arange(self.axis(y.shape[0])[0]), Source())
        needed = op.operands if primitive is BROADCAST else op.uses
        found = {x: known for x in needed if (known := self.get(x)) is not None}
        if any(x not in found for x in needed) or not self._keeps_masked_axes(op):
            return None
        source, shape = _combined(x.source for x in found.values()), self.shape(y.shape)
        operands = [found[x].value for x in op.operands]
        params: dict[str, Any]
        params = op.params | {"shape": shape} if primitive is BROADCAST else _parameters(op, found)
        if primitive is memory.ALLOCATE:
            written = primitive.evaluate(**params | {"dtype": BOOL}) if params["blank"] else None
            return Known(_Table(primitive.evaluate(**params), written, self.doubts), source)
        if primitive in (memory.READ, memory.CAPACITY):
            operands[0] = operands[0].contents
        if primitive is WRAP_INDEX:
            # An index that is out of range raises, so it does not matter where it is taken to be.
            index, extent = operands[0], params["extent"]
            value = np.clip(np.where(index < 0, index + extent, index), 0, extent - 1)
        else:
            value = primitive.evaluate(*operands, **params)
        value = np.asarray(value, y.dtype)
        return Known(value, source) if value.shape == shape else None

    def _keeps_masked_axes(self, op: Op) -> bool:
        if all(self.is_exact(x.shape) for x in op.operands + op.results):
            return True
        if any(self.axis(n)[1] is Axis.SUMMARY for n in op.result.shape):
            return False
        if op.primitive is TAKE:
            return self.is_exact(op.operands[0].shape)
        return isinstance(op.primitive, Elementwise) or op.primitive in (
            BROADCAST,
            CAST,
            WRAP_INDEX,
        )

    def _write(self, op: Op) -> None:
        buffer, found = op.operands[0], {x: k for x in op.uses if (k := self.get(x)) is not None}
        self.set(buffer, None)
        if any(x not in found for x in op.uses) or not self.is_exact(op.operands[1].shape):
            return
        table, new = (found[x].value for x in op.operands)
        params = _parameters(op, found)
        with contextlib.suppress(LookupError, ValueError):
            # A write that may not happen leaves the contents known only if it fills a blank.
            is_doubtful, access = table.depth < self.doubts, params["access"]
            if is_doubtful and (
                not table.written or memory.READ.evaluate(table.written, access).any()
            ):
                return
            memory.WRITE.evaluate(table.contents, new, **params)
            if table.written:
                memory.WRITE.evaluate(table.written, True, access, None)
            self.set(buffer, Known(table, _combined(x.source for x in found.values())))


def _root(value: Value) -> Source:
    is_flag = value.dtype == BOOL and not value.shape
    return Source(frozenset([value]), not value.is_float and not is_flag)


def _parameters(op: Op, found: dict[Value, Known]) -> dict[str, Any]:
    def value_of(x: Value) -> Any:
        return found[x].value if x.shape else int(found[x].value)

    return {name: map_values(value_of, param) for name, param in op.params.items()}
