"""The functions that `vjp` and `linearize` return."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastad import autodiff
from fastad.api.arguments import as_tangent, tangents_for
from fastad.api.compiled import Compiled
from fastad.autodiff.closure import close_over
from fastad.capture import trees
from fastad.capture.guards import Path
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import INDEX, Block, Copier, Value, constant, walk
from fastad.ir.nodes import values_in
from fastad.primitives.shape import zeros_like

# A tree, and the tracers at its leaves.
Side = tuple[Any, list[Tracer]]


@dataclass(eq=False)
class _LinearMap:
    """A program whose inputs are residuals, then tangents. The trees give structure alone."""

    program: Block
    residuals: tuple[Any, ...]
    mode: str
    input_tree: Any
    input_kinds: tuple[Kind, ...]
    output_tree: Any
    output_kinds: tuple[Kind, ...]

    @property
    def _cache_key(self) -> Block:
        return self.program

    def _fastad_export(self) -> tuple:
        return _LinearMap, *vars(self).values()

    def _fastad_lift(self, read: Callable[[str], Any], path: Path) -> _LinearMap:
        lifted = _LinearMap(*map(read, vars(self)))
        # Outside its own trace every array has a fixed shape, so the extents are constants too.
        values = [*self.program.inputs, *(r for op in walk(self.program) for r in op.results)]
        extents = {extent for value in values for extent in values_in(value.shape)}
        lifted.residuals = tuple(
            Tracer(constant(int(x), INDEX)) if value in extents else x
            for value, x in zip(self.program.inputs, lifted.residuals, strict=False)
        )
        return lifted

    def _with_residuals(self) -> Block:
        inputs, count = self.program.inputs, len(self.residuals)
        copier = Copier({v: x.value for v, x in zip(inputs, self.residuals, strict=False)})
        return copier.region(Block(inputs[count:], self.program.ops, self.program.outputs))

    def __call__(self, *given: Any) -> Any:
        linear = self._with_residuals()
        if self.mode == "forward":
            tangents = tangents_for(self.input_tree, given, "the tangents")
            seeds = [_seed(t, x, "a tangent") for t, x in zip(tangents, linear.inputs, strict=True)]
            outputs = Copier().inline(linear, seeds)
            return trees.refill(self.output_tree, map(Tracer, outputs, self.output_kinds))
        if len(given) != 1:
            raise TypeError("a pullback takes one argument, with the structure of the result")
        cotangents = tangents_for(self.output_tree, given[0], "the cotangent")
        seeds = [
            _seed(c, y, "a cotangent") for c, y in zip(cotangents, linear.outputs, strict=True)
        ]
        pulled = autodiff.transpose(linear, seeds)
        return trees.refill(self.input_tree, map(Tracer, pulled, self.input_kinds))


def _seed(given: Any, like: Value, what: str) -> Value:
    return zeros_like(like) if given is None else as_tangent(given, like, what)


def linear_function(linear: Block, inputs: Side, outputs: Side, mode: str) -> Compiled:
    program, residuals = close_over(linear)
    current().extents.update(extent for x in residuals for extent in values_in(x.shape))
    sides: list[Any] = []
    for tree, leaves in (inputs, outputs):
        sides += [trees.refill(tree, [0] * len(leaves)), tuple(leaf.kind for leaf in leaves)]
    return Compiled(
        _LinearMap(program, tuple(Tracer(x, Kind.ARRAY) for x in residuals), mode, *sides)
    )
