"""Dense Jacobians and Hessians: a linear map, applied to every unit vector in one batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from fastad import autodiff
from fastad.api.arguments import Argnums, as_argnums, trace_for_derivative
from fastad.api.compiled import Compiled
from fastad.autodiff import directions, writing_out
from fastad.capture import trees
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.ir import Block, Copier, Extent, Span, Value, build, walk
from fastad.primitives import extents
from fastad.primitives.custom import PULLBACK
from fastad.primitives.effects import CALLBACK
from fastad.primitives.elementwise import add, cast, equal, multiply
from fastad.primitives.indexing import along, take
from fastad.primitives.rules import Batched
from fastad.primitives.shape import broadcast, full, iota, permute, reshape

Function = Callable[..., Any]


def _unit_vectors(like: Value, count: Extent, first: Extent) -> Value:
    """Return a batch of `count` arrays, in which array `first + k` has a one at element `k`."""
    shape = (count, *like.shape)
    position = broadcast(extents.as_value(first), shape)
    for axis in range(1, len(shape)):
        stride = extents.as_value(extents.product(shape[axis + 1 :]))
        position = add(position, multiply(iota(shape, axis), broadcast(stride, shape)))
    return cast(equal(iota(shape, 0), position), like.dtype)


def _matrix(linear: Block) -> list[list[Value]]:
    """Return the derivative of each output (inner list) in each input, input axes first."""
    if [x.shape for x in linear.inputs] == [()]:
        return [Copier().inline(linear, [full((), 1, linear.inputs[0].dtype)])]
    spans: list[Span] = []
    count: Extent = 0
    for x in linear.inputs:
        spans.append(Span(count, extents.product(x.shape)))
        count = extents.plus(count, spans[-1].extent)
    pairs = list(zip(linear.inputs, spans, strict=True))
    if writing_out.suits_writing_out(linear):
        outputs = writing_out.written_out(linear)
    else:
        seeds = [Batched(_unit_vectors(x, count, span.start)) for x, span in pairs]
        outputs = autodiff.batch(linear, count, seeds, batcher=directions.Directions)
    return [
        [reshape(take(y, along(y.shape, 0, span)), (*x.shape, *y.shape[1:])) for y in outputs]
        for x, span in pairs
    ]


def _element_count(values: Sequence[Value]) -> int:
    count = extents.total(extents.product(x.shape) for x in values)
    return count if isinstance(count, int) else int(current().examples[count])


def only_mode(linear: Block) -> str | None:
    """A user's rule may work in one mode only."""
    primitives = {op.primitive for op in walk(linear)}
    return "reverse" if PULLBACK in primitives else "forward" if CALLBACK in primitives else None


def _cheaper_mode(linear: Block) -> str:
    is_wide = _element_count(linear.outputs) < _element_count(linear.inputs)
    return only_mode(linear) or ("reverse" if is_wide else "forward")


def _keeps_dtype(block: Value, is_chosen: bool) -> bool:
    """Reverse mode gives the argument's dtype, and a choice of mode must not show."""
    return block.is_float and (block.dtype.kind == "c" or not is_chosen)


def _jacobian(
    mode: str, argnums: Argnums, has_aux: bool, f: Function, /, *args: Any, **kwargs: Any
) -> Any:
    traced, tree, primals = trace_for_derivative(f, args, kwargs, argnums, mode, has_aux)
    inputs = [x.value for x in primals]
    outputs, linear = autodiff.linearize(traced.block, inputs, [True] * len(inputs))
    results = outputs[: len(traced.results)]
    del linear.outputs[len(results) :]
    has_complex_result = any(y.dtype.kind == "c" for y in results)
    is_chosen = mode == "either"
    if is_chosen:
        mode = "forward" if has_complex_result else _cheaper_mode(linear)
        mode = "reverse" if any(x.dtype.kind == "c" for x in inputs) else mode
    # A complex element has two directions, and a matrix has room for one.
    if any(x.dtype.kind == "c" for x in (inputs if mode == "forward" else results)):
        side, other = ("arguments", "jacrev") if mode == "forward" else ("results", "jacfwd")
        raise TypeError(
            f"a Jacobian in {mode} mode needs real {side}; use fastad.{other} if only they are "
            "complex, or else split them into real and imaginary parts"
        )

    if mode == "forward":
        columns = _matrix(linear)
        rows = [
            [
                permute(
                    block if _keeps_dtype(block, is_chosen) else cast(block, x.dtype),
                    (*range(x.ndim, block.ndim), *range(x.ndim)),
                )
                for x, block in zip(inputs, (column[k] for column in columns), strict=True)
            ]
            for k in range(len(results))
        ]
    else:
        rows = _matrix(build([y.type for y in results], lambda *c: autodiff.transpose(linear, c)))
    matrix = trees.refill(traced.result, [trees.refill(tree, map(Tracer, row)) for row in rows])
    _, auxiliary = traced.finish(outputs)
    return (matrix, auxiliary) if has_aux else matrix


def jacfwd(f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """Return a function that gives the Jacobian of `f`, output axes first, by forward mode."""
    return Compiled(f, _jacobian, "forward", as_argnums(argnums), bool(has_aux))


def jacrev(f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """Return a function that gives the Jacobian of `f`, output axes first, by reverse mode."""
    return Compiled(f, _jacobian, "reverse", as_argnums(argnums), bool(has_aux))


def jacobian(f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """Return a function that gives the Jacobian of `f`, output axes first, by the cheaper mode."""
    return Compiled(f, _jacobian, "either", as_argnums(argnums), bool(has_aux))


def hessian(f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """Return a function that gives the dense Hessian of `f`."""
    return jacfwd(jacrev(f, argnums, has_aux), argnums, has_aux)
