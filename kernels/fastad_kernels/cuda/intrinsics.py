"""Shuffles, barriers and atomic operations, in the typed pointers that NVVM's LLVM reads."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from llvmlite import ir

from fastad_kernels.cpu.memory import declare
from fastad_kernels.cuda.statements import WARP
from fastad_kernels.expressions import INDEX
from fastad_kernels.vector import Vector, llvm_type

I32, I64, U32 = ir.IntType(32), ir.IntType(64), np.dtype(np.uint32)
_BUTTERFLY = 3


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    function = declare(builder.module, f"llvm.nvvm.{name}", result, *(x.type for x in operands))
    return builder.call(function, operands)


def register(builder: ir.IRBuilder, name: str) -> Vector:
    value = _call(builder, f"read.ptx.sreg.{name}", I32)
    return Vector(builder, value, U32, 1).astype(INDEX)


def _team_mask(builder: ir.IRBuilder, size: int) -> ir.Value:
    first = register(builder, "tid.x") & (WARP - size)
    return (first.like(2**size - 1) << first).astype(U32).value


def barrier(builder: ir.IRBuilder, size: int) -> None:
    if size > WARP:
        _call(builder, "barrier0", ir.VoidType())
    else:
        _call(builder, "bar.warp.sync", ir.VoidType(), _team_mask(builder, size))


def _bits(x: Vector) -> Vector:
    return x.astype(np.uint8) if x.dtype.kind == "b" else x.bitcast(f"u{x.dtype.itemsize}")


def _from_bits(bits: Vector, dtype: np.dtype) -> Vector:
    bits = bits.astype(f"u{dtype.itemsize}")
    return bits.astype(dtype) if dtype.kind == "b" else bits.bitcast(dtype)


def from_partner(x: Vector, distance: int, team: int) -> Vector:
    """The value in the lane whose number differs from this one's by the bit `distance`."""
    builder, outcome = x.builder, ir.LiteralStructType([I32, ir.IntType(1)])
    mask, bits = _team_mask(builder, team), _bits(x).astype(np.uint64)
    result = bits.like(0)
    for shift in range(0, x.bit_width, 32):
        half = (bits >> shift).astype(U32).value
        operands = mask, I32(_BUTTERFLY), half, I32(distance), I32(WARP - 1)
        moved = builder.extract_value(_call(builder, "shfl.sync.i32", outcome, *operands), 0)
        result |= Vector(builder, moved, U32, 1).astype(np.uint64) << shift
    return _from_bits(result, x.dtype)


def atomic_add(address: ir.Value, x: Vector) -> None:
    """For 32 and 64 bits."""
    if x.is_float:
        _call(
            x.builder,
            f"atomic.load.add.f{x.bit_width}.p0f{x.bit_width}",
            x.value.type,
            address,
            x.value,
        )
    else:
        x.builder.atomic_rmw("add", address, x.value, "monotonic")


def atomic_combine(
    address: ir.Value, x: Vector, combine: Callable[[Vector, Vector], Vector]
) -> None:
    """Swap the word that holds an element until no other thread has come between."""
    builder, size = x.builder, x.dtype.itemsize
    word = np.dtype(f"u{max(size, 4)}")
    within = Vector(builder, builder.ptrtoint(address, I64), INDEX, 1) & (word.itemsize - size)
    start = builder.gep(builder.bitcast(address, ir.IntType(8).as_pointer()), [(-within).value])
    cell, shift = builder.bitcast(start, llvm_type(word, 1).as_pointer()), (8 * within).astype(word)
    guess, before = builder.load(cell), builder.block
    again, done = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(again)
    builder.position_at_end(again)
    old = Vector(builder, builder.phi(guess.type), word, 1)
    element = _bits(combine(_from_bits(old >> shift, x.dtype), x)).astype(word)
    new = old & ~(old.like(2 ** (8 * size) - 1) << shift) | (element << shift)
    pair = builder.cmpxchg(cell, old.value, new.value, "monotonic")
    old.value.add_incoming(guess, before)
    old.value.add_incoming(builder.extract_value(pair, 0), builder.block)
    builder.cbranch(builder.extract_value(pair, 1), done, again)
    builder.position_at_end(done)


class _VolatileLoad(ir.LoadInstr):
    def descr(self, buffer: list[str]) -> None:
        super().descr(buffer)
        buffer[-1] = buffer[-1].replace("load", "load volatile", 1)


def load_afresh(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Read a word that another thread may have changed."""
    builder._insert(load := _VolatileLoad(builder.block, address))
    return load
