"""Turns a block of array operations into stages, and those into fused loops.

b = exp a                       total = 0
c = take b (1:+n)        ->     parallel i < n
total = reduce c add              total add= exp(a[i + 1])
"""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastad.compiler import products, tensors
from fastad.compiler.fusion import Obstacle, fuse
from fastad.compiler.options import Options
from fastad.compiler.placement import Placement, with_updates_last
from fastad.compiler.stages import Stages
from fastad.compiler.tensors import Tensor, domain, stored
from fastad.ir import Access, Block, Extent, Op, Primitive, Shape, Span, Value, at
from fastad.ir.analysis import live_block_ops
from fastad.ir.nodes import CONSTANT
from fastad.ir.types import index_shape, selected_shape
from fastad.primitives import effects, indexing, reduction, shape
from fastad.primitives.elementwise import CAST
from fastad.primitives.pointwise import TABLE, Elementwise
from fastad_kernels import arithmetic, language
from fastad_kernels.cuda import routines
from fastad_kernels.cuda.device import Device
from fastad_kernels.expressions import (
    BOOL,
    INDEX,
    Affine,
    Array,
    Constant,
    Indices,
    Variable,
    affine,
    compute,
    constant,
    require,
)
from fastad_kernels.language import Statement, Store


@dataclass
class Shared:
    """What the blocks of one program have in common.

    Values in `recomputed` are stored only if they must be. `sources` maps each array that might
    be avoided in that way back to its value.
    """

    options: Options
    recomputed: frozenset[Value] = frozenset()
    constants: dict[Array, np.ndarray] = field(default_factory=dict)
    sources: dict[Array, Value] = field(default_factory=dict)
    obstacles: dict[Array, Obstacle] = field(default_factory=dict)


Rule = Callable[..., Tensor | Sequence[Tensor] | None]
RULES: dict[Primitive, Rule] = {}


def lowers(primitive: Primitive) -> Callable[[Rule], Rule]:
    """Register `rule(block, op, *operand_tensors, **params)`, which gives the results' tensors."""
    return lambda rule: RULES.setdefault(primitive, rule)


class Lowering:
    """Lowers one block. It may update the arrays in `owned` in place once their values die."""

    def __init__(self, shared: Shared, outer: Lowering | None = None) -> None:
        self.shared, self.stages = shared, Stages()
        self.tensors: ChainMap[Value, Tensor] = outer.tensors.new_child() if outer else ChainMap()
        self.owned: dict[Value, Array] = {}
        self._position = 0

    def run(self, block: Block, inputs: Sequence[Tensor]) -> list[Tensor]:
        self.tensors.update(zip(block.inputs, inputs, strict=True))
        ops = live_block_ops(block)
        self.placement = Placement(ops, block.outputs, self.shared.recomputed)
        if (reordered := with_updates_last(ops, self.placement)) != ops:
            ops = reordered
            self.placement = Placement(ops, block.outputs, self.shared.recomputed)
        for self._position, op in enumerate(ops):
            self.stages.location = op.location
            rule = _elementwise if isinstance(op.primitive, Elementwise) else RULES[op.primitive]
            results = rule(self, op, *(self.tensors[x] for x in op.operands), **op.params)
            results = [results] if isinstance(results, Tensor) else results or []
            for value, tensor in zip(op.results, results, strict=True):
                self._define(op, value, tensor)
        return [self.tensors[value] for value in block.outputs]

    def _define(self, op: Op, value: Value, tensor: Tensor) -> None:
        is_view = op.primitive in (shape.RESHAPE, CONSTANT)
        if tensor.array is None:
            own = [] if is_view or op.primitive is shape.BROADCAST else [op.location]
            tensor.lines = frozenset(own).union(*(self.tensors[x].lines for x in op.uses))
        # A reshape's array is its operand's, which may be updated once this counts as stored.
        has_memory = tensor.array is not None and op.primitive is not shape.RESHAPE
        if value in self.placement.stored and not has_memory and not _is_free(tensor):
            tensor, is_view = self.stages.snapshot(tensor), False
            assert tensor.array is not None
            self.shared.sources[tensor.array] = value
        if tensor.array is not None and not is_view:
            self.owned[value] = tensor.array
        self.tensors[value] = tensor

    def finish(self) -> list[Statement]:
        return fuse(self.stages.all, self.shared.obstacles, self.shared.options.fuse)

    def index(self, x: Extent) -> Affine:
        return affine(x if isinstance(x, int) else self.tensors[x].element(()))

    def shape(self, extents: Shape) -> Indices:
        return tuple(map(self.index, extents))

    def array_for(self, value: Value) -> Array:
        return Array(value.dtype, self.shape(value.shape), self.stages.location)

    @property
    def is_for_gpu(self) -> bool:
        return self.shared.options.device == "cuda"

    def call_routine(
        self, op: Op, name: str, routine: Callable[..., None], *operands: Tensor, **options: Any
    ) -> Tensor:
        """Leave a whole operation to `routine` on a GPU, and to its NumPy form on the CPU."""
        evaluate = functools.partial(op.primitive.evaluate, **op.params)

        def call(inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
            outputs[0][...] = evaluate(*inputs)

        inputs, result = [self.stages.in_memory(x) for x in operands], self.array_for(op.result)
        result.pinned, on_device = True, routines.on_device(routine, **options)
        self.stages.opaque([language.Call(name, call, inputs, [result], on_device)])
        return stored(result)

    def reusable(self, value: Value) -> Array | None:
        """The array that holds a value, if this operation is the last to read it."""
        is_dead = self.placement.last_read[value] == self._position
        return self.owned.get(value) if is_dead and self.shared.options.in_place else None

    def locate(self, access: Access) -> Callable[[Indices], Indices]:
        """Return the map from a place in the selection to the place in the array."""
        depth = len(index_shape(access))
        entries: list[tuple[Affine, int] | Tensor] = []
        for entry in access:
            if isinstance(entry, Span):
                entries.append((self.index(entry.start), entry.step))
            elif isinstance(entry, int):
                entries.append(tensors.scalar(affine(entry)))
            else:
                entries.append(self.tensors[entry])

        def place(indices: Indices) -> Indices:
            steps = iter(indices[depth:])
            return tuple(
                affine(entry.element(indices[: len(entry.shape)]))
                if isinstance(entry, Tensor)
                else entry[0] + next(steps) * entry[1]
                for entry in entries
            )

        return place

    def update(self, op: Op, target: Array, access: Access, combine: str | None) -> None:
        """Store the operation's second operand into part of an array."""
        for value in op.uses[1:]:
            tensor = self.tensors[value]
            if target in tensor.element(domain(tensor.shape)[1]).arrays:
                self.tensors[value] = self.stages.snapshot(tensor)
        new = self.tensors[op.operands[1]]
        variables, where = domain(new.shape)
        store = Store(target, self.locate(access)(where), new.element(where), combine)
        if combine is None and sum(extent != 1 for extent in index_shape(access)) > 1:
            # The last of repeated indices must win, so these loops may not trade places.
            self.stages.opaque(language.nest(variables, [store]))
        else:
            self.stages.nest(variables, store, new)


def _is_free(x: Tensor) -> bool:
    """A constant costs nothing to repeat, and neither does an offset from a loop's index."""
    element = None if x.shape else x.element(())
    if isinstance(element, Affine):
        return all(isinstance(term, Variable) for term in element.terms)
    return isinstance(element, Constant)


def _elementwise(block: Lowering, op: Op, *operands: Tensor) -> Tensor:
    assert isinstance(op.primitive, Elementwise)
    return tensors.elementwise(op.primitive, op.result.dtype, operands)


@lowers(CAST)
def _cast(block: Lowering, op: Op, x: Tensor, dtype: np.dtype) -> Tensor:
    return tensors.converted(x, dtype)


@lowers(CONSTANT)
def _constant(block: Lowering, op: Op, value: np.ndarray) -> Tensor:
    if not value.ndim:
        return tensors.scalar(constant(value, value.dtype))
    array = Array(value.dtype, block.shape(value.shape), op.location, pinned=True)
    block.shared.constants[array] = np.require(value, requirements=["C", "A"])
    return stored(array)


@lowers(shape.IOTA)
def _iota(block: Lowering, op: Op, extent: Extent) -> Tensor:
    return Tensor(INDEX, block.shape((extent,)), lambda indices: indices[0])


@lowers(shape.BROADCAST)
def _broadcast(block: Lowering, op: Op, x: Tensor, shape: Shape, axes: Sequence[int]) -> Tensor:
    return tensors.broadcast(x, block.shape(shape), axes)


@lowers(shape.PERMUTE)
def _permute(block: Lowering, op: Op, x: Tensor, order: Sequence[int]) -> Tensor:
    return tensors.permute(x, order)


@lowers(shape.RESHAPE)
def _reshape(block: Lowering, op: Op, x: Tensor, shape: Shape) -> Tensor:
    extents = block.shape(shape)
    if split := tensors.split_axes(x, extents):
        split.array = x.array
        return split
    return tensors.reshape_array(x.array or block.stages.in_memory(x), extents)


@lowers(indexing.TAKE)
def take(block: Lowering, op: Op, x: Tensor, access: Access) -> Tensor:
    return tensors.reindexed(x, block.shape(selected_shape(access)), block.locate(access))


@lowers(indexing.PUT)
def _put(
    block: Lowering, op: Op, base: Tensor, new: Tensor, access: Access, combine: str | None
) -> Tensor:
    target = block.reusable(op.operands[0]) or block.stages.copy(block.stages.temporary(base), base)
    block.update(op, target, access, combine)
    return stored(target)


@lowers(indexing.CONCATENATE)
def _concatenate(block: Lowering, op: Op, *parts: Tensor, axis: int, extent: Extent) -> Tensor:
    target, start = block.array_for(op.result), tensors.ZERO
    for part in parts:
        variables, where = domain(part.shape)
        place = (*where[:axis], where[axis] + start, *where[axis + 1 :])
        block.stages.nest(variables, Store(target, place, part.element(where)), part, part=True)
        start += part.shape[axis]
    return stored(target)


@lowers(indexing.POSITIONS)
def _positions(block: Lowering, op: Op, mask: Tensor, count: Extent) -> Tensor:
    target, found = block.array_for(op.result), block.stages.reset(Array(INDEX))
    place = Variable(mask.shape[0])
    # Writing every place and advancing only past the true ones needs no branch on the data.
    has_room = compute(arithmetic.less, found[()], target.shape[0], dtype=BOOL)
    is_true = tensors.converted(mask, INDEX).element((affine(place),))
    step: list[Statement] = [
        Store(target, (affine(found[()]),), place),
        Store(found, (), is_true, "add"),
    ]
    block.stages.opaque([language.loop(place, [language.If(has_room, step)])])
    return stored(target)


@lowers(reduction.REDUCE)
def _reduce(block: Lowering, op: Op, x: Tensor, axes: Sequence[int], combine: str) -> Tensor:
    if block.placement.is_lazy(op):
        return tensors.spelled_out(x, axes, TABLE[combine])
    total = block.stages.reduction(x, axes, combine)
    assert total.array is not None
    block.shared.sources[total.array] = op.result
    return total


@lowers(reduction.MATMUL)
def _matmul(block: Lowering, op: Op, a: Tensor, b: Tensor, strong: bool) -> Tensor:
    return products.product(block.stages, a, b, strong, block.shared.options)


@lowers(effects.WRAP_INDEX)
def _wrap_index(block: Lowering, op: Op, index: Tensor, extent: Extent, axis: int) -> Tensor:
    checked = tensors.wrapped(index, block.index(extent), axis, op.location)
    block.stages.check_indices(checked)
    return checked


@lowers(effects.CHECK)
def _check(block: Lowering, op: Op, *scalars: Tensor, failure: effects.Failure) -> None:
    condition, *details = (x.element(()) for x in scalars)
    fail = functools.partial(failure.fail, op.location)
    block.stages.check(require(fail, condition, condition, *details))


@lowers(effects.CALLBACK)
def _callback(
    block: Lowering, op: Op, *operands: Tensor, callback: effects.Callback, types: Iterable[Any]
) -> list[Tensor]:
    location = op.location

    def call(inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        # Python may keep or change what it is given, so it gets copies.
        with at(location):
            results = callback([array.copy() for array in inputs])
        for output, result in zip(outputs, results, strict=True):
            output[...] = result

    def call_on_host(device: Device, inputs: list[Any], outputs: list[Any]) -> None:
        results = [np.empty(output.shape, output.dtype) for output in outputs]
        call([device.to_host(array) for array in inputs], results)
        for output, result in zip(outputs, results, strict=True):
            output[...] = device.to_device(result)

    inputs = [block.stages.in_memory(x) for x in operands]
    outputs = [block.array_for(value) for value in op.results]
    for array in outputs:
        array.pinned = True
    statement = language.Call(callback.name, call, inputs, outputs)
    if getattr(callback, "of_scalars", False) and not any(x.shape for x in operands):
        statement.on_device = call_on_host
    block.stages.opaque([statement], has_effect=True)
    return [stored(array) for array in outputs]
