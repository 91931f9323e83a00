"""The emitter's value type: an LLVM scalar or vector that knows its NumPy dtype.

Operators append instructions to the builder and follow NumPy. None of them can trap or give
poison. They keep to instructions that NVVM's older LLVM also accepts, so that one emitter serves
the CPU and the GPU.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from llvmlite import ir

Number: TypeAlias = bool | int | float | np.generic
Operand: TypeAlias = "Vector | Number"
Emitter = TypeVar("Emitter", bound=Callable[..., Any])

BOOL = np.dtype(np.bool_)
_INDEX = ir.IntType(32)


def llvm_type(dtype: np.dtype, lanes: int) -> ir.Type:
    """The type of `lanes` values in registers. One lane is a plain scalar, and bool is i1."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        element = ir.IntType(1)
    elif dtype.kind in "iu":
        element = ir.IntType(8 * dtype.itemsize)
    elif dtype == np.float32:
        element = ir.FloatType()
    elif dtype == np.float64:
        element = ir.DoubleType()
    else:
        raise TypeError(f"kernels cannot compute in {dtype}")
    return element if lanes == 1 else ir.VectorType(element, lanes)


class _Splat(ir.FormattedConstant):
    """A vector constant written once, where llvmlite would format every lane."""

    def __init__(self, scalar: ir.Constant, lanes: int):
        self.type = ir.VectorType(scalar.type, lanes)
        self.constant = f"splat ({scalar})"


class Vector:
    """`lanes` values of one dtype. Numbers and one-lane operands broadcast to match."""

    __slots__ = ("builder", "dtype", "lanes", "value")
    __array_ufunc__ = None  # Makes a NumPy scalar on the left defer to the reflected operator.

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, dtype: np.dtype, lanes: int):
        self.builder = builder
        self.value = value
        self.dtype = np.dtype(dtype)
        self.lanes = lanes

    def __repr__(self) -> str:
        return f"Vector({self.value.get_reference()}, {self.dtype}, lanes={self.lanes})"

    def __bool__(self) -> bool:
        raise TypeError("a Vector has no truth value until the kernel runs; use select")

    @staticmethod
    def constant(builder: ir.IRBuilder, number: Any, dtype: np.dtype, lanes: int) -> Vector:
        """`number` in every lane. Integers wrap and floats round."""
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                number = float(dtype.type(number))
        elif dtype.kind == "b":
            number = bool(number)
        else:
            half = 1 << (8 * dtype.itemsize - 1)
            number = (int(number) + half) % (2 * half) - half
        value = ir.Constant(llvm_type(dtype, 1), number)
        if lanes > 1:
            value = _Splat(value, lanes)
        return Vector(builder, value, dtype, lanes)

    def like(self, operand: Operand) -> Vector:
        """`operand` with this dtype and width."""
        if not isinstance(operand, Vector):
            if isinstance(operand, float) and not self.is_float and not operand.is_integer():
                raise TypeError(f"{operand} is not a value of {self.dtype}")
            return Vector.constant(self.builder, operand, self.dtype, self.lanes)
        if operand.dtype != self.dtype:
            raise TypeError(f"operands of {self.dtype} and {operand.dtype} need a cast")
        return operand.splat(self.lanes)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_signed_integer(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def bit_width(self) -> int:
        return 1 if self.dtype == BOOL else 8 * self.dtype.itemsize

    def _holding(self, value: ir.Value, dtype: np.dtype | None = None) -> Vector:
        return Vector(self.builder, value, self.dtype if dtype is None else dtype, self.lanes)

    def _paired(self, other: Operand) -> tuple[Vector, Vector]:
        wide = self.splat(max(self.lanes, other.lanes)) if isinstance(other, Vector) else self
        return wide, wide.like(other)

    # Lanes

    def splat(self, lanes: int) -> Vector:
        """This scalar in every one of `lanes` lanes."""
        if lanes == self.lanes:
            return self
        if self.lanes != 1:
            raise ValueError(f"cannot spread {self.lanes} lanes over {lanes}")
        blank = ir.Constant(llvm_type(self.dtype, lanes), None)
        first = self.builder.insert_element(blank, self.value, _INDEX(0))
        zeros = ir.Constant(ir.VectorType(_INDEX, lanes), None)
        spread = self.builder.shuffle_vector(first, blank, zeros)
        return Vector(self.builder, spread, self.dtype, lanes)

    def lane(self, index: int) -> Vector:
        if not 0 <= index < self.lanes:
            raise IndexError(f"no lane {index} among {self.lanes}")
        if self.lanes == 1:
            return self
        value = self.builder.extract_element(self.value, _INDEX(index))
        return Vector(self.builder, value, self.dtype, 1)

    @staticmethod
    def from_lanes(scalars: Sequence[Vector]) -> Vector:
        first = scalars[0]
        if len(scalars) == 1:
            return first
        value = ir.Constant(llvm_type(first.dtype, len(scalars)), None)
        for index, scalar in enumerate(scalars):
            value = first.builder.insert_element(value, scalar.value, _INDEX(index))
        return Vector(first.builder, value, first.dtype, len(scalars))

    def any(self) -> Vector:
        """A scalar bool: whether some lane is nonzero."""
        truth = self.astype(BOOL)
        if self.lanes == 1:
            return truth
        mask = self.builder.bitcast(truth.value, ir.IntType(self.lanes))
        return Vector(self.builder, self.builder.icmp_unsigned("!=", mask, mask.type(0)), BOOL, 1)

    # Conversions

    def bitcast(self, dtype: Any) -> Vector:
        """The same bits, read as another dtype of the same size."""
        return self._converted(self.builder.bitcast, np.dtype(dtype))

    def astype(self, dtype: Any) -> Vector:
        """NumPy's cast. Floats that an integer cannot hold convert as they do on x86-64."""
        dtype, builder = np.dtype(dtype), self.builder
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self != 0
        wider = 8 * dtype.itemsize > self.bit_width
        if self.is_float and dtype.kind == "f":
            return self._converted(builder.fpext if wider else builder.fptrunc, dtype)
        if self.is_float:
            return self._truncated_to_integer(dtype)
        signed = self.is_signed_integer
        if dtype.kind == "f":
            return self._converted(builder.sitofp if signed else builder.uitofp, dtype)
        if wider:
            return self._converted(builder.sext if signed else builder.zext, dtype)
        return self._converted(builder.trunc, dtype)

    def _converted(self, instruction: Callable[..., ir.Value], dtype: np.dtype) -> Vector:
        return self._holding(instruction(self.value, llvm_type(dtype, self.lanes)), dtype)

    def _truncated_to_integer(self, dtype: np.dtype) -> Vector:
        carrier = np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
        limit = 2.0 ** (8 * carrier.itemsize - 1)
        source = self
        if dtype == np.uint64:
            source = (self >= limit).select(self - 2 * limit, self)
        # fptosi is poison out of range, so replace such values before it sees them.
        source = (abs(source) < limit).select(source, -limit)
        return source._converted(self.builder.fptosi, carrier).astype(dtype)

    # Choices

    def select(self, if_true: Operand, if_false: Operand) -> Vector:
        """Choose lane by lane with this bool. One of the choices must be a Vector."""
        choices = [choice for choice in (if_true, if_false) if isinstance(choice, Vector)]
        lanes = max(vector.lanes for vector in (self, *choices))
        model = choices[0].splat(lanes)
        values = (self.splat(lanes).value, model.like(if_true).value, model.like(if_false).value)
        return model._holding(self.builder.select(*values))

    def rarely(self, repair: Callable[[], Sequence[Vector]], *usual: Vector) -> list[Vector]:
        """`usual`, with the lanes where this bool holds taken from `repair()`.

        The repair is emitted behind a branch that is taken only if some lane needs it.
        """
        builder = self.builder
        needed = self.any()
        before = builder.block
        with builder.if_then(needed.value, likely=False):
            repaired = [self.select(new, old) for new, old in zip(repair(), usual, strict=True)]
            after = builder.block
        merged = []
        for old, new in zip(usual, repaired, strict=True):
            phi = builder.phi(old.value.type)
            phi.add_incoming(old.value, before)
            phi.add_incoming(new.value, after)
            merged.append(old._holding(phi))
        return merged

    # Arithmetic

    def intrinsic(self, name: str, *others: Operand) -> Vector:
        """Call `llvm.<name>`, whose operands and result all have this type."""
        values = [self.value, *(self.like(other).value for other in others)]
        return self._holding(self.call_intrinsic(name, self.value.type, values))

    def call_intrinsic(self, name: str, result: ir.Type, values: Sequence[ir.Value]) -> ir.Value:
        """Call the overload of `llvm.<name>` for this type."""
        width = f"v{self.lanes}" if self.lanes > 1 else ""
        symbol = f"llvm.{name}.{width}{'f' if self.is_float else 'i'}{self.bit_width}"
        module = self.builder.module
        function = module.globals.get(symbol)
        if function is None:
            signature = ir.FunctionType(result, [value.type for value in values])
            function = ir.Function(module, signature, symbol)
        return self.builder.call(function, values)

    def fma(self, factor: Operand, addend: Operand) -> Vector:
        """self * factor + addend with one rounding, in software if the host has no FMA."""
        return self.intrinsic("fma", factor, addend)

    def multiply_add(self, factor: Operand, addend: Operand) -> Vector:
        """self * factor + addend, fused where that is faster."""
        return self.intrinsic("fmuladd", factor, addend)

    def _binary(self, other: Operand, on_floats: str = "", on_integers: str = "") -> Vector:
        name = on_floats if self.is_float else on_integers
        if not name:
            raise TypeError(f"{on_floats or on_integers} is not defined for {self.dtype}")
        left, right = self._paired(other)
        return left._holding(getattr(self.builder, name)(left.value, right.value))

    def __add__(self, other: Operand) -> Vector:
        return self._binary(other, "fadd", "or_" if self.dtype == BOOL else "add")

    def __sub__(self, other: Operand) -> Vector:
        return self._binary(other, "fsub", "sub")

    def __mul__(self, other: Operand) -> Vector:
        return self._binary(other, "fmul", "mul")

    def __truediv__(self, other: Operand) -> Vector:
        return self._binary(other, "fdiv")

    def __neg__(self) -> Vector:
        # NVVM has no fneg; LLVM makes one of this subtraction.
        return self.like(-0.0 if self.is_float else 0) - self

    def __abs__(self) -> Vector:
        if self.is_float:
            return self.intrinsic("fabs")
        return (self < 0).select(-self, self) if self.is_signed_integer else self

    def truncated_divmod(self, other: Operand) -> tuple[Vector, Vector]:
        """C's integer quotient and remainder, but zero for a zero divisor, and wrapping."""
        dividend, divisor = self._paired(other)
        by_zero = divisor == 0
        if self.is_signed_integer:
            by_minus_one = divisor == -1
            safe = (by_zero | by_minus_one).select(1, divisor)
            quotient = by_minus_one.select(-dividend, dividend._binary(safe, on_integers="sdiv"))
            remainder = dividend._binary(safe, on_integers="srem")
        else:
            safe = by_zero.select(1, divisor)
            quotient = dividend._binary(safe, on_integers="udiv")
            remainder = dividend._binary(safe, on_integers="urem")
        return by_zero.select(0, quotient), remainder

    def __divmod__(self, other: Operand) -> tuple[Vector, Vector]:
        """For integers only; `arithmetic` has the float versions."""
        quotient, remainder = self.truncated_divmod(other)
        if not self.is_signed_integer:
            return quotient, remainder
        rounded_up = (remainder != 0) & ((remainder ^ other) < 0)
        return (
            rounded_up.select(quotient - 1, quotient),
            rounded_up.select(remainder + other, remainder),
        )

    def __floordiv__(self, other: Operand) -> Vector:
        return divmod(self, other)[0]

    def __mod__(self, other: Operand) -> Vector:
        return divmod(self, other)[1]

    def __radd__(self, other: Number) -> Vector:
        return self + other

    def __rsub__(self, other: Number) -> Vector:
        return self.like(other) - self

    def __rmul__(self, other: Number) -> Vector:
        return self * other

    def __rtruediv__(self, other: Number) -> Vector:
        return self.like(other) / self

    def __rfloordiv__(self, other: Number) -> Vector:
        return self.like(other) // self

    def __rmod__(self, other: Number) -> Vector:
        return self.like(other) % self

    # Bits

    def __and__(self, other: Operand) -> Vector:
        return self._binary(other, on_integers="and_")

    def __or__(self, other: Operand) -> Vector:
        return self._binary(other, on_integers="or_")

    def __xor__(self, other: Operand) -> Vector:
        return self._binary(other, on_integers="xor")

    __rand__ = __and__
    __ror__ = __or__
    __rxor__ = __xor__

    def __invert__(self) -> Vector:
        return self ^ -1

    def __lshift__(self, count: Operand) -> Vector:
        return self._shifted(count, "shl")

    def __rshift__(self, count: Operand) -> Vector:
        return self._shifted(count, "ashr" if self.is_signed_integer else "lshr")

    def _shifted(self, count: Operand, instruction: str) -> Vector:
        """A count that is negative or too large shifts every bit out."""
        if isinstance(count, int) and 0 <= count < self.bit_width:
            return self._binary(count, on_integers=instruction)
        value, count = self._paired(count)
        in_range = (count & -self.bit_width) == 0
        if instruction == "ashr":
            return value._binary(in_range.select(count, self.bit_width - 1), on_integers="ashr")
        return in_range.select(value._binary(count, on_integers=instruction), 0)

    # Comparisons

    def _compared(self, relation: str, other: Operand) -> Vector:
        left, right = self._paired(other)
        builder = self.builder
        if self.is_float:
            compare = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if self.is_signed_integer else builder.icmp_unsigned
        return left._holding(compare(relation, left.value, right.value), BOOL)

    def __eq__(self, other: Operand) -> Vector:  # type: ignore[override]
        return self._compared("==", other)

    def __ne__(self, other: Operand) -> Vector:  # type: ignore[override]
        return self._compared("!=", other)

    def __lt__(self, other: Operand) -> Vector:
        return self._compared("<", other)

    def __le__(self, other: Operand) -> Vector:
        return self._compared("<=", other)

    def __gt__(self, other: Operand) -> Vector:
        return self._compared(">", other)

    def __ge__(self, other: Operand) -> Vector:
        return self._compared(">=", other)


def subroutine(emit: Emitter) -> Emitter:
    """Emit a function once per module, dtype and width, and call it from then on.

    This saves building the same instructions again, lets LLVM merge equal calls before it inlines
    them, and keeps any branches out of the caller's block. The function returns one Vector or a
    tuple of them, with the dtype and width of its first operand.
    """
    return _emitted_once(emit, cold=False)


def cold_subroutine(emit: Emitter) -> Emitter:
    """As `subroutine`, but never inlined: for long code behind `Vector.rarely`."""
    return _emitted_once(emit, cold=True)


def _emitted_once(emit: Emitter, cold: bool) -> Emitter:
    @functools.wraps(emit)
    def call(*operands: Vector) -> Vector | tuple[Vector, ...]:
        first = operands[0]
        builder = first.builder
        symbol = f"{emit.__module__}.{emit.__name__}.{first.dtype.name}x{first.lanes}"
        symbol = symbol.replace(".", "_")  # PTX allows no dots in names.
        function = builder.module.globals.get(symbol)
        if function is None:
            function = _define(symbol, emit, operands, cold)
        result = builder.call(function, [operand.value for operand in operands])
        if not isinstance(result.type, ir.LiteralStructType):
            return first._holding(result)
        count = len(result.type.elements)
        return tuple(first._holding(builder.extract_value(result, k)) for k in range(count))

    return cast(Emitter, call)


def _define(
    symbol: str, emit: Callable[..., Any], operands: Sequence[Vector], cold: bool
) -> ir.Function:
    first = operands[0]
    # LLVM needs the signature before the body exists, so count results from the annotation.
    returned = str(emit.__annotations__["return"])
    result_type = first.value.type
    if returned.startswith("tuple"):
        result_type = ir.LiteralStructType([result_type] * (returned.count(",") + 1))
    signature = ir.FunctionType(result_type, [operand.value.type for operand in operands])
    function = ir.Function(first.builder.module, signature, symbol)
    function.linkage = "internal"
    function.attributes.add("readnone")
    function.attributes.add("nounwind")
    if cold:
        function.attributes.add("noinline")
        function.attributes.add("cold")
    elif first.lanes > 1:
        function.attributes.add("alwaysinline")

    builder = ir.IRBuilder(function.append_basic_block("entry"))
    pairs = zip(function.args, operands, strict=True)
    result = emit(*(Vector(builder, value, model.dtype, model.lanes) for value, model in pairs))
    if isinstance(result, Vector):
        builder.ret(result.value)
    else:
        packed = ir.Constant(result_type, ir.Undefined)
        for index, part in enumerate(result):
            packed = builder.insert_value(packed, part.value, index)
        builder.ret(packed)
    return function
