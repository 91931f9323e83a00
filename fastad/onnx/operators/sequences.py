"""Sequences and optionals. Their structure is known while tracing, so they cost nothing to run."""

from typing import Any

import numpy as np

from fastad.onnx.graph import Subgraph
from fastad.onnx.operators.shapes import pieces
from fastad.onnx.table import Int, Known, Tensor, operator


def _position(position: int, count: int, limit: int) -> int:
    if not -count <= position < limit:
        raise IndexError(f"position {position} is out of range for a sequence of {count}")
    return position + count if position < 0 else position


@operator("SequenceEmpty")
def empty(*, dtype: int = 1) -> tuple:
    return ()


@operator("SequenceConstruct", mixes=True)
def construct(*items: Tensor) -> tuple:
    return items


@operator("SequenceLength")
def length(items: tuple) -> Tensor:
    return np.array(len(items), np.int64)


@operator("SequenceAt")
def item_at(items: tuple, position: Int) -> Tensor:
    return items[_position(position, len(items), len(items))]


@operator("SequenceInsert")
def insert(items: tuple, item: Tensor, position: Int | None = None) -> tuple:
    place = len(items) if position is None else _position(position, len(items), len(items) + 1)
    return (*items[:place], item, *items[place:])


@operator("SequenceErase")
def erase(items: tuple, position: Int | None = None) -> tuple:
    place = _position(-1 if position is None else position, len(items), len(items))
    return items[:place] + items[place + 1 :]


@operator("ConcatFromSequence")
def concatenate(items: tuple, *, axis: int, new_axis: int) -> Tensor:
    return np.stack(items, axis) if new_axis else np.concatenate(items, axis)


@operator("SplitToSequence")
def split(x: Tensor, lengths: Known = None, *, axis: int, keepdims: int) -> tuple:
    if lengths is not None and lengths.ndim:
        return tuple(pieces(x, lengths.tolist(), axis))
    step, total = 1 if lengths is None else int(lengths), x.shape[axis]
    parts = pieces(x, [min(step, total - start) for start in range(0, total, step)], axis)
    return tuple(parts if keepdims or lengths is not None else (np.squeeze(y, axis) for y in parts))


@operator("SequenceMap", mixes=True)
def map_graph(*inputs: Any, body: Subgraph) -> list[tuple]:
    columns = [x if isinstance(x, tuple) else [x] * len(inputs[0]) for x in inputs]
    results = [body(*row) for row in zip(*columns, strict=True)]
    return [tuple(row[k] for row in results) for k in range(len(body.graph.outputs))]


@operator("Optional")
def optional(value: Any = None, *, type: Any = None) -> Any:
    return value


@operator("OptionalHasElement")
def has_element(value: Any = None) -> Tensor:
    return np.array(value is not None)


@operator("OptionalGetElement")
def get_element(value: Any) -> Any:
    if value is None:
        raise ValueError("the optional has no element")
    return value
