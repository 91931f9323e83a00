"""The kernel language's statements. Nothing in it is specific to LLVM or to a device.

parallel i < n                  total = sum(exp(x) * x)
  e[i] = exp(x[i])
  total[] add= e[i] * x[i]
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastad_kernels.expressions import (
    Affine,
    Array,
    Expr,
    Indices,
    Load,
    Substitution,
    Variable,
    affine,
    nodes,
)

READ, WRITE = "read", "write"


def identity(combine: str, dtype: np.dtype) -> Any:
    """The value that "add", "multiply", "maximum" or "minimum" starts from."""
    if combine in ("add", "multiply"):
        return dtype.type(combine == "multiply")
    if dtype.kind == "b":
        return np.bool_(combine == "minimum")
    if dtype.kind == "f":
        return dtype.type(np.inf if combine == "minimum" else -np.inf)
    return dtype.type(np.iinfo(dtype).max if combine == "minimum" else np.iinfo(dtype).min)


class Use(NamedTuple):
    """A touch of an array: a read, a write, or a combine. Without indices it may be anywhere."""

    array: Array
    indices: Indices | None
    mode: str


@dataclass(eq=False)
class Statement:
    """`lines` says where it came from, for reports."""

    lines: frozenset[Any] = field(default=frozenset(), kw_only=True)

    @property
    def expressions(self) -> Sequence[Expr]:
        return ()

    @property
    def bodies(self) -> Sequence[list[Statement]]:
        return ()

    @property
    def touches(self) -> Sequence[Use]:
        """What it touches other than through its expressions and bodies."""
        return ()

    def substituted(self, substitute: Substitution) -> Statement:
        return self


@dataclass(eq=False)
class Store(Statement):
    """Set an element, or combine a value into it. Combines of one kind may be reordered."""

    array: Array
    indices: Indices
    value: Expr
    combine: str | None = None

    @property
    def expressions(self) -> Sequence[Expr]:
        return (self.value, *self.indices)

    @property
    def touches(self) -> Sequence[Use]:
        return [Use(self.array, self.indices, self.combine or WRITE)]

    def substituted(self, substitute: Substitution) -> Statement:
        return replace(self, indices=substitute.indices(self.indices), value=substitute(self.value))


@dataclass(eq=False)
class Evaluate(Statement):
    """Compute a value for the sake of the requirements in it."""

    value: Expr

    @property
    def expressions(self) -> Sequence[Expr]:
        return [self.value]

    def substituted(self, substitute: Substitution) -> Statement:
        return replace(self, value=substitute(self.value))


@dataclass(eq=False)
class For(Statement):
    """A counted loop. The iterations of a `parallel` one meet only in combines and scatters.

    Its `privates` carry nothing from one iteration to the next. With `lanes`, that many
    iterations run at once as vectors; `peeled` gives the last, partial vector its own code.
    One that `is_product` holds one more loop and one store, and is a matrix product's share of
    the loop around it.
    """

    variable: Variable
    body: list[Statement]
    start: Affine
    stop: Affine
    step: int = 1
    parallel: bool = False
    reverse: bool = False
    lanes: int = 1
    peeled: bool = True
    is_product: bool = False
    privates: list[Array] = field(default_factory=list)

    @property
    def expressions(self) -> Sequence[Expr]:
        return self.start, self.stop

    @property
    def bodies(self) -> Sequence[list[Statement]]:
        return [self.body]


def loop(variable: Variable, body: list[Statement], **options: Any) -> For:
    return For(variable, body, affine(0), variable.extent, **options)


def nest(variables: Sequence[Variable], body: list[Statement], **options: Any) -> list[Statement]:
    for variable in reversed(variables):
        body = [loop(variable, body, **options)]
    return body


@dataclass(eq=False)
class While(Statement):
    """Run `test`, and then `body` if `condition` holds, until it does not."""

    test: list[Statement]
    condition: Expr
    body: list[Statement]

    @property
    def expressions(self) -> Sequence[Expr]:
        return [self.condition]

    @property
    def bodies(self) -> Sequence[list[Statement]]:
        return self.test, self.body


@dataclass(eq=False)
class If(Statement):
    condition: Expr
    then: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)
    # Whether it is the compiler's own provision for an unusual case.
    rare: bool = False

    @property
    def expressions(self) -> Sequence[Expr]:
        return [self.condition]

    @property
    def bodies(self) -> Sequence[list[Statement]]:
        return self.then, self.otherwise


@dataclass(eq=False)
class Group(Statement):
    """Statements that a device's schedule runs in a way of its own, as one step.

    Nothing outside it touches its `privates`, once `find_privates` has listed them.
    """

    body: list[Statement]
    privates: set[Array] = field(default_factory=set, kw_only=True)

    @property
    def bodies(self) -> Sequence[list[Statement]]:
        return [self.body]


@dataclass(eq=False)
class Piece(Group):
    """Part of a long body, which is compiled as a function of its own."""


@dataclass(eq=False)
class Reserve(Statement):
    """Make room for an array whose size is found at run time, keeping what it holds."""

    array: Array

    @property
    def touches(self) -> Sequence[Use]:
        return [Use(self.array, None, WRITE)]


@dataclass(eq=False)
class Exchange(Statement):
    """Swap the contents of two arrays of one shape, by swapping their memory."""

    first: Array
    second: Array

    def __post_init__(self) -> None:
        self.first.exchanged = self.second.exchanged = True

    @property
    def touches(self) -> Sequence[Use]:
        return [Use(array, None, WRITE) for array in (self.first, self.second)]


@dataclass(eq=False)
class Declare(Statement):
    """Mark where an array begins to be needed. Its contents are undefined."""

    array: Array

    @property
    def touches(self) -> Sequence[Use]:
        return [Use(self.array, None, WRITE)]


@dataclass(eq=False)
class Call(Statement):
    """Run `function(inputs, outputs)` in Python, on views that last only for the call.

    On a GPU `on_device(device, inputs, outputs)` runs instead, with that device's arrays.
    """

    name: str
    function: Callable[[list[np.ndarray], list[np.ndarray]], None]
    inputs: list[Array]
    outputs: list[Array]
    on_device: Callable[[Any, list[Any], list[Any]], None] | None = None

    @property
    def touches(self) -> Sequence[Use]:
        reads = [Use(array, None, READ) for array in self.inputs]
        return reads + [Use(array, None, WRITE) for array in self.outputs]


class Matrix(NamedTuple):
    """Part of a pinned array, whose rows, or else columns, are contiguous and `pitch` apart."""

    array: Array
    offset: Affine
    pitch: Affine
    by_rows: bool = True


@dataclass(eq=False)
class MatrixProduct(Statement):
    """`out = left @ right` by a library, with `extents` as (rows, columns, inner)."""

    out: Matrix
    left: Matrix
    right: Matrix
    extents: Indices

    @property
    def expressions(self) -> Sequence[Expr]:
        matrices = (self.out, self.left, self.right)
        return [*self.extents, *(x for matrix in matrices for x in (matrix.offset, matrix.pitch))]

    @property
    def touches(self) -> Sequence[Use]:
        reads = [Use(matrix.array, None, READ) for matrix in (self.left, self.right)]
        return [*reads, Use(self.out.array, None, WRITE)]


class Pointer(NamedTuple):
    """The address of an element of a pinned array. `mode` is how a routine uses the array."""

    array: Array
    offset: Affine
    mode: str


@dataclass(eq=False)
class Routine(Statement):
    """A call to one of SciPy's BLAS or LAPACK subroutines, such as "dgetrf".

    Fortran takes everything by reference: a letter, a scalar (an int64 is passed as a C int), or
    a pointer into an array.
    """

    name: str
    arguments: list[str | Expr | Pointer]

    @property
    def expressions(self) -> Sequence[Expr]:
        scalars = (x.offset if isinstance(x, Pointer) else x for x in self.arguments)
        return [x for x in scalars if isinstance(x, Expr)]

    @property
    def touches(self) -> Sequence[Use]:
        return [Use(x.array, None, x.mode) for x in self.arguments if isinstance(x, Pointer)]


@dataclass(eq=False)
class Kernel:
    """A whole program. An output is laid out as its array is, but has the shape given here.

    An output with no shape has a run-time extent, and takes its array's.
    """

    inputs: list[Array]
    constants: dict[Array, np.ndarray]
    outputs: list[tuple[Array, tuple[int, ...] | None]]
    body: list[Statement]


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for inner in statement.bodies:
            yield from walk(inner)


def leaves(
    body: list[Statement], loops: tuple[For, ...] = ()
) -> Iterator[tuple[Statement, tuple[For, ...]]]:
    """Yield each simple statement of a nest, with the loops around it, outermost first."""
    for statement in body:
        if isinstance(statement, For):
            yield from leaves(statement.body, (*loops, statement))
        else:
            yield statement, loops


def substitute_in(body: list[Statement], substitute: Substitution) -> None:
    for position, statement in enumerate(body):
        body[position] = statement.substituted(substitute)
        for inner in statement.bodies:
            substitute_in(inner, substitute)


def own_uses(statement: Statement) -> list[Use]:
    """What a statement touches outside its bodies, the extents of those arrays included."""
    loads = (node for node in nodes(statement.expressions) if isinstance(node, Load))
    found = [*(Use(load.array, load.indices, READ) for load in loads), *statement.touches]
    extents = [extent for use in found if use.array.extent_arrays for extent in use.array.shape]
    return found + [Use(x.array, x.indices, READ) for x in nodes(extents) if isinstance(x, Load)]


def uses(body: Iterable[Statement]) -> Iterator[Use]:
    for statement in walk(body):
        yield from own_uses(statement)


def written(body: Iterable[Statement]) -> set[Array]:
    return {use.array for each in walk(body) for use in each.touches if use.mode != READ}


def needs_of(group: Group, own: Iterable[Variable] = ()) -> tuple[list[Array], list[Variable]]:
    """The arrays and the loops' variables that a group takes from around it."""
    statements = list(walk(group.body))
    arrays = list(dict.fromkeys(use.array for use in uses(group.body)))
    expressions = [x for each in statements for x in each.expressions]
    for array in arrays:
        expressions += [*array.shape, *(x for x, _ in array.axes if isinstance(x, Expr))]
    bound = {*own, *(each.variable for each in statements if isinstance(each, For))}
    variables = {variable for x in expressions for variable in x.variables} - bound
    shared = [array for array in arrays if array not in group.privates]
    return shared, sorted(variables, key=lambda variable: variable.serial)
