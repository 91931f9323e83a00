"""Primitives that steer differentiation. The compiler removes them once it is over."""

from collections.abc import Callable, Iterator
from typing import Any

from fastad.ir import Block, Op, Primitive, Value, bind, free_values
from fastad.ir.analysis import FLOWS, Edge
from fastad.ir.types import Type
from fastad.primitives.control import types_of

STOP_GRADIENT: Primitive = Primitive(
    "stop_gradient",
    lambda x: x.type,
    lambda x: x,
    batch=lambda size, x: bind(STOP_GRADIENT, x.value),
)


def _infer_custom(*operands: Value, name: str, body: Block, rule: Block | str) -> list[Type]:
    assert types_of(body.inputs) == types_of(operands)
    if isinstance(rule, Block):
        assert types_of(rule.inputs) == 2 * types_of(operands)
        assert types_of(rule.outputs) == 2 * types_of(body.outputs)
    return types_of(body.outputs)


def _evaluate_custom(*arrays: Any, name: str, body: Callable, rule: Any) -> list[Any]:
    return body(*arrays)


# A call with the user's own rule, for the innermost differentiation around it. The rule maps
# operands and their tangents to results and theirs. If there is none, it is the error's text.
CUSTOM = Primitive("custom", _infer_custom, _evaluate_custom)


def _custom_flow(op: Op) -> Iterator[Edge]:
    body = op.params["body"]
    yield from zip(op.operands, body.inputs, strict=True)
    yield from zip(body.outputs, op.results, strict=True)
    # The rule may pass on a derivative that the body does not, as with a rounding body.
    sources = [*op.operands, *(v for region in op.regions for v in free_values(region))]
    yield from ((source, result) for source in sources for result in op.results)


FLOWS[CUSTOM] = _custom_flow


def _infer_pullback(*tangents: Value, body: Block) -> list[Type]:
    assert types_of(body.outputs) == types_of(tangents)
    return types_of(body.inputs)


def _evaluate_pullback(*arrays: Any, body: Callable) -> None:
    raise AssertionError("a pullback is only ever transposed")


# A linear map known only by its transpose, `body`. It is what `custom_vjp` states.
PULLBACK = Primitive("pullback", _infer_pullback, _evaluate_pullback)
