"""`jit`, gradients, and products with a Jacobian or a Hessian."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

from fastad import autodiff
from fastad.api.arguments import (
    Argnums,
    as_argnums,
    as_tangent,
    check_structure,
    is_label,
    tangents_for,
    trace_for_derivative,
    trace_with_inputs,
)
from fastad.api.compiled import Compiled
from fastad.api.linear import linear_function
from fastad.capture import trees
from fastad.capture.devices import on_device
from fastad.capture.trace import active, current
from fastad.capture.tracer import Tracer
from fastad.ir import bind, constant
from fastad.ir.types import is_inexact
from fastad.library.operands import as_array, shape_text
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.shape import zeros_like

Function = Callable[..., Any]


@overload
def jit(f: Function, *, device: str | None = None) -> Function: ...
@overload
def jit(*, device: str | None = None) -> Callable[[Function], Function]: ...
def jit(f: Function | None = None, *, device: str | None = None) -> Any:
    """Return `f`, compiled. It works as a decorator, bare or with options.

    It runs where its arrays are. With `device="cuda"` it runs on a GPU even if they are NumPy's,
    and so does any transform of it.
    """
    if device not in (None, "cpu", "cuda"):
        raise ValueError(f"unknown device {device!r}; use 'cpu', 'cuda' or None")
    if f is None:
        return functools.partial(jit, device=device)
    if device is not None:
        return Compiled(f, on_device, device)
    return f if isinstance(f, Compiled) else Compiled(f)


def _value_and_grad(
    argnums: Argnums, has_aux: bool, f: Function, /, *args: Any, **kwargs: Any
) -> Any:
    traced, tree, primals = trace_for_derivative(f, args, kwargs, argnums, "reverse", has_aux)
    if not trees.is_leaf(traced.result) or traced.results[0].ndim:
        found = f"a {type(traced.result).__name__}"
        if trees.is_leaf(traced.result):
            found = f"an array of shape {shape_text(traced.results[0].extents)}"
        raise TypeError(
            f"a gradient needs a function that returns a scalar, but this one returns {found}; "
            "use fastad.jacobian, or has_aux=True for further results"
        )
    if traced.results[0].dtype.kind == "c":
        raise TypeError(
            "a gradient needs a real result; take its .real or abs(), or use fastad.vjp"
        )
    outputs, linear = autodiff.linearize(
        traced.block, [x.value for x in primals], [True] * len(primals)
    )
    seeds = [constant(1, outputs[0].dtype), *[None] * (len(outputs) - 1)]
    kinds = [x.kind for x in primals]
    gradient = trees.refill(tree, map(Tracer, autodiff.transpose(linear, seeds), kinds))
    value, auxiliary = traced.finish(outputs)
    return ((value, auxiliary) if has_aux else value), gradient


def _grad(argnums: Argnums, has_aux: bool, f: Function, /, *args: Any, **kwargs: Any) -> Any:
    value, gradient = _value_and_grad(argnums, has_aux, f, *args, **kwargs)
    return (gradient, value[1]) if has_aux else gradient


def value_and_grad(
    f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function:
    """Return a function that gives `(value, gradient)` from one fused program.

    With `has_aux`, `f` returns `(value, auxiliary)`, and so does the first of the pair.
    """
    return Compiled(f, _value_and_grad, as_argnums(argnums), bool(has_aux))


def grad(f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """Return a function that gives the gradient of the scalar function `f`.

    The gradient has the structure, shapes and dtypes of argument `argnums`, or is a tuple of
    such if `argnums` is. With `has_aux`, `f` returns `(value, auxiliary)` and the new function
    returns `(gradient, auxiliary)`.
    """
    return Compiled(f, _grad, as_argnums(argnums), bool(has_aux))


def _jvp(has_aux: bool, f: Function, primals: tuple, tangents: tuple) -> Any:
    given = tangents_for(primals, tangents, "the tangents")
    for primal, tangent in zip(primals, tangents, strict=True):
        if tangent is not None:
            check_structure(primal)
    positions = [k for k, tangent in enumerate(given) if tangent is not None]
    traced, inputs = trace_with_inputs(f, primals, positions, "forward", has_aux)
    values = [x.value for x in inputs]
    seeds = [as_tangent(given[k], x, "a tangent") for k, x in zip(positions, values, strict=True)]
    outputs, derived = autodiff.jvp(traced.block, values, seeds)
    tangent = traced.like_result(
        [t or zeros_like(y) for y, t in zip(outputs, derived, strict=True)]
    )
    result, auxiliary = traced.finish(outputs)
    return (result, tangent, auxiliary) if has_aux else (result, tangent)


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """Return `f(*primals)` and its derivative along `tangents`. A tangent of None is zero."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("primals and tangents must be tuples or lists, with one entry per argument")
    return Compiled(f, _jvp, bool(has_aux))(tuple(primals), tuple(tangents))


def _linearize(mode: str, has_aux: bool, f: Function, /, *primals: Any) -> Any:
    check_structure(primals)
    leaves = [as_array(leaf) for leaf in trees.leaves(primals)]
    # Integer arrays are indices or counts, and have no derivative. All of them is a mistake.
    is_active = [is_inexact(x.dtype) or x.python_type is int for x in leaves]
    positions = [k for k, flag in enumerate(is_active) if flag or not any(is_active)]
    traced, inputs = trace_with_inputs(f, primals, positions, mode, has_aux)
    outputs, linear = autodiff.linearize(
        traced.block, [x.value for x in inputs], [True] * len(inputs)
    )
    del linear.outputs[len(traced.results) :]
    tree = tuple(None if is_label(primal) else primal for primal in primals)
    kinds = [x.kind if flag else None for x, flag in zip(leaves, is_active, strict=True)]
    result_kinds = [y.kind for y in traced.results]
    function = linear_function(linear, (tree, kinds), (traced.result, result_kinds), mode)
    result, auxiliary = traced.finish(outputs)
    return (result, function, auxiliary) if has_aux else (result, function)


def vjp(f: Function, *primals: Any, has_aux: bool = False) -> Any:
    """Return `f(*primals)`, and a function from its cotangent to a tuple of the primals'.

    That function can be called often, and ignores later edits to the primals. An integer array
    among the primals is held fixed, and its cotangent is None.
    """
    return Compiled(f, _linearize, "reverse", bool(has_aux))(*primals)


def linearize(f: Function, *primals: Any, has_aux: bool = False) -> Any:
    """Return `f(*primals)`, and a function from the primals' tangents to its tangent.

    That function can be called often, and ignores later edits to the primals. An integer array
    among the primals is held fixed, and its tangent must be None.
    """
    return Compiled(f, _linearize, "forward", bool(has_aux))(*primals)


def _hvp(f: Function, x: Any, v: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _jvp(False, lambda point: _grad(0, False, f, point, *args, **kwargs), (x,), (v,))[1]


def hvp(f: Function) -> Function:
    """Return a function of `(x, v, *args)` that gives the Hessian of `f` at `x`, times `v`."""
    return Compiled(f, _hvp)


def stop_gradient(x: Any) -> Any:
    """Return a copy of `x`, which any differentiation then treats as a constant."""

    def stop(leaf: Tracer) -> Tracer:
        return Tracer(bind(STOP_GRADIENT, leaf.value), leaf.kind)

    def other(node: Any) -> Any:
        if not (trees.is_leaf(node) or is_label(node) or id(node) in current().origins):
            raise TypeError(
                f"stop_gradient cannot look into a {type(node).__name__}; give it a list, a tuple, "
                "a dict or a dataclass"
            )
        return node

    if active.trace is None:
        return trees.map_leaves(copy.copy, x)
    return trees.map_traced(stop, x, other)
