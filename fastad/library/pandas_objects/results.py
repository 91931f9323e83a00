"""Putting traced numbers into a result that pandas computed from constant ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.series import Series
from fastad.capture.tracer import Tracer
from fastad.library.held_calls import held
from fastad.library.pandas_objects.frames import is_table


def shaped_like(real: Any, numbers: Any) -> Any:
    """Return pandas' result with `numbers` in place of its floats. Its NaNs stay.

    For a table they are a matrix, or a dict of columns. This declines if a derivative would be
    left behind, in complex numbers or in objects.
    """
    if isinstance(real, Tracer) and real.dtype.kind in "biuf":
        return Tracer(_merged(real, numbers).value, real.kind)
    if isinstance(real, Series):
        return real.with_values(_merged(real.fastad_values, numbers))
    if not is_table(real) or not real.fastad_example.columns.is_unique:
        return NotImplemented
    _, columns = held("a table's columns", _float_columns, real)
    parts = {}
    for k, (name, dtype) in enumerate(real.fastad_example.dtypes.items()):
        new = numbers.get(name) if isinstance(numbers, dict) else numbers[:, k]
        if new is not None and dtype.kind not in "biuf":
            return NotImplemented
        if new is not None and dtype.kind == "f":
            parts[name] = _merged(columns[k], new)
    real.fastad_parts.update(parts)
    return real


def _merged(own: Any, new: Any) -> Any:
    return np.where(np.isnan(own), own, new).astype(own.dtype) if own.dtype.kind == "f" else own


def _float_columns(table: Any) -> tuple[str, list[Any]]:
    """Return the columns' labels and kinds as text, so that others cost a trace, and the floats."""
    columns = [x.to_numpy() if x.dtype.kind == "f" else None for _, x in table.items()]
    return repr([(name, dtype.kind) for name, dtype in table.dtypes.items()]), columns
