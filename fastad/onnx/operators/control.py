"""Branches and loops, which are compiled as such."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from fastad.onnx.graph import Subgraph
from fastad.onnx.table import Flag, Ints, Tensor, operator
from fastad.onnx.tensors import dtype_of, shape_of
from fastad.onnx.tracing import branch, is_traced, loop, traced

_FOR_EVER = 2**62


def _no_rows(kind: onnx.TypeProto) -> Tensor:
    """The stack of a loop that never ran. Only the body's declared type tells its shape."""
    shape = [extent or 0 for extent in shape_of(kind) or ()]
    return np.zeros((0, *shape), dtype_of(kind.tensor_type.elem_type or onnx.TensorProto.FLOAT))


@operator("If", mixes=True)
def choose(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Any]:
    return list(branch(then_branch.label, condition.reshape(()), then_branch, else_branch))


@operator("Loop", mixes=True)
def repeat(
    count: Tensor = None, goes_on: Tensor = None, *carries: Any, body: Subgraph
) -> list[Any]:
    def step(index: Tensor, values: tuple) -> tuple[Any, Sequence[Any], Sequence[Tensor]]:
        again, *results = body(index, np.array(True), *values)
        # With a count and no condition to start from, ONNX ignores the body's condition.
        again = True if goes_on is None and count is not None else again.reshape(())
        return again, results[: len(values)], results[len(values) :]

    most = _FOR_EVER if count is None else count.reshape(())[()]
    kinds = body.graph.output_types[1 + len(carries) :]
    finals, stacks = loop(
        body.label,
        most if is_traced(most) else min(int(most), _FOR_EVER),
        True if goes_on is None else goes_on.reshape(()),
        carries,
        step,
        len(kinds),
    )
    return [*finals, *(_no_rows(k) if x is None else x for x, k in zip(stacks, kinds, strict=True))]


def scan(
    label: str,
    step: Callable[..., Sequence[Tensor]],
    states: Sequence[Tensor],
    inputs: Sequence[Tensor],
    collected: int,
) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    """Run `step(*states, *rows)` down the inputs. It returns the states, then rows to stack."""
    lengths, arrays = {x.shape[0] for x in inputs}, list(map(traced, inputs))
    if len(lengths) > 1:
        raise ValueError(f"the scanned inputs have different lengths, {sorted(lengths)}")
    if lengths == {0}:
        rows = step(*states, *(np.zeros(x.shape[1:], x.dtype) for x in inputs))[len(states) :]
        return states, [np.zeros((0, *row.shape), row.dtype) for row in rows]

    def advance(index: Tensor, values: tuple) -> tuple[bool, Sequence[Any], Sequence[Tensor]]:
        results = step(*values, *(x[index] for x in arrays))
        return True, results[: len(values)], results[len(values) :]

    return loop(label, lengths.pop(), True, states, advance, collected)


def _settings(values: Sequence[int] | None, count: int) -> Sequence[int]:
    return values or [0] * count


@operator("Scan", since=9, mixes=True)
def scan_graph(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: Sequence[Flag] = (),
    scan_output_axes: list[int] | None = None,
    scan_output_directions: Sequence[Flag] = (),
) -> list[Tensor]:
    states, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    collected = len(body.graph.outputs) - len(states)
    ways = (_settings(x, len(scanned)) for x in (scan_input_axes, scan_input_directions))
    rows = [
        np.moveaxis(x, axis, 0)[:: -1 if backwards else 1]
        for x, axis, backwards in zip(scanned, *ways, strict=True)
    ]
    finals, stacks = scan(body.label, body, states, rows, collected)
    ways = (_settings(x, collected) for x in (scan_output_axes, scan_output_directions))
    return [*finals] + [
        np.moveaxis(x[:: -1 if backwards else 1], 0, axis)
        for x, axis, backwards in zip(stacks, *ways, strict=True)
    ]


@operator("Scan", mixes=True)
def scan_batch(
    lengths: Ints | None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[Flag] = (),
) -> list[Tensor]:
    """Opset 8 has a batch axis in front, and pads the outputs of shorter sequences."""
    states, (batch, longest), runs = len(inputs) - num_scan_inputs, inputs[-1].shape[:2], []
    for row, length in enumerate(lengths or [longest] * batch):
        results = scan_graph(
            *(x[row] if k < states else x[row, :length] for k, x in enumerate(inputs)),
            body=body,
            num_scan_inputs=num_scan_inputs,
            scan_input_directions=directions,
        )
        padded = [
            np.pad(x, [(0, longest - length)] + [(0, 0)] * (x.ndim - 1)) for x in results[states:]
        ]
        runs.append(results[:states] + padded)
    return [np.stack(parts) for parts in zip(*runs, strict=True)]
