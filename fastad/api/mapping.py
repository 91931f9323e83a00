"""`vmap`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from fastad import autodiff
from fastad.api.arguments import check_structure
from fastad.api.compiled import Compiled
from fastad.capture import trees
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.errors import unsupported
from fastad.ir import Block, Extent, Value, walk
from fastad.ir.analysis import live_ops, reachable
from fastad.library.operands import as_array, as_axis, same_extent, shape_text
from fastad.library.subtrace import Subtrace, subtrace
from fastad.library.views import transpose
from fastad.primitives.effects import CALLBACK
from fastad.primitives.indexing import along, take
from fastad.primitives.rules import Batched
from fastad.primitives.shape import full, move_axis, reshape


def _axes_for(tree: Any, axes: Any, what: str) -> list[Any]:
    return list(trees.matching(tree, axes, what, lambda part: trees.children(part) is None))


def _check_mapped(tree: Any, axes: Any) -> None:
    """Refuse an object that has an axis, since it would reach each element whole."""
    parts, their_axes = trees.children(tree), trees.children(axes)
    if parts is not None and their_axes is not None:
        for key, part in parts.items():
            _check_mapped(part, their_axes[key])
    elif axes is not None:
        check_structure(tree, is_argument=False, verb="map over")
        if isinstance(tree, list | tuple) and tree and not trees.leaves(tree):
            raise TypeError(
                "vmap maps over arrays, and this sequence holds none; convert it with np.array, "
                "or give it None in in_axes"
            )


def _batch_first(leaf: Any, axis: Any) -> Tracer:
    array = as_array(leaf)
    if not array.ndim:
        raise ValueError("vmap cannot map over a scalar; give it None in in_axes")
    first = as_axis(axis, array.ndim)
    return transpose(array, [first, *(k for k in range(array.ndim) if k != first)])


def _first_element(batch: Value) -> Value:
    if same_extent(batch.shape[0], 0):
        return full(batch.shape[1:], 0, batch.dtype)
    return take(batch, along(batch.shape, 0, 0))


def _vmap(in_axes: Any, out_axes: Any, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tree = (args, kwargs)
    leaves, axes = trees.leaves(tree), _axes_for(tree, (in_axes, 0), "in_axes")
    for group, their_axes in ((args, in_axes), (kwargs, 0)):
        parts, spread = trees.children(group) or {}, trees.children(their_axes)
        for key, part in parts.items():
            _check_mapped(part, their_axes if spread is None else spread[key])
    mapped = {k: _batch_first(leaves[k], axis) for k, axis in enumerate(axes) if axis is not None}
    if not mapped:
        raise ValueError("vmap needs at least one argument to map over")
    size: Extent = next(iter(mapped.values())).extents[0]
    if not all(same_extent(array.extents[0], size) for array in mapped.values()):
        sizes = shape_text(tuple(array.extents[0] for array in mapped.values()))
        raise ValueError(f"vmap needs mapped axes of one length, but they have the lengths {sizes}")
    batches = [reshape(x.value, (size, *x.extents[1:])) for x in mapped.values()]

    def call(inner: list[Tracer]) -> Any:
        replaced = dict(zip(mapped, inner, strict=True))
        filled = (replaced.get(k, leaf) for k, leaf in enumerate(leaves))
        inner_args, inner_kwargs = trees.refill(tree, filled, detached=False)
        return f(*inner_args, **inner_kwargs)

    examples = [Tracer(_first_element(batch)) for batch in batches]
    for example, array in zip(examples, mapped.values(), strict=True):
        # The layout decides whether a reshape of an element is a view or a copy.
        example.steps = array.steps and array.steps[1:]
    varying = dict.fromkeys(range(len(mapped)), "differs between the elements that vmap maps over")
    traced = subtrace(call, examples, current().scope.modes, varying=varying)
    check_structure(traced.result, is_argument=False, verb="stack")
    targets = {id(x): array for x, array in zip(examples, mapped.values(), strict=True)}
    for position, write in enumerate(traced.written):
        target = targets.get(id(getattr(write, "__self__", None)))
        if target is None:
            raise unsupported(
                "a mapped function writes to an array that all of its elements share",
                "Return the new values instead.",
            )
        traced.written[position] = target.assign

    in_turn = any(op.primitive is CALLBACK for op in walk(traced.block))
    outputs = autodiff.batch(traced.block, size, [Batched(x) for x in batches], in_turn)
    for position, axis in enumerate(_axes_for(traced.result, out_axes, "out_axes")):
        y = outputs[position]
        if axis is not None:
            outputs[position] = move_axis(y, 0, as_axis(axis, y.ndim))
        elif _varies(traced, traced.block.outputs[position]):
            raise ValueError("out_axes is None for a result that differs between elements")
        elif same_extent(size, 0):
            # No element holds the result, so one is made for it.
            blanks = [Batched(full((1, *x.shape[1:]), 0, x.dtype)) for x in batches]
            wanted = [traced.block.outputs[position]]
            part = Block(traced.block.inputs, live_ops(traced.block.ops, wanted, False), wanted)
            outputs[position] = _first_element(autodiff.batch(part, 1, blanks)[0])
        else:
            outputs[position] = _first_element(y)
    return traced.finish(outputs)[0]


def _varies(traced: Subtrace, output: Value) -> bool:
    flows = ((use, result) for op in traced.block.ops for use in op.uses for result in op.results)
    impure = [result for op in traced.block.ops if not op.is_pure for result in op.results]
    return output in reachable([*traced.block.inputs, *impure], flows)


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Return `f` mapped over an axis of its arguments.

    `in_axes` is an axis, None for an argument that is not mapped, or a tuple with one entry per
    argument, nested as far as need be. Keyword arguments are mapped over their first axis.
    """
    return Compiled(f, _vmap, copy.deepcopy(in_axes), copy.deepcopy(out_axes))
