"""Joining a list that a traced loop has filled, whose items already lie along an array's axis."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import fastad.library.joining  # noqa: F401  (registers the functions that are wrapped here)
from fastad.capture.flow import lists
from fastad.capture.table import FUNCTIONS
from fastad.capture.tracer import Tracer, length
from fastad.library.operands import as_array, as_axis
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.effects import check
from fastad.primitives.shape import move_axis, reshape


def _stack(rows: Tracer, axis: Any = 0) -> Tracer:
    return Tracer(move_axis(rows.value, 0, as_axis(axis, rows.ndim)))


def _concatenate(rows: Tracer, axis: Any = 0) -> Tracer:
    if axis is None:
        return Tracer(reshape(rows.value, (extents.product(rows.extents),)))
    if rows.ndim == 1:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = as_axis(axis, rows.ndim - 1)
    moved = move_axis(rows.value, 0, axis)
    merged = extents.product(moved.shape[axis : axis + 2])
    return Tracer(reshape(moved, (*moved.shape[:axis], merged, *moved.shape[axis + 2 :])))


def _hstack(rows: Tracer) -> Tracer:
    return _concatenate(rows, None if rows.ndim < 3 else 1)


def _vstack(rows: Tracer) -> Tracer:
    return _concatenate(rows) if rows.ndim > 2 else rows.reshape(length(rows.extents[0]), -1).copy()


def _column_stack(rows: Tracer) -> Tracer:
    return _concatenate(rows, 1) if rows.ndim > 2 else _vstack(rows).T.copy()


def _wrap(original: Any, join: Callable[..., Tracer]) -> None:
    usual = FUNCTIONS[original]

    @functools.wraps(usual)
    def call(*args: Any, **options: Any) -> Any:
        if not args or not lists.has_runs(args[0]) or len(args) > 2 or options.keys() - {"axis"}:
            return usual(*args, **options)
        rows = as_array(args[0])
        is_filled = ew.greater(extents.as_value(rows.extents[0]), 0)
        check(is_filled, ValueError, f"need at least one array to {original.__name__}")
        return join(rows, *args[1:], **options)

    FUNCTIONS[original] = call


_wrap(np.stack, _stack)
_wrap(np.concatenate, _concatenate)
_wrap(np.hstack, _hstack)
_wrap(np.vstack, _vstack)
_wrap(np.column_stack, _column_stack)
