"""Prepares a region that capture has just traced, before any derivative is taken of it.

Equal operations are shared, so that each is taped once. Reads and writes of buffers are narrowed,
so that each costs O(1) in reverse. What does not vary is moved out, so that it needs no tape.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from fastad.compiler.forwarding import Contents, compose, in_source
from fastad.ir import Block, Copier, Op, Primitive, Value, bind_all, building, emit
from fastad.ir.analysis import key_of, live_block_ops, written_buffers
from fastad.ir.nodes import CONSTANT
from fastad.ir.types import index_shape, is_static
from fastad.primitives import memory
from fastad.primitives.effects import WRAP_INDEX
from fastad.primitives.indexing import PUT, TAKE
from fastad.primitives.shape import BROADCAST, IOTA, PERMUTE, RESHAPE, inverse

_VIEWS = (CONSTANT, BROADCAST, IOTA, PERMUTE, RESHAPE, TAKE)


class _Tidier(Copier):
    def __init__(self, inputs: Sequence[Value], is_loop: bool) -> None:
        super().__init__()
        self.inner, self.is_loop = set(inputs), is_loop
        self.hoisted: list[Op] = []
        self.has_checked = False
        self.known: dict[Hashable, Value] = {}
        self.contents = Contents(self.make)

    def copy(self, op: Op) -> Sequence[Value]:
        results = self._copy(op)
        self.inner.update(x for x in results if x.op is not None and x.op.primitive is memory.READ)
        return results

    def _copy(self, op: Op) -> Sequence[Value]:
        is_shareable = (op.is_pure or op.primitive is WRAP_INDEX) and len(op.results) == 1
        if is_shareable and not op.regions:
            return [self.make(op.primitive, *self.all(op.operands), **self.params(op))]
        if op.primitive is memory.READ:
            return [self.contents.read(self[op.operands[0]], **self.params(op))]
        if op.primitive is memory.WRITE:
            buffer, new = self.all(op.operands)
            self.contents.write(buffer, new, **self.params(op))
            return []
        self.has_checked |= op.has_effect
        results = Copier(self.values).copy(op)
        self.contents.forget(self.all(written_buffers(op)))
        self.inner.update(results)
        return results

    def make(self, primitive: Primitive, *operands: Value, **params: Any) -> Value:
        if primitive is TAKE and (part := self._narrowed(operands[0], params["access"])):
            return part
        is_view = primitive in (PERMUTE, RESHAPE)
        if is_view and (updated := self._written_back(primitive, operands[0], params)):
            return updated
        key = key_of(primitive, operands, params)
        if key not in self.known:
            with building(Block()):
                (result,) = bind_all(primitive, *operands, **params)
            assert result.op is not None
            if self._can_leave(result.op):
                self.hoisted.append(result.op)
            else:
                emit(result.op)
                self.inner.add(result)
            self.known[key] = result
        return self.known[key]

    def _narrowed(self, x: Value, access: Any) -> Value | None:
        if part := self.contents.take(x, access):
            return part
        if x.op is None or x not in self.inner:
            return None
        if x.op.primitive is TAKE:
            whole = compose(self.make, x.op.params["access"], access)
        else:
            whole = in_source(self.make, x.op, access)
        return None if whole is None else self.make(TAKE, x.op.operands[0], access=whole)

    def _written_back(self, primitive: Primitive, x: Value, params: Any) -> Value | None:
        """Turn a write through a transpose or a reshape into one to the array itself."""
        view = x.op.operands[0].op if x.op and x.op.primitive is PUT else None
        if x.op is None or view is None or view.primitive is not primitive:
            return None
        source = view.operands[0]
        if primitive is RESHAPE:
            undoes = params["shape"] == source.shape
        else:
            undoes = params["order"] == inverse(view.params["order"])
        if not undoes or (access := in_source(self.make, view, x.op.params["access"])) is None:
            return None
        return self.make(PUT, source, x.op.operands[1], **x.op.params | {"access": access})

    def _can_leave(self, op: Op) -> bool:
        """A check inside the region may be all that makes a run-time extent or index safe."""
        is_inner = any(x in self.inner or x in self.contents.places for x in op.uses)
        is_sized = all(is_static(x.shape) for x in op.uses + op.results)
        if not op.is_pure or is_inner or not is_sized:
            return False
        if self.has_checked and op.relies_on_checks:
            return False
        is_view = op.primitive in _VIEWS and not index_shape(op.params.get("access", ()))
        return self.is_loop or is_view


def tidy(region: Block, is_loop: bool) -> Block:
    """Return a better copy of a region. What moves out of it is emitted where this is called."""
    tidier = _Tidier(region.inputs, is_loop)
    with building(Block(region.inputs)) as copy:
        copy.outputs = tidier.inline(Block([], live_block_ops(region), region.outputs), [])
    for op in tidier.hoisted:
        emit(op)
    copy.ops = live_block_ops(copy)
    return copy
