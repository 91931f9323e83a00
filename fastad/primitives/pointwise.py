"""The record for an elementwise primitive, from which all of its rules follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastad.ir import BOOL, ArrayType, Extent, Primitive, Value, bind
from fastad.primitives.rules import Batched
from fastad.primitives.shape import full, with_batch_axis

# Every elementwise primitive by name, which is its ufunc's name where it has one.
TABLE: dict[str, Elementwise] = {}


class Elementwise(Primitive):
    """A function applied to each element of operands that have one shape and one dtype.

    `emit` writes its machine code. `partials(*inputs, out)` gives one derivative per input, as
    plain NumPy: a number, an array, a mask where it is 0 or 1, or `None` where it is zero. A dear
    one may be a function of no arguments, which is called only if its input has a tangent.
    Without `partials` every derivative is zero. Tests draw inputs from `domain`. `cost` is
    roughly its instruction count, by which the compiler decides to store or to recompute.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        emit: Callable[..., Any],
        partials: Callable[..., Sequence[Any]] | None = None,
        transpose: Callable[..., None] | None = None,
        domain: tuple[float, float] = (-3, 3),
        cost: int = 1,
        predicate: bool = False,
        table: dict[str, Any] = TABLE,
    ) -> None:
        name = function.__name__.lstrip("_")
        jvp = self._jvp if partials else None
        super().__init__(name, self._infer, function, jvp, transpose, self._batch)
        self.emit, self.partials, self.domain = emit, partials, domain
        self.cost, self.predicate = cost, predicate
        table[name] = self

    @overload
    def __call__(self, first: Term, /, *rest: Any) -> Term: ...
    @overload
    def __call__(self, *operands: Value | float) -> Value: ...
    def __call__(self, *operands: Any) -> Any:
        """Apply the primitive. Numbers take the type of the last array operand."""
        values = [x.value if isinstance(x, Term) else x for x in operands]
        like = next(x for x in reversed(values) if isinstance(x, Value))
        result = bind(
            self, *(x if isinstance(x, Value) else full(like.shape, x, like.dtype) for x in values)
        )
        return Term(result) if any(isinstance(x, Term) for x in operands) else result

    def _infer(self, *operands: Value) -> ArrayType:
        last = operands[-1]
        for position, x in enumerate(operands):
            dtype = BOOL if self.name == "where" and position == 0 else last.dtype
            assert (x.dtype, x.shape) == (dtype, last.shape), f"{self} of {operands}"
        return ArrayType(BOOL if self.predicate else last.dtype, last.shape)

    def _jvp(self, primals: list[Value], tangents: list[Value | None], out: Value) -> Value | None:
        assert self.partials is not None
        total = None
        partials = self.partials(*map(Term, primals), Term(out))
        for tangent, partial in zip(tangents, partials, strict=True):
            if tangent is not None and partial is not None:
                term = _times(tangent, partial() if callable(partial) else partial)
                total = term if total is None else TABLE["add"](total, term)
        return total

    def _batch(self, size: Extent, *operands: Value | Batched) -> Value:
        return bind(self, *(with_batch_axis(size, x) for x in operands))


def _times(tangent: Value, partial: Term | float) -> Value:
    if not isinstance(partial, Term):
        return tangent if partial == 1 else TABLE["scale"](tangent, partial)
    if partial.value.dtype == BOOL:
        return TABLE["where"](partial.value, tangent, 0)
    return TABLE["scale"](tangent, partial.value)


class Term(NDArrayOperatorsMixin):
    """A value that NumPy's operators and ufuncs work on, so that rules read as formulas."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Any:
        return TABLE[ufunc.__name__](*operands)
