"""Restates complex and half arithmetic in the real types that kernels compute in.

c: c128 = multiply a b      ->      c.re = a.re * b.re - a.im * b.im;  c.im = ...
c: f16 = multiply a b       ->      c: f32 = round_to_float16(a * b)
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastad.compiler import complex_formulas
from fastad.compiler.complex_formulas import FORMULAS, Pair
from fastad.compiler.stored_types import (
    STORED_FOURIER,
    StoredCallback,
    packed,
    stored_type,
    unpacked,
)
from fastad.errors import unsupported
from fastad.ir import ArrayType, Block, Copier, Op, Value, bind, bind_all, building, constant, walk
from fastad.ir.nodes import CONSTANT, constant_of
from fastad.ir.types import is_half
from fastad.primitives import control, extents, memory
from fastad.primitives import elementwise as each
from fastad.primitives.complex_parts import COMPLEX, FOURIER, PART, real_type
from fastad.primitives.effects import CALLBACK
from fastad.primitives.halves import HALF, SINGLE
from fastad.primitives.indexing import CONCATENATE, PUT, TAKE, along, take
from fastad.primitives.pointwise import Elementwise, Term
from fastad.primitives.reduction import MATMUL, REDUCE, matmul, other_axes
from fastad.primitives.sequences import SCAN
from fastad.primitives.shape import BROADCAST, PERMUTE, RESHAPE, full, permute, reshape, zeros_like

_MOVING = (BROADCAST, PERMUTE, RESHAPE, TAKE, CONCATENATE, memory.READ, memory.ALLOCATE, each.where)
_SUMMING = (PUT, REDUCE, SCAN, memory.WRITE)
# NumPy multiplies out these powers, which keeps 1j**2 exact.
WHOLE_POWERS = range(-99, 100)


def _is_unusual(value: Value) -> bool:
    return value.dtype.kind == "c" or is_half(value.dtype)


def has_unusual_types(program: Block) -> bool:
    results = (result for op in walk(program) for result in op.results)
    return any(map(_is_unusual, program.inputs)) or any(map(_is_unusual, results))


def _computed_as(dtype: np.dtype) -> np.dtype:
    return real_type(dtype) if dtype.kind == "c" else SINGLE if is_half(dtype) else dtype


def _literal(value: Value, depth: int = 6) -> Any:
    """The constant that every element equals. A derivative's exponent is a difference of two."""
    op, known = value.op, constant_of(value)
    if known is not None or op is None or not depth:
        return None if known is None or known.ndim else complex(known)
    if op.primitive not in (BROADCAST, RESHAPE, each.CAST, each.subtract):
        return None
    if op.primitive is each.CAST and not value.is_float:
        return None
    first, *rest = (_literal(operand, depth - 1) for operand in op.operands)
    return None if first is None or None in rest else first - sum(rest)


class _Restater(Copier):
    """`values` has each value's first part, and `seconds` the imaginary part of a complex one."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[Value, Value] = {}

    def parts(self, values: Sequence[Value]) -> list[Value]:
        return [part for x in values for part in (self[x], self.seconds.get(x)) if part]

    def define(self, values: Sequence[Value], parts: Sequence[Value]) -> None:
        supply = iter(parts)
        for value in values:
            self.values[value] = next(supply)
            if value.dtype.kind == "c":
                self.seconds[value] = next(supply)

    def region(self, block: Block) -> Block:
        with building(Block()) as copy:
            for value in block.inputs:
                kind = ArrayType(_computed_as(value.dtype), self.type(value).shape)
                copy.inputs += [Value(kind) for _ in range(1 + (value.dtype.kind == "c"))]
            self.define(block.inputs, copy.inputs)
            self.copy_all(block.ops)
            copy.outputs = self.parts(block.outputs)
        return copy

    def copy(self, op: Op) -> Sequence[Value]:
        values = op.operands + op.results
        if op.regions or not any(map(_is_unusual, values)):
            parts = bind_all(op.primitive, *self.parts(op.operands), **self.params(op))
        elif op.primitive is CALLBACK:
            parts = self.callback(op)
        elif op.primitive is each.CAST:
            parts = self.cast(op.operands[0], op.result.dtype)
        elif op.primitive is CONSTANT:
            known, dtype = op.params["value"], _computed_as(op.result.dtype)
            halves = [known.real, known.imag] if known.dtype.kind == "c" else [known]
            parts = [constant(part, dtype) for part in halves]
        elif any(value.dtype.kind == "c" for value in values):
            parts = self.complex(op)
        else:
            parts = self.half(op)
        self.define(op.results, parts)
        return self.all(op.results)

    def plain_params(self, op: Op) -> dict[str, Any]:
        params = self.params(op)
        return params | {"dtype": _computed_as(params["dtype"])} if "dtype" in params else params

    def callback(self, op: Op) -> list[Value]:
        dtypes = [[x.dtype for x in values] for values in (op.operands, op.results)]
        operands = [packed(self.parts([x]), x.dtype) for x in op.operands]
        types = tuple(stored_type(self.type(result)) for result in op.results)
        callback = StoredCallback(op.params["callback"], *dtypes)
        results = bind_all(CALLBACK, *operands, callback=callback, types=types)
        return [part for pair in zip(results, dtypes[1], strict=True) for part in unpacked(*pair)]

    def cast(self, x: Value, dtype: np.dtype) -> list[Value]:
        parts = self.parts([x])
        if dtype.kind == "b":
            truths = [each.cast(part, dtype) for part in parts]
            return truths if len(truths) == 1 else [each.bitwise_or(*truths)]
        if is_half(dtype):
            source = parts[0] if parts[0].is_float else each.cast(parts[0], np.dtype(float))
            return [bind(HALF, source, action="round_to", half=dtype)]
        parts = [each.cast(part, _computed_as(dtype)) for part in parts]
        return [*parts, zeros_like(parts[0])][: 1 + (dtype.kind == "c")]

    def half(self, op: Op) -> list[Value]:
        results = bind_all(op.primitive, *self.all(op.operands), **self.plain_params(op))
        is_exact = op.primitive in _MOVING or op.params.get("combine", "") is None
        return [
            new
            if is_exact or not is_half(old.dtype)
            else bind(HALF, new, action="round_to", half=old.dtype)
            for old, new in zip(op.results, results, strict=True)
        ]

    def complex(self, op: Op) -> list[Value]:
        primitive, params = op.primitive, self.plain_params(op)
        is_linear = primitive in _SUMMING and params["combine"] in (None, "add", each.add)
        if is_linear or (primitive in _MOVING and primitive is not each.where):
            sides = self.all(op.operands), [self.seconds[x] for x in op.operands]
            return [part for side in sides for part in bind_all(primitive, *side, **params)]
        parts = self.parts(op.operands)
        if primitive is COMPLEX:
            return parts
        if primitive is PART:
            return [parts[params["part"] == "imag"]]
        if primitive is memory.CAPACITY:
            return bind_all(primitive, parts[0])
        if primitive is FOURIER:
            dtype = op.result.dtype
            return unpacked(bind(STORED_FOURIER, packed(parts, dtype), **params), dtype)
        if primitive is REDUCE and params["combine"] == "multiply":
            return _product(parts, params["axes"])
        operands: Any = [self.pair(x) if x in self.seconds else Term(self[x]) for x in op.operands]
        exponent = _literal(op.operands[1]) if primitive is each.power else None
        if primitive is MATMUL:
            result = complex_formulas.multiply(
                operands[0], operands[1], lambda a, b: Term(matmul(a.value, b.value, **params))
            )
        elif exponent is not None and exponent in WHOLE_POWERS:
            result = complex_formulas.whole_power(operands[0], int(exponent.real))
        elif isinstance(primitive, Elementwise) and primitive.name in FORMULAS:
            result = FORMULAS[primitive.name](*operands)
        else:
            raise unsupported(
                f"{primitive} cannot be compiled for complex numbers", "Use their parts."
            )
        return [part.value for part in (result if isinstance(result, Pair) else [result])]

    def pair(self, z: Value) -> Any:
        return Pair(Term(self[z]), Term(self.seconds[z]))


def _product(parts: Sequence[Value], axes: tuple[int, ...]) -> list[Value]:
    moved = [permute(x, axes + other_axes(x.ndim, axes)) for x in parts]
    count, row = extents.product(moved[0].shape[: len(axes)]), moved[0].shape[len(axes) :]
    rows = [reshape(x, (count, *row)) for x in moved]

    def step(index: Value, *product: Value) -> list[Value]:
        factor = Pair(*(Term(take(x, along(x.shape, 0, index))) for x in rows))
        return [part.value for part in complex_formulas.multiply(Pair(*map(Term, product)), factor)]

    return control.for_loop(count, [full(row, start, rows[0].dtype) for start in (1, 0)], step)


def restate(program: Block) -> Block:
    """The new program takes and gives each array as `stored_types` has it."""
    restater = _Restater()
    with building(Block()) as new:
        for value in program.inputs:
            new.inputs.append(Value(stored_type(restater.type(value))))
            restater.define([value], unpacked(new.inputs[-1], value.dtype))
        restater.copy_all(program.ops)
        new.outputs = [packed(restater.parts([y]), y.dtype) for y in program.outputs]
    return new
