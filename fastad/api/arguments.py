"""Choosing the arguments to differentiate, and checking the tangents that go with them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any

import numpy as np

from fastad.capture import trees
from fastad.capture.mirrors import Mirror
from fastad.capture.opaque import Opaque
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import FLOAT, ArrayType, Value
from fastad.ir.types import is_inexact
from fastad.library.operands import as_array, same_shape, shape_text, value_as
from fastad.library.subtrace import Subtrace, subtrace
from fastad.primitives.shape import reshape

Argnums = int | tuple[int, ...]


def as_argnums(argnums: Any) -> Argnums:
    if isinstance(argnums, Sequence):
        return tuple(map(operator.index, argnums))
    return operator.index(argnums)


def positions_of(argnums: Argnums, count: int) -> list[int]:
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if any(not -count <= k < count for k in numbers):
        raise TypeError(f"argnums={argnums}, but there are {count} positional arguments")
    positions = [k % count for k in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice")
    return positions


def differentiable(leaf: Any) -> Tracer:
    """Return a leaf as a float, which a Python int is taken to be."""
    tracer = as_array(leaf)
    if tracer.python_type is int:
        return Tracer(value_as(tracer, FLOAT), Kind.PYTHON_SCALAR)
    if not is_inexact(tracer.dtype):
        raise TypeError(
            f"cannot differentiate with respect to an array of {tracer.dtype}; "
            "convert it with .astype(float), leave it out of argnums, or give it the tangent None"
        )
    return tracer


def is_label(node: Any) -> bool:
    """Whether a node is plainly not a number, so that nobody expects a derivative for it."""
    is_function = callable(node) and not isinstance(node, Opaque | Mirror)
    return node is None or is_function or isinstance(node, str | bool | np.bool_ | np.dtype | Enum)


def check_structure(tree: Any, is_argument: bool = True, verb: str = "differentiate") -> None:
    """Refuse what a transform would silently pass by, because it is not a tree of numbers."""
    if trees.is_leaf(tree):
        return
    parts = trees.children(tree)
    for part in (parts or {}).values():
        check_structure(part, False, verb)
    if parts is None and (is_argument or not is_label(tree)):
        real = tree.fastad_example if isinstance(tree, Opaque) else tree
        has_dtype = isinstance(tree, Opaque) and hasattr(real, "dtype")
        kind = type(real).__name__ + (f" of {real.dtype}" if has_dtype else "")
        raise TypeError(
            f"cannot {verb} a {kind}; use floats and float arrays, or tuples, "
            "lists, dicts, named tuples or dataclasses of them"
        )


@contextmanager
def _explaining_ints(leaves: list[Any]) -> Iterator[None]:
    try:
        yield
    except (TypeError, IndexError) as error:
        kinds = (x.python_type if isinstance(x, Tracer) else type(x) for x in leaves)
        if int in kinds and "integer" in str(error):
            error.add_note(
                "A Python int is differentiated as a float. Pass a size or an index in an "
                "argument that is not differentiated."
            )
        raise


def trace_for_derivative(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: Argnums,
    mode: str,
    has_aux: bool = False,
) -> tuple[Subtrace, Any, list[Tracer]]:
    """Trace with the chosen arguments as inputs. Also return them, as a tree and as its leaves."""
    positions = positions_of(argnums, len(args))
    chosen = tuple(args[k] for k in positions)
    for tree in chosen:
        check_structure(tree)
    primals = [differentiable(leaf) for leaf in trees.leaves(chosen)]

    def call(inner: list[Tracer]) -> Any:
        replaced = dict(zip(positions, trees.refill(chosen, inner, detached=False), strict=True))
        return function(*(replaced.get(k, x) for k, x in enumerate(args)), **kwargs)

    with _explaining_ints(trees.leaves(chosen)):
        traced = subtrace(call, primals, (*current().scope.modes, mode), has_aux)
    check_structure(traced.result, is_argument=False)
    return traced, chosen if isinstance(argnums, tuple) else chosen[0], primals


def trace_with_inputs(
    function: Callable[..., Any], primals: tuple, positions: list[int], mode: str, has_aux: bool
) -> tuple[Subtrace, list[Tracer]]:
    """Trace with the leaves at some positions as inputs, and also return those."""
    leaves = trees.leaves(primals)
    inputs = [differentiable(leaves[k]) for k in positions]

    def call(inner: list[Tracer]) -> Any:
        replaced = dict(zip(positions, inner, strict=True))
        filled = (replaced.get(k, leaf) for k, leaf in enumerate(leaves))
        return function(*trees.refill(primals, filled, detached=False))

    with _explaining_ints([leaves[k] for k in positions]):
        traced = subtrace(call, inputs, (*current().scope.modes, mode), has_aux)
    check_structure(traced.result, is_argument=False)
    return traced, inputs


def tangents_for(tree: Any, tangents: Any, what: str) -> list[Any]:
    """Return the tangent of each leaf. `None` stands for zero, for a leaf or a whole branch."""
    return list(trees.matching(tree, tangents, what, spread=lambda part: part is None))


def as_tangent(tangent: Any, like: Value | ArrayType, what: str) -> Value:
    array = as_array(tangent)
    if not same_shape(array.extents, like.shape):
        found, wanted = shape_text(array.extents), shape_text(like.shape)
        raise ValueError(f"{what} has shape {found}, but should have {wanted}")
    if array.dtype.kind == "c" and like.dtype.kind != "c":
        raise TypeError(f"{what} is complex, but goes with a real array")
    return reshape(value_as(array, like.dtype), like.shape)
