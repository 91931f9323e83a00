"""The kernel language's values: scalar expressions, and the arrays that they read.

Equal expressions are one object, so sharing and alignment are tests of identity.
"""

from __future__ import annotations

import functools
import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastad_kernels import arithmetic, locks

INDEX = np.dtype(np.int64)
BOOL = np.dtype(np.bool_)

# Extents up to this are written into the machine code. Longer ones are read at run time.
SHORT = 64
# What cost models take a run-time extent to be.
TYPICAL_EXTENT = 1000

_serials = itertools.count()
_interned: weakref.WeakValueDictionary[tuple, Any] = weakref.WeakValueDictionary()
_Node = TypeVar("_Node", bound="Expr")


class Expr:
    """A scalar. `variables` and `arrays` hold everything that it depends on, at any depth."""

    cost = 0

    def __init__(self, dtype: np.dtype, operands: Sequence[Expr] = ()) -> None:
        self.dtype, self.operands, self.serial = dtype, operands, next(_serials)
        self.variables: frozenset[Variable] = frozenset().union(*(x.variables for x in operands))
        self.arrays: frozenset[Array] = frozenset().union(*(x.arrays for x in operands))

    def rebuilt(self, operands: Sequence[Expr]) -> Expr:
        return self


def _intern(kind: type[_Node], *arguments: Any) -> _Node:
    key = (kind, *arguments)
    node = _interned.get(key)
    if node is None:
        with locks.TABLES:
            node = _interned.setdefault(key, kind(*arguments))
    return node


class Variable(Expr):
    """The index of a loop, which is below `extent`."""

    def __init__(self, extent: Affine) -> None:
        super().__init__(INDEX)
        self.extent, self.variables = extent, frozenset([self])


class Constant(Expr):
    def __init__(self, dtype: np.dtype, bits: bytes) -> None:
        super().__init__(dtype)
        self.value = np.frombuffer(bits, dtype)[0]


def constant(value: Any, dtype: np.dtype) -> Constant:
    return _intern(Constant, dtype, np.asarray(value, dtype).tobytes())


class Compute(Expr):
    """`function` of the operands, in the emitter's value type. `cost` counts instructions."""

    def __init__(
        self, function: Callable[..., Any], dtype: np.dtype, cost: int, *operands: Expr
    ) -> None:
        super().__init__(dtype, operands)
        self.function, self.cost = function, cost

    def rebuilt(self, operands: Sequence[Expr]) -> Expr:
        return compute(self.function, *operands, dtype=self.dtype, cost=self.cost)


def compute(
    function: Callable[..., Any], *operands: Expr, dtype: np.dtype | None = None, cost: int = 1
) -> Compute:
    """The dtype is the last operand's unless it is given."""
    dtype = operands[-1].dtype if dtype is None else dtype
    return _intern(Compute, function, dtype, cost, *operands)


@functools.cache
def _caster(dtype: np.dtype) -> Callable[[Any], Any]:
    def cast(x: Any) -> Any:
        return x.astype(dtype)

    return cast


def cast(x: Expr, dtype: np.dtype) -> Expr:
    return x if x.dtype == dtype else compute(_caster(dtype), x, dtype=dtype)


class Require(Expr):
    """`value`, provided that `condition` holds. If not, `fail(details)` raises in Python."""

    cost = 2

    def __init__(
        self, fail: Callable[..., Any], value: Expr, condition: Expr, *details: Expr
    ) -> None:
        super().__init__(value.dtype, (value, condition, *details))
        self.fail, self.value, self.condition, self.details = fail, value, condition, details

    def rebuilt(self, operands: Sequence[Expr]) -> Expr:
        return require(self.fail, *operands)


def require(fail: Callable[..., Any], *operands: Expr) -> Require:
    return _intern(Require, fail, *operands)


class Affine(Expr):
    """`offset` plus whole multiples of int64 terms. Every index and extent has this form."""

    def __init__(self, offset: int, terms: tuple[tuple[Expr, int], ...]) -> None:
        super().__init__(INDEX, [term for term, _ in terms])
        self.offset, self.terms = offset, dict(terms)

    @property
    def known(self) -> int | None:
        return None if self.terms else self.offset

    @property
    def estimate(self) -> int:
        return TYPICAL_EXTENT if self.terms else self.offset

    @property
    def is_short(self) -> bool:
        return not self.terms and self.offset <= SHORT

    def bounds(self) -> tuple[int, int] | None:
        """The least and greatest value, if only loops of constant extent move it."""
        low = high = self.offset
        for term, factor in self.terms.items():
            if not isinstance(term, Variable) or term.extent.known is None:
                return None
            reach = factor * max(term.extent.known - 1, 0)
            low, high = low + min(reach, 0), high + max(reach, 0)
        return low, high

    def __add__(self, other: Expr | int) -> Affine:
        other, terms = affine(other), dict(self.terms)
        for term, factor in other.terms.items():
            terms[term] = terms.get(term, 0) + factor
        return _affine(self.offset + other.offset, terms.items())

    def __sub__(self, other: Expr | int) -> Affine:
        return self + affine(other) * -1

    def __mul__(self, other: Expr | int) -> Affine:
        other = affine(other)
        if self.terms and other.terms:
            return affine(compute(arithmetic.multiply, self, other))
        scaled, by = (self, other.offset) if self.terms else (other, self.offset)
        return _affine(scaled.offset * by, [(x, k * by) for x, k in scaled.terms.items()])

    def rebuilt(self, operands: Sequence[Expr]) -> Expr:
        parts = (affine(x) * k for x, k in zip(operands, self.terms.values(), strict=True))
        return sum(parts, affine(self.offset))


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _affine(offset: int, terms: Iterable[tuple[Expr, int]]) -> Affine:
    kept = [(term, _wrapped(factor)) for term, factor in terms if _wrapped(factor)]
    return _intern(Affine, _wrapped(offset), tuple(sorted(kept, key=lambda pair: pair[0].serial)))


def affine(x: Expr | int) -> Affine:
    if isinstance(x, Affine):
        return x
    if isinstance(x, Expr) and not isinstance(x, Constant):
        return _intern(Affine, 0, ((x, 1),))
    return _intern(Affine, int(x.value if isinstance(x, Constant) else x), ())


Indices = tuple[Affine, ...]


class Axis(NamedTuple):
    """One axis in memory. It follows the array's axis numbered `source`, or a fixed index."""

    source: int | Affine
    extent: Affine


@dataclass(eq=False, repr=False)
class Array:
    """Memory that statements read and write. Distinct arrays never overlap.

    `axes` is what is stored, in C order. It starts as the whole shape, and stays so if the array
    is `pinned`; an axis along which one element is live at a time is dropped. With `lanes`, each
    element is a vector. Memory for a `growable` array is reserved by the program itself,
    and an `exchanged` one trades its memory with others.
    """

    dtype: np.dtype
    shape: Indices = ()
    origin: Any = None
    pinned: bool = False
    growable: bool = False
    exchanged: bool = False
    lanes: int = 1
    axes: list[Axis] = field(init=False)
    extent_arrays: frozenset[Array] = field(init=False)

    def __post_init__(self) -> None:
        self.axes = [Axis(k, extent) for k, extent in enumerate(self.shape) if extent.known != 1]
        self.extent_arrays = frozenset().union(*(extent.arrays for extent in self.shape))

    def __getitem__(self, indices: Indices) -> Load:
        return _intern(Load, self, *indices)

    def offset(self, indices: Indices) -> Affine:
        """The element's place in memory. A pinned array of any rank takes one flat index."""
        if len(indices) != len(self.shape):
            assert self.pinned and len(indices) == 1
            return indices[0]
        offset = affine(0)
        for source, extent in self.axes:
            offset = offset * extent + (indices[source] if isinstance(source, int) else source)
        return offset

    @property
    def is_static(self) -> bool:
        return all(axis.extent.known is not None for axis in self.axes)

    @property
    def is_fixed(self) -> bool:
        """Whether its layout is the same for every length of data."""
        return all(extent.is_short or not isinstance(source, int) for source, extent in self.axes)

    @property
    def bytes(self) -> int:
        """The size in memory, which is an estimate if an extent is found at run time."""
        return self.dtype.itemsize * self.lanes * estimate(axis.extent for axis in self.axes)


class Load(Expr):
    cost = 1

    def __init__(self, array: Array, *indices: Affine) -> None:
        super().__init__(array.dtype, indices)
        self.array, self.indices = array, indices
        self.arrays |= {array, *array.extent_arrays}

    def rebuilt(self, operands: Sequence[Expr]) -> Expr:
        return self.array[tuple(map(affine, operands))]


def estimate(extents: Iterable[Affine]) -> int:
    return math.prod(extent.estimate for extent in extents)


def nodes(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Yield each distinct subexpression once."""
    pending, seen = list(roots), set()
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            pending += node.operands
            yield node


class Substitution:
    """Rebuilds expressions with some of their subexpressions replaced."""

    def __init__(self, replacements: dict[Any, Expr]) -> None:
        self.done: dict[Expr, Expr] = dict(replacements)

    def __call__(self, x: Expr) -> Expr:
        if x not in self.done:
            operands = [self(operand) for operand in x.operands]
            same = all(new is old for new, old in zip(operands, x.operands, strict=True))
            self.done[x] = x if same else x.rebuilt(operands)
        return self.done[x]

    def indices(self, indices: Indices) -> Indices:
        return tuple(affine(self(index)) for index in indices)
