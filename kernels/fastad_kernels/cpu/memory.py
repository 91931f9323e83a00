"""Loads and stores of whole vectors, at any spacing. Lanes that are off touch no memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from fastad_kernels.expressions import BOOL, INDEX
from fastad_kernels.vector import Vector, llvm_type

POINTER = ir.PointerType()
_LANE = np.dtype(np.int32)
# Up to this spacing it is cheaper to load the whole span and shuffle than to load each lane.
DENSE_STRIDE = 4
AFTER_MASKED_STORE = "stored"


def declare(module: ir.Module, name: str, result: ir.Type, *operands: ir.Type) -> ir.Function:
    return module.globals.get(name) or ir.Function(module, ir.FunctionType(result, operands), name)


def sequence(builder: ir.IRBuilder, numbers: Sequence[int], dtype: np.dtype = INDEX) -> Vector:
    value = ir.Constant(llvm_type(dtype, len(numbers)), list(numbers))
    return Vector(builder, value, dtype, len(numbers))


def shuffled(x: Vector, order: Sequence[int]) -> Vector:
    if len(order) == 1:
        return x.lane(order[0])
    value = x.builder.shuffle_vector(x.value, x.value, sequence(x.builder, order, _LANE).value)
    return Vector(x.builder, value, x.dtype, len(order))


def first_lanes(count: Vector, lanes: int) -> Vector:
    """The mask that has `count` lanes on."""
    return sequence(count.builder, range(lanes), _LANE) < count.astype(_LANE)


def _hidden(count: Vector) -> Vector:
    """The same number, through empty assembly that LLVM cannot see into."""
    kind = ir.FunctionType(count.value.type, [count.value.type])
    value = count.builder.asm(kind, "", "=r,0", [count.value], side_effect=False)
    value.attributes.add("readnone")
    return Vector(count.builder, value, count.dtype, 1)


def across_lanes(x: Vector, combine: Callable[[Vector, Vector], Vector]) -> Vector:
    while x.lanes > 1:
        half = x.lanes // 2
        x = combine(shuffled(x, range(half)), shuffled(x, range(half, x.lanes)))
    return x


@dataclass
class Elements:
    """`lanes` elements of an array. Lane k is at `start + k * stride + scattered[k]`.

    If `active` is given, only that many lanes are on, and always at least one. Accesses with
    different `tag`s never overlap.
    """

    base: ir.Value
    dtype: np.dtype
    tag: ir.MDValue | None
    start: Vector
    lanes: int = 1
    stride: int = 0
    scattered: Vector | None = None
    active: Vector | None = None

    def __post_init__(self) -> None:
        self.builder = self.start.builder
        self.stored = np.dtype(np.uint8) if self.dtype == BOOL else self.dtype

    @property
    def is_contiguous(self) -> bool:
        return self.scattered is None and (self.lanes == 1 or abs(self.stride) == 1)

    def address(self, offset: Vector) -> ir.Value:
        return self.builder.gep(self.base, [offset.value], source_etype=llvm_type(self.stored, 1))

    def load(self) -> Vector:
        if self.scattered is None and abs(self.stride) <= DENSE_STRIDE:
            span = abs(self.stride) * (self.lanes - 1) + 1
            loaded = self._read(self._lowest(), span, self._span_mask(span))
            if self.stride not in (0, 1):
                loaded = shuffled(loaded, range(span)[:: self.stride])
        else:
            loaded = Vector.from_lanes([self._read(offset) for offset in self._offsets()])
        return loaded.astype(self.dtype)

    def store(self, value: Vector, combine: Callable[[Vector, Vector], Vector] | None) -> Vector:
        """Lanes that meet at one element take effect in order. Return the vector written."""
        value = value.splat(self.lanes)
        if not self.is_contiguous:
            self._store_each(value, combine)
            return value
        if combine:
            value = combine(self.load(), value)
        ordered = shuffled(value, range(self.lanes)[::-1]) if self.stride < 0 else value
        # LLVM 22 merges a narrowing cast into a masked store. If it then sees that only one lane
        # is on, it stores that lane at its old width, over the next element.
        is_narrow = self.stored.kind != "f" and self.stored.itemsize < 8
        self._write(ordered, self._lowest(), self._span_mask(self.lanes, is_hidden=is_narrow))
        return value

    def _store_each(
        self, value: Vector, combine: Callable[[Vector, Vector], Vector] | None
    ) -> None:
        builder, done = self.builder, None
        for lane, offset in enumerate(self._offsets()):
            if lane and self.active is not None:
                done = done or builder.append_basic_block(AFTER_MASKED_STORE)
                following = builder.append_basic_block()
                builder.cbranch((self.active > lane).value, following, done)
                builder.position_at_end(following)
            new = value.lane(lane)
            self._write(
                combine(self._read(offset).astype(self.dtype), new) if combine else new, offset
            )
        if done is not None:
            builder.branch(done)
            builder.position_at_end(done)

    def _lowest(self) -> Vector:
        return self.start + self.stride * (self.lanes - 1) if self.stride < 0 else self.start

    def _span_mask(self, span: int, is_hidden: bool = False) -> Vector | None:
        if self.active is None or span == 1:
            return None
        step, active = abs(self.stride), _hidden(self.active) if is_hidden else self.active
        mask = first_lanes(active if step == 1 else (active - 1) * step + 1, span)
        return shuffled(mask, range(span)[::-1]) if self.stride < 0 else mask

    def _offsets(self) -> list[Vector]:
        """Each lane's place. A lane that is off is sent to the first lane's."""
        if self.scattered is None and self.active is None:
            return [self.start + lane * self.stride for lane in range(self.lanes)]
        spread = sequence(self.builder, [lane * self.stride for lane in range(self.lanes)])
        if self.scattered is not None:
            spread = spread + self.scattered
        if self.active is not None:
            spread = first_lanes(self.active, self.lanes).select(spread, spread.lane(0))
        return [self.start + spread.lane(lane) for lane in range(self.lanes)]

    def _tagged(self, instruction: ir.Instruction) -> ir.Instruction:
        if self.tag is not None:
            instruction.set_metadata("tbaa", self.tag)
        return instruction

    def _masked(self, action: str, result: ir.Type, lanes: int, *operands: ir.Value) -> ir.Value:
        element = f"{'f' if self.stored.kind == 'f' else 'i'}{8 * self.stored.itemsize}"
        name = f"llvm.masked.{action}.v{lanes}{element}.p0"
        function = declare(self.builder.module, name, result, *(x.type for x in operands))
        return self._tagged(self.builder.call(function, operands))

    def _read(self, offset: Vector, lanes: int = 1, mask: Vector | None = None) -> Vector:
        address, kind = self.address(offset), llvm_type(self.stored, lanes)
        if mask is None:
            value = self._tagged(self.builder.load(address, typ=kind, align=self.stored.itemsize))
        else:
            # Zeros would send the lanes that are off down the slow paths of log and pow.
            idle = Vector.constant(self.builder, self.stored.kind == "f", self.stored, lanes)
            value = self._masked(
                "load", kind, lanes, address, _BYTE_ALIGNED, mask.value, idle.value
            )
            # LLVM 22 would merge the load into a later select on its mask, even past a store.
            value = ir.Instruction(self.builder.block, kind, "freeze", [value])
            self.builder._insert(value)
        return Vector(self.builder, value, self.stored, lanes)

    def _write(self, value: Vector, offset: Vector, mask: Vector | None = None) -> None:
        address, raw = self.address(offset), value.astype(self.stored).value
        if mask is None:
            self._tagged(self.builder.store(raw, address, align=self.stored.itemsize))
        else:
            self._masked(
                "store", ir.VoidType(), value.lanes, raw, address, _BYTE_ALIGNED, mask.value
            )


_BYTE_ALIGNED = ir.IntType(32)(1)
