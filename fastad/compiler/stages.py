"""Stages: the steps of a block before fusion. Most are one store in a nest of parallel loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from fastad.compiler.tensors import Tensor, domain, stored
from fastad.errors import NOWHERE, Location
from fastad_kernels.expressions import Array, Expr, Indices, Require, Variable, constant, nodes
from fastad_kernels.language import (
    READ,
    WRITE,
    Declare,
    Evaluate,
    Statement,
    Store,
    Use,
    identity,
    own_uses,
    uses,
    walk,
)

# The mode of stores that fill separate parts of one array, and so may run in any order.
PART = "part"


@dataclass(eq=False)
class Stage:
    """`body` runs once for each value of the variables, which may nest in any order.

    It must follow the stages in `after`, as well as those whose arrays it shares.
    """

    variables: tuple[Variable, ...]
    body: list[Statement]
    uses: list[Use]
    after: list[Stage] = field(default_factory=list)
    is_opaque: bool = False
    _modes: dict[Array, str] | None = field(default=None, init=False, repr=False)

    # In Python 3.11 a `cached_property` holds a lock, which a forked child could inherit.
    @property
    def modes(self) -> dict[Array, str]:
        if self._modes is None:
            self._modes = {}
            for array, _, mode in self.uses:
                self._modes[array] = mode if self._modes.get(array, mode) == mode else WRITE
        return self._modes


class Stages:
    """Collects the stages of one block, and keeps what can fail in order with its guards."""

    def __init__(self) -> None:
        self.all: list[Stage] = []
        self.location: Location = NOWHERE
        self._last_effect: list[Stage] = []
        self._index_checks: list[Stage] = []

    def temporary(self, like: Tensor) -> Array:
        return Array(like.dtype, like.shape, self.location)

    def nest(
        self,
        variables: Sequence[Variable],
        statement: Statement,
        *sources: Tensor,
        part: bool = False,
    ) -> Stage | None:
        extents = [variable.extent for variable in variables]
        if any(extent.known == 0 for extent in extents):
            return None
        for each in walk([statement]):
            each.lines = frozenset([self.location]).union(*(x.lines for x in sources))
        touched = [*uses([statement])] + [use for x in extents for use in own_uses(Evaluate(x))]
        if part:
            touched = [use if use.mode == READ else use._replace(mode=PART) for use in touched]
        stage = Stage(tuple(variables), [statement], touched)
        # A check guards run-time extents and indices. Other work is safe to do before it.
        indices = [index for use in touched for index in use.indices or ()]
        is_plain = all(term in variables for x in extents + indices for term in x.terms)
        is_plain &= all(use.array.is_static for use in touched)
        if not is_plain or any(isinstance(x, Require) for x in nodes(statement.expressions)):
            stage.after = self._last_effect
        self.all.append(stage)
        return stage

    def opaque(self, body: list[Statement], has_effect: bool = False) -> None:
        """Add statements that fuse with nothing."""
        for statement in body:
            statement.lines = statement.lines or frozenset([self.location])
        stage = Stage((), body, list(uses(body)), self._last_effect, is_opaque=True)
        if has_effect:
            stage.after = stage.after + self._index_checks
            self._last_effect, self._index_checks = [stage], []
        self.all.append(stage)

    def check(self, requirement: Expr) -> None:
        """Add a scalar check. It need not wait for checks of indices, which would split loops."""
        pending, self._index_checks = self._index_checks, []
        self.opaque([Evaluate(requirement)], has_effect=True)
        self._index_checks = pending

    def check_indices(self, indices: Tensor) -> None:
        variables, where = domain(indices.shape)
        value = indices.element(where)
        if isinstance(value, Require) and (stage := self.nest(variables, Evaluate(value), indices)):
            self._index_checks.append(stage)

    def copy(self, target: Array, source: Tensor) -> Array:
        variables, where = domain(source.shape)
        self.nest(variables, Store(target, where, source.element(where)), source)
        return target

    def snapshot(self, x: Tensor) -> Tensor:
        return stored(self.copy(self.temporary(x), x))

    def in_memory(self, x: Tensor) -> Array:
        """A pinned array of this shape that holds `x`."""
        array = x.array if x.is_whole_array else self.snapshot(x).array
        assert array is not None
        array.pinned = True
        return array

    def declare(self, array: Array) -> Array:
        """Begin an array's life here, although its first store may be inside a later loop."""
        self.all.append(Stage((), [Declare(array)], own_uses(Declare(array))))
        return array

    def reset(self, target: Array, combine: str = "add") -> Array:
        start = constant(identity(combine, target.dtype), target.dtype)
        return self.copy(target, Tensor(target.dtype, target.shape, lambda indices: start))

    def reduction(self, x: Tensor, axes: Sequence[int], combine: str) -> Tensor:
        def kept(indices: Indices) -> Indices:
            return tuple(index for axis, index in enumerate(indices) if axis not in axes)

        total = self.reset(Array(x.dtype, kept(x.shape), self.location), combine)
        variables, where = domain(x.shape)
        self.nest(variables, Store(total, kept(where), x.element(where), combine), x)
        return stored(total)
