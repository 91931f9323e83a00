"""The functions that `vjp` and `linearize` return."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fastad import autodiff
from fastad.api.arguments import as_tangent, tangents_for
from fastad.api.compiled import Compiled
from fastad.autodiff.closure import close_over
from fastad.capture import trees
from fastad.capture.devices import on_device
from fastad.capture.guards import Path
from fastad.capture.opaque import Opaque
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import INDEX, Block, Copier, Op, Value, constant, walk
from fastad.ir.nodes import values_in
from fastad.primitives.effects import CALLBACK
from fastad.primitives.shape import zeros_like

# A tree, and the kind of each of its leaves, or None for one that has no derivative.
Side = tuple[Any, Sequence[Kind | None]]


class _Mover(Copier):
    """Copies a program into the current trace, in which its callbacks have other slots."""

    def __init__(self, values: dict[Value, Value]) -> None:
        super().__init__(values)
        self.slots: defaultdict[int, int] = defaultdict(lambda: current().new_slot(None))

    def params(self, op: Op) -> dict[str, Any]:
        params = super().params(op)
        if op.primitive is CALLBACK:
            params["callback"] = params["callback"].moved(self.slots)
        return params


@dataclass(eq=False)
class _LinearMap:
    """A program whose inputs are residuals, then tangents. The trees give structure alone.

    `objects` are those that its callbacks use, by their slots in the trace that made it.
    """

    program: Block
    residuals: tuple[Any, ...]
    objects: dict[int, Any]
    mode: str
    input_tree: Any
    input_kinds: tuple[Kind | None, ...]
    output_tree: Any
    output_kinds: tuple[Kind | None, ...]

    @property
    def _cache_key(self) -> Block:
        return self.program

    def _fastad_export(self) -> tuple:
        return _LinearMap, *vars(self).values()

    def _fastad_lift(self, read: Callable[[str], Any], path: Path) -> _LinearMap:
        fields: dict[str, Any] = {name: read(name) for name in vars(self) if name != "objects"}
        trace, lifted = current(), _LinearMap(**fields, objects={})
        for slot, real in self.objects.items():
            at = trace.guards.item(trace.guards.attribute(path, "objects"), slot)
            lifted.objects[slot] = Opaque(trace.new_slot(real, at))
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
        copier = _Mover({v: x.value for v, x in zip(inputs, self.residuals, strict=False)})
        copier.slots.update({slot: x.fastad_slot()[0] for slot, x in self.objects.items()})
        return copier.region(Block(inputs[count:], self.program.ops, self.program.outputs))

    def __call__(self, *given: Any) -> Any:
        linear = self._with_residuals()
        if self.mode == "forward":
            tangents = tangents_for(self.input_tree, given, "the tangents")
            pairs = list(zip(tangents, self.input_kinds, strict=True))
            if any(kind is None and tangent is not None for tangent, kind in pairs):
                raise TypeError("an integer array has no derivative; give it the tangent None")
            active = zip((t for t, kind in pairs if kind), linear.inputs, strict=True)
            seeds = [_seed(t, x, "a tangent") for t, x in active]
            outputs = Copier().inline(linear, seeds)
            return trees.refill(self.output_tree, map(Tracer, outputs, self.output_kinds))
        if len(given) != 1:
            raise TypeError("a pullback takes one argument, with the structure of the result")
        cotangents = tangents_for(self.output_tree, given[0], "the cotangent")
        seeds = [
            _seed(c, y, "a cotangent") for c, y in zip(cotangents, linear.outputs, strict=True)
        ]
        pulled = iter(autodiff.transpose(linear, seeds))
        leaves = [kind and Tracer(next(pulled), kind) for kind in self.input_kinds]
        return trees.refill(self.input_tree, leaves)


def _seed(given: Any, like: Value, what: str) -> Value:
    return zeros_like(like) if given is None else as_tangent(given, like, what)


def linear_function(linear: Block, inputs: Side, outputs: Side, mode: str) -> Compiled:
    program, residuals = close_over(linear)
    current().extents.update(extent for x in residuals for extent in values_in(x.shape))
    sides: list[Any] = []
    for tree, kinds in (inputs, outputs):
        sides += [trees.refill(tree, [0] * len(kinds)), tuple(kinds)]
    callbacks = [op.params["callback"] for op in walk(program) if op.primitive is CALLBACK]
    needed = {slot for callback in callbacks for slot in callback.reads.values()}
    needed -= {slot for callback in callbacks for slot in callback.slots}
    objects = {slot: Opaque(slot) for slot in sorted(needed)}
    arrays = tuple(Tracer(x, Kind.ARRAY) for x in residuals)
    function = _LinearMap(program, arrays, objects, mode, *sides)
    device = "cuda" if current().gpu_inputs else current().device
    return Compiled(function, on_device, device) if device else Compiled(function)
