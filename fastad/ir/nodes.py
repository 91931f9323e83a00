"""Values, operations, blocks, and the record that declares a primitive."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastad.errors import Location
from fastad.ir.types import ArrayType, BufferType, Shape, Type, is_inexact


@dataclass(eq=False, repr=False)
class Primitive:
    """Everything that is known about one kind of operation.

    Each rule takes the operation's parameters as keywords, after:

    - `infer(*operands)`: gives the result's type, or a list of types; rejects ill-typed operands.
    - `evaluate(*arrays)`: computes with NumPy. Regions arrive as functions.
    - `jvp(primals, tangents, out)`: gives the result's tangent. A zero tangent is `None`.
    - `transpose(cotangent, *operands)`: adds into the operands that are `Accumulator`s.
    - `batch(size, *operands)`: computes on `Batched` operands, with the batch axis first.

    An operation with an `effect` keeps its order among the others and is never dropped.
    """

    name: str
    infer: Callable[..., Any]
    evaluate: Callable[..., Any]
    jvp: Callable[..., Any] | None = None
    transpose: Callable[..., None] | None = None
    batch: Callable[..., Any] | None = None
    effect: bool = False

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> Any:
        # Primitives are compared by identity, so one is pickled as the name that it has here.
        for home, module in list(sys.modules.items()):
            for name, value in vars(module).items() if home.startswith("fastad.") else ():
                if value is self:
                    return pkgutil.resolve_name, (f"{home}:{name}",)
        raise TypeError(f"cannot pickle a program that uses {self.name}")


class Value:
    """The result of an operation, or an input of a block, which has no `op`."""

    __slots__ = ("dtype", "op", "shape", "type")

    def __init__(self, type: Type, op: Op | None = None) -> None:
        self.type, self.op = type, op
        self.dtype: np.dtype = type.dtype
        self.shape: Shape = type.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_buffer(self) -> bool:
        return isinstance(self.type, BufferType)

    @property
    def is_float(self) -> bool:
        """Whether it can have a derivative, as real and complex floats can."""
        return is_inexact(self.dtype)

    def __repr__(self) -> str:
        return f"<{self.op.primitive if self.op else 'input'}: {self.dtype}{list(self.shape)}>"


@dataclass(eq=False, repr=False, slots=True)
class Op:
    """One application of a primitive.

    Parameters may hold values (run-time extents and indices), inside tuples, and blocks, which
    are the operation's regions. `uses` lists every outer value that any part of it reads.
    """

    primitive: Primitive
    operands: tuple[Value, ...]
    params: dict[str, Any]
    location: Location
    results: tuple[Value, ...] = ()
    regions: tuple[Block, ...] = field(init=False)
    uses: tuple[Value, ...] = field(init=False)
    has_effect: bool = field(init=False)

    def __post_init__(self) -> None:
        self.regions = tuple(p for p in self.params.values() if isinstance(p, Block))
        self.uses, self.has_effect = self.operands, self.primitive.effect
        if self.params:
            self.uses += tuple(values_in(tuple(self.params.values())))
        for region in self.regions:
            self.uses += tuple(free_values(region))
            self.has_effect |= any(op.has_effect for op in region.ops)

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def is_pure(self) -> bool:
        """Whether the results depend on the operands alone, and nothing else happens."""
        return not (self.has_effect or any(v.is_buffer for v in self.uses + self.results))

    @property
    def relies_on_checks(self) -> bool:
        """Whether an earlier check may be all that keeps it in bounds, or makes it end."""
        is_while = "condition" in self.params
        return (
            is_while
            or any(values_in(self.params.get("access")))
            or any(any(values_in(x.shape)) for x in self.uses + self.results)
            or any(op.relies_on_checks for region in self.regions for op in region.ops)
        )

    def __repr__(self) -> str:
        return f"<op {self.primitive}>"


@dataclass(eq=False, repr=False)
class Block:
    """A program, or a region of an operation. A region may read the values around it."""

    inputs: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)


def values_in(param: Any) -> Iterator[Value]:
    if isinstance(param, Value):
        yield param
    elif isinstance(param, tuple):
        for item in param:
            if not isinstance(item, int):
                yield from values_in(item)


def map_values(function: Callable[[Value], Any], param: Any) -> Any:
    """Rebuild a parameter with each value in it replaced."""
    if isinstance(param, Value):
        return function(param)
    if isinstance(param, tuple):
        items = [map_values(function, item) for item in param]
        return tuple(items) if type(param) is tuple else type(param)(*items)
    return param


def free_values(block: Block) -> list[Value]:
    """Return the values that a block reads from outside, extents included, in order of use."""
    seen: dict[Value, None] = {}
    defined = set(block.inputs)
    for value in block.inputs:
        seen.update(dict.fromkeys(values_in(value.shape)))
    for op in block.ops:
        seen.update(dict.fromkeys(op.uses))
        defined.update(op.results)
    seen.update(dict.fromkeys(block.outputs))
    free: dict[Value, None] = {}
    for value in seen:
        if value not in defined:
            free.update(dict.fromkeys((*values_in(value.shape), value)))
    return list(free)


def walk(block: Block) -> Iterator[Op]:
    """Yield every operation, those inside regions too."""
    for op in block.ops:
        yield op
        for region in op.regions:
            yield from walk(region)


CONSTANT = Primitive(
    "constant",
    infer=lambda value: ArrayType(value.dtype, value.shape),
    evaluate=lambda value: value,
)


def constant_of(value: Value) -> np.ndarray | None:
    if value.op is not None and value.op.primitive is CONSTANT:
        return value.op.params["value"]
    return None
