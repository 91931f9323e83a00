"""Reading with `[]`, `loc`, `iloc`, `at` and `iat`."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.opaque import Opaque
from fastad.capture.series import Series
from fastad.capture.table import method
from fastad.capture.templates import has_token
from fastad.capture.tracer import Kind, Tracer, unlabelled
from fastad.library.pandas_objects.calls import moved
from fastad.library.pandas_objects.frames import label
from fastad.library.pandas_objects.releases import IS_PANDAS_2
from fastad.library.pandas_objects.sharing import share


@method("pandas_select")
def select(owner: Any, indexer: str | None, key: Any) -> Any:
    if isinstance(owner, Series):
        is_by_position = indexer in ("iloc", "iat") or (not indexer and _counts_rows(owner, key))
        if (part := (_by_position if is_by_position else _by_label)(owner, key)) is not None:
            return part
    part = moved(label(owner, indexer or "__getitem__"), _get, owner, indexer, key)
    is_copy = any(map(_is_array, key if isinstance(key, tuple) else [key]))
    return part if is_copy else share(owner, part)


def _get(owner: Any, indexer: str | None, key: Any) -> Any:
    return (getattr(owner, indexer) if indexer else owner)[key]


def _by_position(series: Series, key: Any) -> Any:
    """Return what positions select, or None if pandas must decide. It aligns a labelled mask."""
    if isinstance(key, Opaque) or callable(key) or (isinstance(key, Series) and _is_mask(key)):
        return None
    key = unlabelled(key)
    part = series.fastad_values[key]
    if not part.ndim:
        return part
    return Series(part, series.fastad_labels.selecting(key), series.fastad_name)


def _by_label(series: Series, key: Any) -> Any:
    """Return what a mask or a single label selects, or None if pandas must decide."""
    labels = series.fastad_labels
    if isinstance(key, Series) and _is_mask(key) and labels.matches(key.fastad_labels):
        key = key.fastad_values
    if isinstance(key, Tracer) and _is_mask(key):
        return _by_position(series, key)
    if _is_label(key) and (position := labels.position(key)) is not None:
        return series.fastad_values[position]
    return None


def _counts_rows(series: Series, key: Any) -> bool:
    """Whether `series[key]` is a slice by position. pandas 2 slices an index of floats by label."""
    if not isinstance(key, slice):
        return False
    if not all(x is None or type(x) is int for x in (key.start, key.stop, key.step)):
        return False
    return not (IS_PANDAS_2 and series.fastad_labels.are_floats())


def _is_label(key: Any) -> bool:
    if isinstance(key, Tracer):
        return key.kind is not Kind.ARRAY and key.dtype.kind in "iu"
    return type(key) is int or (type(key) is str and not has_token(key))


def _is_mask(x: Any) -> bool:
    return x.ndim == 1 and x.dtype == np.bool_


def _is_array(key: Any) -> bool:
    return isinstance(key, list | Series | Opaque) or (isinstance(key, Tracer) and key.ndim > 0)
