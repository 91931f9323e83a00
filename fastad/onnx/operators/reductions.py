"""Reductions, running totals, and the softmax family."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fastad
from fastad.onnx.operators.elementwise import widened
from fastad.onnx.operators.shapes import along, flatten, on_axis
from fastad.onnx.table import Int, Ints, Tensor, operator
from fastad.onnx.tensors import is_float

Axes = tuple[int, ...]
# NumPy's stubs take `keepdims` as a literal only.
Flag = Any


def extremes(dtype: np.dtype) -> tuple[Any, Any]:
    if is_float(dtype):
        return -np.inf, np.inf
    return (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _largest(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    options = {} if x.size else {"initial": extremes(x.dtype)[0]}
    return np.max(x, axes, keepdims=keepdims, **options)


def _smallest(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    options = {} if x.size else {"initial": extremes(x.dtype)[1]}
    return np.min(x, axes, keepdims=keepdims, **options)


def _log_sum_exp(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    largest = fastad.stop_gradient(_largest(x, axes, True))
    shift = np.where(np.isfinite(largest), largest, 0)
    total = np.log(np.sum(np.exp(x - shift), axes, keepdims=True)) + shift
    return total if keepdims else np.squeeze(total, axes)


def norm(x: Tensor, axes: Axes, keepdims: Flag, p: int = 2) -> Tensor:
    """The p-norm, whose derivative at zero is zero."""
    total = np.sum(x * x if p == 2 else np.abs(x) ** p, axes, keepdims=keepdims)
    return np.sqrt(total) if p == 2 else total ** (1 / p) if p != 1 else total


_REDUCTIONS: dict[str, Callable[[Tensor, Axes, Flag], Tensor]] = {
    "ReduceL1": lambda x, axes, keep: norm(x, axes, keep, 1),
    "ReduceL2": norm,
    "ReduceLogSum": lambda x, axes, keep: np.log(np.sum(x, axes, keepdims=keep)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _largest,
    "ReduceMean": lambda x, axes, keep: np.mean(x, axes, keepdims=keep),
    "ReduceMin": _smallest,
    "ReduceProd": lambda x, axes, keep: np.prod(x, axes, keepdims=keep),
    "ReduceSum": lambda x, axes, keep: np.sum(x, axes, keepdims=keep),
    "ReduceSumSquare": lambda x, axes, keep: np.sum(x * x, axes, keepdims=keep),
}


def _reduction(function: Callable[[Tensor, Axes, bool], Tensor]) -> Callable[..., Tensor]:
    def reduce(
        x: Tensor, axes: Ints | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Tensor:
        chosen = axes or (() if noop_with_empty_axes else range(x.ndim))
        return function(widened(x), tuple(chosen), bool(keepdims))

    return reduce


def _position(function: Any) -> Callable[..., Tensor]:
    def find(x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
        found = function(
            np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims)
        )
        return (x.shape[axis] - 1 - found if select_last_index else found).astype(np.int64)

    return find


def _running(ufunc: np.ufunc) -> Callable[..., Tensor]:
    def accumulate(x: Tensor, axis: Int, *, exclusive: int, reverse: int) -> Tensor:
        totals = ufunc.accumulate(np.flip(x, axis) if reverse else x, axis)
        if exclusive:
            first = np.full_like(totals[along(axis % x.ndim, slice(1))], ufunc.identity)
            totals = np.concatenate([first, totals[along(axis % x.ndim, slice(-1))]], axis)
        return np.flip(totals, axis) if reverse else totals

    return accumulate


for _name, _function in _REDUCTIONS.items():
    operator(_name)(_reduction(_function))
operator("ArgMax")(_position(np.argmax))
operator("ArgMin")(_position(np.argmin))
operator("CumSum")(_running(np.add))
operator("CumProd")(_running(np.multiply))


def _shifted(x: Tensor, axis: int) -> Tensor:
    return widened(x) - fastad.stop_gradient(_largest(widened(x), (axis,), True))


@operator("Softmax", since=13)
def softmax(x: Tensor, axis: int) -> Tensor:
    powers = np.exp(_shifted(x, axis))
    return powers / np.sum(powers, axis, keepdims=True)


@operator("LogSoftmax", since=13)
def log_softmax(x: Tensor, axis: int) -> Tensor:
    shifted = _shifted(x, axis)
    # The largest element's 1 is kept out of the sum, in which it would drown a small loss.
    is_top = (shifted == 0).astype(shifted.dtype)
    rest = np.sum(np.exp(shifted) - is_top, axis, keepdims=True)
    return shifted - np.log1p(rest + (np.sum(is_top, axis, keepdims=True) - 1))


@operator("Hardmax", since=13)
def hardmax(x: Tensor, axis: int) -> Tensor:
    return np.argmax(x, axis, keepdims=True) == on_axis(np.arange(x.shape[axis]), axis, x.ndim)


def _over_last_axes(function: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    """Before opset 13, these took all the axes from `axis` on as one."""
    return lambda x, axis: function(flatten(x, axis), 1).reshape(x.shape)


operator("Softmax")(_over_last_axes(softmax))
operator("LogSoftmax")(_over_last_axes(log_softmax))
operator("Hardmax")(_over_last_axes(hardmax))
