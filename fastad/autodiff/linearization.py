"""Split forward mode into a primal part and a block that is linear in the tangents.

An operation that reads a tangent goes to the linear block; any other runs now. The primal values
that the linear block reads are its residuals. A loop or a branch gets a half on each side:

    for i:                       for i:                     linear: for i:
      y = sin x          ->        y = sin x                  c = read tape[i]
      dy = scale dx (cos x)        write tape[i] (cos x)      dy = scale dx c
"""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Hashable, Sequence

from fastad.autodiff import residuals
from fastad.autodiff.preaccumulation import Enclosing, Preaccumulating
from fastad.autodiff.residuals import Frame
from fastad.autodiff.running_sums import with_sums_in_buffers
from fastad.ir import INDEX, Block, Copier, Extent, Op, Value, at, building, constant, emit, walk
from fastad.ir.analysis import dependents, key_of, live_block_ops
from fastad.ir.builder import bind, bind_all, build
from fastad.ir.types import ArrayType
from fastad.primitives import control, extents, memory, shape
from fastad.primitives.custom import CUSTOM, PULLBACK
from fastad.primitives.effects import CALLBACK


def linearize(
    block: Block, primals: Sequence[Value], active: Sequence[bool]
) -> tuple[list[Value], Block]:
    """Emit the block's outputs. Also return the map from the active inputs' tangents to theirs."""
    tangents = [Value(x.type) if flag else None for x, flag in zip(primals, active, strict=True)]
    return _linearize(with_sums_in_buffers(block), primals, tangents, None)


def _linearize(
    block: Block,
    primals: Sequence[Value],
    tangents: Sequence[Value | None],
    enclosing: Enclosing | None,
) -> tuple[list[Value], Block]:
    with building(Block([t for t in tangents if t is not None])) as joint:
        outputs, derived = Preaccumulating(_linearize, enclosing).run(block, primals, tangents)
        joint.outputs = [t or shape.zeros_like(y) for y, t in zip(outputs, derived, strict=True)]
    splitter = _Splitter(dependents(joint, joint.inputs))
    root = splitter.frame
    splitter.split(joint.ops)
    root.linear.inputs = joint.inputs
    root.linear.outputs = splitter.linear_side.all(joint.outputs)
    for op in root.primal.ops:
        emit(op)
    return splitter.primal_side.all(outputs), root.linear


class _LinearSide(Copier):
    def __init__(self, linear: set[Value], primal_side: Copier) -> None:
        super().__init__()
        self.linear, self.primal_side = linear, primal_side

    def __getitem__(self, value: Value) -> Value:
        if value in self.values or value in self.linear:
            return super().__getitem__(value)
        return self.primal_side[value]

    def copy(self, op: Op) -> Sequence[Value]:
        if op.primitive is PULLBACK:
            # A backward rule has no first run, so all of its effects stay.
            return Copier({x: self[x] for x in op.uses}).copy(op)
        # A checkpoint prints, and writes to primal buffers from outside, only on its first run.
        is_print = op.primitive is CALLBACK and not op.results
        is_outer_write = op.primitive is memory.WRITE and op.operands[0] not in self.values
        is_done = (is_print or is_outer_write) and self.linear.isdisjoint(op.uses)
        return [] if is_done else super().copy(op)


def _can_repeat(op: Op) -> bool:
    """A call into Python may give another result the second time, and a buffer may have changed."""
    outer = {value for value in op.uses if value.is_buffer}
    return not any(
        x.results and not x.regions and (x.primitive is CALLBACK or not outer.isdisjoint(x.uses))
        for x in walk(op.params["then"])
    )


class _Splitter:
    def __init__(self, linear: set[Value]) -> None:
        self.linear, self.frame = linear, Frame(Block(), Block())
        self.primal_side = Copier()
        self.linear_side = _LinearSide(linear, self.primal_side)
        self.conditions: set[Value] = set()
        self.shared: ChainMap[Hashable, list[Value]] = ChainMap()

    def split(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if self.linear.isdisjoint(op.uses + op.results):
                with building(self.frame.primal):
                    self.primal(op)
                continue
            with at(op.location):
                if control.is_checkpoint(op) and _can_repeat(op):
                    self.checkpoint(op)
                elif op.primitive is control.IF and op.operands[0] not in self.linear:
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

    def primal(self, op: Op) -> None:
        """Copy an operation. Rules repeat one another's work, which would be taped twice."""
        side = self.primal_side
        if self.frame.parent is None or op.regions or not op.is_pure:
            side.copy_all([op])
            return
        key = key_of(op.primitive, tuple(side.all(op.operands)), side.params(op))
        if key not in self.shared:
            side.copy_all([op])
            self.shared[key] = side.all(op.results)
        side.values.update(zip(op.results, self.shared[key], strict=True))

    def checkpoint(self, op: Op) -> None:
        """Run the primal half twice. Only the second run's tapes are read, and so kept."""
        arm, inner = op.params["then"], _Splitter(self.linear)
        inner.split(arm.ops)
        outputs, tangents = self.halves(arm.outputs, op)
        results, linear_results = self.halves(op.results, op)

        def first() -> list[Value]:
            half = Block([], inner.frame.primal.ops, inner.primal_side.all(outputs))
            self.primal_side.copy_all(live_block_ops(half))
            return self.primal_side.all(half.outputs)

        def again() -> list[Value]:
            self.linear_side.copy_all(inner.frame.primal.ops + inner.frame.linear.ops)
            return self.linear_side.all(inner.linear_side.all(tangents))

        # Both halves stay checkpoints, for the sake of a second reverse sweep.
        for side, block, run, values in (
            (self.primal_side, self.frame.primal, first, results),
            (self.linear_side, self.frame.linear, again, linear_results),
        ):
            with building(block):
                then = build([], run)
                never = build([], functools.partial(map, shape.zeros_like, then.outputs))
                new = bind_all(control.IF, bind(control.RECOMPUTED), then=then, otherwise=never)
            side.values.update(zip(values, new, strict=True))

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

    def region(self, frame: Frame, block: Block, op: Op) -> None:
        outer, self.frame, self.shared = self.frame, frame, self.shared.new_child()
        self.split(block.ops)
        primal, linear = self.halves(block.outputs, op)
        frame.primal.outputs = self.primal_side.all(primal)
        frame.linear.outputs = self.linear_side.all(linear)
        residuals.close(frame, self.conditions)
        self.frame, self.shared = outer, self.shared.parents

    def branch(self, op: Op) -> None:
        outer = self.frame
        self.conditions.add(self.primal_side[op.operands[0]])
        # A branch runs at most once per execution of the region around it, so it shares its row.
        frames = {
            name: Frame(Block(), Block(), outer, row=outer.row, rows=outer.rows)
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
        index = Value(ArrayType(INDEX))
        frame = Frame(Block([index]), Block([Value(ArrayType(INDEX))]), outer, index)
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
        known = self.primal_side.index(op.operands[0]) if counted else None
        rows_used = self.number_rows(frame, known if isinstance(known, int) else None)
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
            operands = [count, *self.linear_side.all(linear_initial)]
            new = bind_all(control.FOR, *operands, body=frame.linear, reverse=reverse)
        self.linear_side.values.update(zip(linear_results, new, strict=True))

    def number_rows(self, frame: Frame, count: int | None) -> Value | None:
        """Give each iteration a row, after those of the loop's earlier executions.

        Unless the count is constant, that needs a counter, which is returned.
        """
        outer, rows_used = self.frame, None
        assert frame.index is not None
        frame.rows = None if count is None or outer.rows is None else count * outer.rows
        if count is None and outer.rows != 1:
            with building(outer.root.primal):
                rows_used = memory.allocate(INDEX)
        with building(outer.primal):
            first: Extent = 0
            if outer.rows != 1:
                first = (
                    memory.read(rows_used) if rows_used else extents.times(outer.row, count or 0)
                )
        with building(frame.primal):
            frame.row = extents.plus(first, frame.index)
        return rows_used

    def counting_while(self, op: Op, body: Block, carries: list[Value]) -> list[Value]:
        """Emit the primal half of a `while`, whose first carry counts its iterations."""
        with building(body):
            body.outputs.insert(0, extents.as_value(extents.plus(body.inputs[0], 1)))
        original = op.params["condition"]
        test = Block(self.halves(original.inputs, op)[0], original.ops, original.outputs)
        condition = self.primal_side.region(test)
        condition.inputs.insert(0, Value(ArrayType(INDEX)))
        return bind_all(control.WHILE, constant(0, INDEX), *carries, condition=condition, body=body)
