"""Cutting several arrays into chunks of the same whole rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np


def _as_sized_array(data: Any) -> Any:
    if dask.is_dask_collection(data) and getattr(data, "ndim", None) == 1:
        data = data.to_dask_array() if hasattr(data, "to_dask_array") else data
    if isinstance(data, np.ndarray) and data.ndim:
        # Naming it by its contents would read them all on each call.
        return da.from_array(data, chunks=-1, name=False, asarray=False)
    if not isinstance(data, da.Array) or not data.ndim:
        kind = f"0-d {type(data).__name__}" if hasattr(data, "chunks") else type(data).__name__
        raise TypeError(
            f"the data must be Dask or NumPy arrays with rows, but got a {kind}; convert a table "
            "with .to_dask_array() or .to_numpy(), and bind other values with functools.partial"
        )
    return data.copy().compute_chunk_sizes() if any(map(math.isnan, data.shape)) else data


def aligned(data: Sequence[Any]) -> list[Any]:
    """Return the arrays with equal row chunks, one chunk across, and no empty ones."""
    if not data:
        raise TypeError("expected the parameters, and then at least one Dask array")
    arrays = [_as_sized_array(x) for x in data]
    lengths = [int(x.shape[0]) for x in arrays]
    if len(set(lengths)) > 1:
        raise ValueError(f"the arrays must have the same number of rows, but have {lengths}")
    if not lengths[0]:
        return [da.empty(x.shape, dtype=x.dtype, chunks=-1) for x in arrays]
    # The largest array that is cut into rows stays where it is.
    leader = max(arrays, key=lambda x: (x.numblocks[0] > 1, x.nbytes))
    rows = tuple(int(size) for size in leader.chunks[0] if size)
    return [_rechunked(x, (rows, *((size,) for size in x.shape[1:]))) for x in arrays]


def _rechunked(array: Any, chunks: tuple) -> Any:
    # Unlike a peer-to-peer shuffle, plain tasks need no disk and are simply run again if lost.
    return array if array.chunks == chunks else array.rechunk(chunks, method="tasks")
