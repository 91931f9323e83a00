"""Split forward mode into a primal part and a block that is linear in the tangents.

An operation that reads a tangent goes to the linear block; any other runs now. The primal values
that the linear block reads are its residuals. Those made inside a region are taped or recomputed:

    for i:                       for i:                     linear: for i:
      y = sin x          ->        y = sin x                  c = read tape[i]
      dy = scale dx (cos x)        write tape[i] (cos x)      dy = scale dx c
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fastad.autodiff.forward import jvp
from fastad.ir import INDEX, Block, Copier, Extent, Op, Span, Value, at, building, constant, emit
from fastad.ir.analysis import dependents
from fastad.ir.builder import bind_all
from fastad.ir.nodes import CONSTANT, map_values
from fastad.ir.types import ArrayType, is_static, static, whole
from fastad.primitives import control, extents, memory, shape
from fastad.primitives.custom import CUSTOM
from fastad.primitives.indexing import TAKE
from fastad.primitives.pointwise import Elementwise


def linearize(
    block: Block, primals: Sequence[Value], active: Sequence[bool]
) -> tuple[list[Value], Block]:
    """Emit the block's outputs. Also return the map from the active inputs' tangents to theirs."""
    tangents = [Value(x.type) if flag else None for x, flag in zip(primals, active, strict=True)]
    with building(Block([t for t in tangents if t is not None])) as joint:
        outputs, derived = jvp(block, primals, tangents)
        joint.outputs = [t or shape.zeros_like(y) for y, t in zip(outputs, derived, strict=True)]
    splitter = _Splitter(dependents(joint, joint.inputs))
    root = splitter.frame
    splitter.split(joint.ops)
    root.linear.inputs = joint.inputs
    root.linear.outputs = splitter.linear_side.all(joint.outputs)
    for op in root.primal.ops:
        emit(op)
    return splitter.primal_side.all(outputs), root.linear


_VIEWS = (CONSTANT, shape.BROADCAST, shape.RESHAPE, shape.PERMUTE, shape.IOTA)


@dataclass(eq=False)
class _Frame:
    """The two halves of one region, and the tape row of each of its executions."""

    primal: Block
    linear: Block
    parent: _Frame | None = None
    primal_row: Extent = 0
    linear_row: Extent = 0
    indexed_ops: int = 0


class _LinearSide(Copier):
    def __init__(self, splitter: _Splitter) -> None:
        super().__init__()
        self.splitter = splitter

    def __getitem__(self, value: Value) -> Value:
        if value in self.values or value in self.splitter.linear:
            return super().__getitem__(value)
        return self.splitter.residual(self.splitter.primal_side[value])


class _Splitter:
    def __init__(self, linear: set[Value]) -> None:
        self.linear = linear
        self.root = self.frame = _Frame(Block(), Block())
        self.primal_side, self.linear_side = Copier(), _LinearSide(self)
        self.owners: dict[Value, _Frame] = {}
        self.residuals: dict[Value, Value] = {}
        self.recomputable: dict[Value, bool] = {}

    def split(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if self.linear.isdisjoint(op.uses + op.results):
                with building(self.frame.primal):
                    self.primal_side.copy_all([op])
                continue
            with at(op.location):
                if op.primitive is control.IF:
                    self.branch(op)
                elif op.primitive in (control.FOR, control.WHILE):
                    self.loop(op)
                elif op.primitive is CUSTOM:
                    self.alias(op.params["body"].inputs, op.operands)
                    self.split(op.params["body"].ops)
                    self.alias(op.results, op.params["body"].outputs)
                else:
                    with building(self.frame.linear):
                        self.linear_side.copy_all([op])

    def alias(self, names: Sequence[Value], values: Sequence[Value]) -> None:
        for name, value in zip(names, values, strict=True):
            side = self.linear_side if name in self.linear else self.primal_side
            side.values[name] = side[value]

    def halves(self, values: Sequence[Value], op: Op) -> tuple[list[Value], list[Value]]:
        """Sort values that stand for the operation's results into primal and linear ones."""
        pairs = list(zip(values, op.results, strict=True))
        return (
            [value for value, result in pairs if result not in self.linear],
            [value for value, result in pairs if result in self.linear],
        )

    def region(self, frame: _Frame, block: Block, op: Op) -> None:
        self.frame = frame
        self.owners.update(dict.fromkeys(frame.primal.inputs, frame))
        self.split(block.ops)
        primal, linear = self.halves(block.outputs, op)
        frame.primal.outputs = self.primal_side.all(primal)
        frame.linear.outputs = self.linear_side.all(linear)
        assert frame.parent is not None
        self.frame = frame.parent

    def branch(self, op: Op) -> None:
        outer = self.frame
        # A branch runs at most once per execution of the region around it, so it shares its row.
        frames = {
            name: _Frame(Block(), Block(), outer, outer.primal_row, outer.linear_row)
            for name in op.params
        }
        for name, frame in frames.items():
            self.region(frame, op.params[name], op)
        primal, linear = self.halves(op.results, op)
        for side, half, results in (
            (self.primal_side, "primal", primal),
            (self.linear_side, "linear", linear),
        ):
            regions = {name: getattr(frame, half) for name, frame in frames.items()}
            with building(getattr(outer, half)):
                new = bind_all(control.IF, side[op.operands[0]], **regions)
            side.values.update(zip(results, new, strict=True))

    def loop(self, op: Op) -> None:
        outer, body, counted = self.frame, op.params["body"], op.primitive is control.FOR
        initial, inputs = control.carries_of(op)
        frame = _Frame(Block([Value(ArrayType(INDEX))]), Block([Value(ArrayType(INDEX))]), outer)
        index, linear_index = frame.primal.inputs[0], frame.linear.inputs[0]
        self.residuals[index], self.recomputable[index] = linear_index, True
        if counted:
            self.primal_side.values[body.inputs[0]] = index
        for side, block, values in zip(
            (self.primal_side, self.linear_side),
            (frame.primal, frame.linear),
            self.halves(inputs, op),
            strict=True,
        ):
            for value in values:
                side.values[value] = Value(side.type(value))
                block.inputs.append(side.values[value])

        # The rows of an inner loop's executions follow one another, whatever their counts.
        rows_used = None if outer is self.root else self.cursor()
        with building(outer.primal):
            first: Extent = 0 if rows_used is None else memory.read(rows_used)
        with building(frame.primal):
            frame.primal_row = extents.plus(first, index)
        with building(frame.linear):
            frame.linear_row = extents.plus(map_values(self.residual, first), linear_index)
        self.region(frame, body, op)

        primal_initial, linear_initial = self.halves(initial, op)
        primal_results, linear_results = self.halves(op.results, op)
        reverse = op.params.get("reverse", False)
        with building(outer.primal):
            carries = self.primal_side.all(primal_initial)
            if counted:
                count = self.primal_side[op.operands[0]]
                new = bind_all(control.FOR, count, *carries, body=frame.primal, reverse=reverse)
            else:
                count, *new = self.counting_while(op, frame.primal, carries)
            if rows_used is not None:
                memory.accumulate(rows_used, count)
        self.primal_side.values.update(zip(primal_results, new, strict=True))
        with building(outer.linear):
            operands = [self.residual(count), *self.linear_side.all(linear_initial)]
            new = bind_all(control.FOR, *operands, body=frame.linear, reverse=reverse)
        self.linear_side.values.update(zip(linear_results, new, strict=True))

    def counting_while(self, op: Op, body: Block, carries: list[Value]) -> list[Value]:
        """Emit the primal half of a `while`, whose first carry counts its iterations."""
        with building(body):
            body.outputs.insert(0, extents.as_value(extents.plus(body.inputs[0], 1)))
        original = op.params["condition"]
        test = Block(self.halves(original.inputs, op)[0], original.ops, original.outputs)
        condition = self.primal_side.region(test)
        condition.inputs.insert(0, Value(ArrayType(INDEX)))
        return bind_all(control.WHILE, constant(0, INDEX), *carries, condition=condition, body=body)

    def cursor(self) -> Value:
        with building(self.root.primal):
            return memory.allocate(INDEX)

    def owner(self, value: Value) -> _Frame | None:
        """Return the open region that defines a primal value, or None for one outside them all."""
        frame = self.frame
        while frame.parent is not None:
            for op in frame.primal.ops[frame.indexed_ops :]:
                self.owners.update(dict.fromkeys(op.results, frame))
            frame.indexed_ops, frame = len(frame.primal.ops), frame.parent
        return self.owners.get(value)

    def residual(self, value: Value) -> Value:
        """Return what stands for a primal value on the linear side."""
        frame = self.owner(value)
        if frame is None:
            return value
        if value not in self.residuals:
            op = value.op
            if op is not None and (op.primitive in _VIEWS or self.is_recomputable(value, frame)):
                uses = {use: self.residual(use) for use in op.uses}
                with building(frame.linear), at(op.location):
                    (self.residuals[value],) = Copier(uses).copy(op)
            else:
                self.residuals[value] = self.tape(value, frame)
        return self.residuals[value]

    def is_recomputable(self, value: Value, frame: _Frame, depth: int = 8) -> bool:
        """Whether a few cheap steps give the value from the index and from outer values."""
        if self.owner(value) is not frame:
            return True
        if value not in self.recomputable:
            primitive = value.op.primitive if value.op else None
            cheap = primitive in (*_VIEWS, TAKE) or (
                isinstance(primitive, Elementwise) and primitive.cost == 1
            )
            self.recomputable[value] = (
                cheap
                and depth > 0
                and value.op is not None
                and all(self.is_recomputable(use, frame, depth - 1) for use in value.op.uses)
            )
        return self.recomputable[value]

    def tape(self, value: Value, frame: _Frame) -> Value:
        if is_static(value.shape):
            with building(self.root.primal):
                tape = memory.allocate_tape(value.dtype, static(value.shape))
            with building(frame.primal):
                memory.write(tape, value, (frame.primal_row, *whole(value.shape)))
            with building(frame.linear):
                return memory.read(tape, (frame.linear_row, *whole(value.shape)))

        # Arrays of varying size lie end to end, and where each starts is itself a residual.
        with building(self.root.primal):
            tape, used = memory.allocate_tape(value.dtype), memory.allocate(INDEX)
        with building(frame.primal):
            start, size = memory.read(used), extents.as_value(extents.product(value.shape))
            memory.write(tape, shape.reshape(value, (size,)), (Span(start, size),))
            memory.accumulate(used, size)
        span, restored = map_values(self.residual, (Span(start, size), value.shape))
        with building(frame.linear):
            return shape.reshape(memory.read(tape, (span,)), restored)
