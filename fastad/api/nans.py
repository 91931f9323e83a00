"""`debug_nans`: interprets a program with each NaN labelled by where it arose.

The label is the NaN's payload, so it follows elements through views, sums and tapes. That is how a
NaN in the untaken branch of a `where` is told from one that reaches a result.
"""

from __future__ import annotations

import contextvars
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastad.capture.devices import download
from fastad.errors import NOWHERE, InDerivative, Location, PathChanged
from fastad.ir import Block, Op, Value, walk
from fastad.ir.interpreter import Interpreter, interpreting
from fastad.ir.nodes import CONSTANT
from fastad.ir.types import is_half
from fastad.primitives import control
from fastad.primitives.effects import WATCHED
from fastad.primitives.elementwise import scale, where
from fastad.primitives.pointwise import Elementwise
from fastad.primitives.shape import BROADCAST
from fastad_kernels.cuda.foreign import Foreign

is_debugging = contextvars.ContextVar("is_debugging", default=False)

# The labels fill the bits of a payload that float32 and float64 have in common.
_NO_LABEL = (1 << 22) - 1
_GIVEN, _COMPUTED, _HIDDEN = range(3)


def _bits(x: np.ndarray) -> tuple[np.ndarray, int]:
    """A view of a real array as integers, and the position of a label in them."""
    return x.view(f"u{x.itemsize}"), np.finfo(x.dtype).nmant - 23


def _labels(x: np.ndarray) -> np.ndarray:
    """Each element's label, which is zero for a NaN that has none yet."""
    if x.dtype.kind == "c":
        return np.minimum(_labels(x.real), _labels(x.imag))
    if is_half(x.dtype):
        # It has no room for one, so it is put down to the first NaN of all.
        return np.where(np.isnan(x), 1, _NO_LABEL)
    bits, shift = _bits(x)
    return np.where(np.isnan(x), (bits >> shift).astype(np.int64) & _NO_LABEL, _NO_LABEL)


def _labelled(x: np.ndarray, chosen: np.ndarray, labels: Any) -> np.ndarray:
    x = np.array(x)
    if is_half(x.dtype):
        return np.where(chosen, x.dtype.type(np.nan), x)
    for part in (x.real, x.imag) if x.dtype.kind == "c" else (x,):
        bits, shift = _bits(part)
        plain, _ = _bits(np.array(np.nan, part.dtype))
        np.copyto(bits, plain | np.asarray(labels, bits.dtype) << shift, where=chosen)
    return x


class _Watcher(Interpreter):
    def __init__(self, program: Block) -> None:
        super().__init__()
        # In order of time. A label is a position in this, counted from one.
        self.origins: dict[tuple[Op | None, int], int] = {}
        self.found: list[int] = []
        self.readers = {x: op for op in reversed(list(walk(program))) for x in op.uses}
        self.loops = {op.params["body"] for op in walk(program) if op.primitive is control.WHILE}
        # In a function such as xlogy, a zero wins by definition.
        products = (op for op in walk(program) if op.primitive is scale)
        self.strong = {x for op in products if type(op.location) is Location for x in op.operands}
        for op in walk(program):
            if op.primitive is BROADCAST and op.operands[0] in self.strong:
                self.strong.add(op.result)

    def label(self, op: Op | None, kind: int) -> int:
        return self.origins.setdefault((op, kind), len(self.origins) + 1)

    def origin(self, label: int) -> tuple[Op | None, int]:
        return list(self.origins)[min(max(label, 1), len(self.origins)) - 1]

    def first_in(self, values: Sequence[Value]) -> int:
        arrays = (self.values.get(x) for x in values if x.is_float and not x.is_buffer)
        found = (_labels(x).min() for x in arrays if x is not None and np.isnan(x).any())
        return int(min(found, default=_NO_LABEL))

    def given(self, value: Value, x: Any) -> np.ndarray:
        x = np.asarray(x, value.dtype)
        if not value.is_float or not np.isnan(x).any():
            return x
        return _labelled(x, np.isnan(x), self.label(self.readers.get(value), _GIVEN))

    def run(self, block: Block, *arguments: Any) -> list[Any]:
        results = super().run(block, *arguments)
        label = self.first_in(block.outputs) if block in self.loops else _NO_LABEL
        if label != _NO_LABEL and self.origin(label)[1] == _COMPUTED:
            # A loop that waits for a NaN to converge would never end.
            self.report(label)
        return results

    def execute(self, op: Op) -> None:
        try:
            super().execute(op)
        except (FloatingPointError, PathChanged):
            raise
        except Exception as error:
            if not op.regions and self.origins:
                error.add_note(f"Before this, {self.describe(1)}")
            raise
        if op.primitive is WATCHED:
            self.found.append(self.first_in(op.operands))
        for y in op.results if not op.regions else ():
            if y.is_float and not y.is_buffer:
                self.values[y] = self.blamed(op, self[y])

    def blamed(self, op: Op, result: np.ndarray) -> np.ndarray:
        if op.primitive is CONSTANT and np.isnan(result).any():
            return _labelled(result, np.isnan(result), self.label(op, _GIVEN))
        if op.primitive is scale and op.operands[1] not in self.strong:
            result = self.with_hidden_nans(op, result)
        if not np.isnan(result).any():
            return result
        if isinstance(op.primitive, Elementwise) and op.primitive is not where:
            labels = np.min([_labels(self[x]) for x in op.operands], axis=0)
        else:
            labels = np.asarray(self.first_in(op.operands))
        is_bare = np.isnan(result) if is_half(result.dtype) else _labels(result) == 0
        if (is_new := is_bare & (labels == _NO_LABEL)).any():
            labels = np.where(is_new, self.label(op, _COMPUTED), labels)
        return _labelled(result, is_bare, labels)

    def with_hidden_nans(self, op: Op, result: np.ndarray) -> np.ndarray:
        """Put back the NaN of zero times infinity, unless the zero is only an absent tangent.

        A zero that a partial derivative made goes on as the smallest number there is.
        """
        tangent, partial = (self[x] for x in op.operands)
        if is_half(result.dtype):
            return result
        least = np.finfo(result.dtype).smallest_subnormal
        is_faint = [(x != 0) & (np.abs(x) <= 1024 * least) for x in (tangent, partial)]
        is_zero = (is_faint[0] & (partial != 0)) | (((partial == 0) | is_faint[1]) & (tangent != 0))
        hides = is_zero & (np.isinf(tangent) | np.isinf(partial))
        result = np.where(is_zero, least, result)
        return _labelled(result, hides, self.label(op, _HIDDEN)) if hides.any() else result

    def describe(self, label: int) -> str:
        op, kind = self.origin(label)
        location = op.location if op else NOWHERE
        if op is None or kind == _GIVEN:
            return f"a NaN was in the arguments or data, and entered the value here:\n{location}"
        if kind == _HIDDEN:
            return (
                "zero times infinity arose in a derivative. Outside debug_nans it counts as zero, "
                f"not NaN, which may not be the true slope:\n{location}"
            )
        part = "a derivative" if isinstance(location, InDerivative) else "the value"
        return f"a NaN arose in {part}, from {op.primitive.name}:\n{location}"

    def report(self, label: int) -> None:
        if label != _NO_LABEL:
            raise FloatingPointError(self.describe(label))


def raise_for_nans(program: Block, arguments: Sequence[Any]) -> None:
    watcher = _Watcher(program)
    arguments = [download(x) if type(x) is Foreign else x for x in arguments]
    with np.errstate(all="ignore"):
        watcher.run(program, *map(watcher.given, program.inputs, arguments))
        watcher.report(min([watcher.first_in(program.outputs), *watcher.found]))


@contextmanager
def debug_nans() -> Iterator[None]:
    """Within a `with`, raise `FloatingPointError` for the first NaN that reaches a result.

    It names the line, and whether the NaN arose in the value or in a derivative. It also reports
    zero times infinity in a derivative. Programs run in the interpreter, so they are slow.
    """
    tokens = is_debugging.set(True), interpreting.set(True)
    try:
        yield
    finally:
        for token in tokens:
            token.var.reset(token)
