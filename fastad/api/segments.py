"""The segment reductions of `fastad.ops`. Each is one scatter, on plain or on traced arrays."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastad.api.operations import array_of
from fastad.capture.tracer import Tracer, length
from fastad.ir.types import is_half
from fastad.library.counting import bins_for
from fastad.library.operands import same_shape
from fastad.library.sizes import as_size
from fastad.primitives.effects import check
from fastad_kernels.language import identity

_NEGATIVE = "num_segments must not be negative"


def _integers(name: str, indices: ArrayLike) -> Any:
    array = array_of(indices)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} must be integers, not {array.dtype}")
    if array.dtype == np.uint64:
        # One too large for int64 must stay out of range, and not turn negative.
        array = np.minimum(array, 2**63 - 1)
    return array.astype(np.int64)


def _leads(ids: Any, data: Any) -> bool:
    if isinstance(ids, Tracer):
        return same_shape(ids.extents, data.extents[: ids.ndim])
    return ids.shape == data.shape[: ids.ndim]


def _number_of_segments(ids: Any, asked: Any) -> Any:
    message = "a segment id is not below num_segments"
    if isinstance(ids, Tracer):
        if asked is None:
            return length(bins_for(ids.value))
        count = length(as_size(asked, _NEGATIVE))
        check((ids < count).value, IndexError, message)
        return count
    needed = int(ids.max(initial=-1)) + 1
    count = needed if asked is None else operator.index(asked)
    if count < 0:
        raise ValueError(_NEGATIVE)
    if count < needed:
        raise IndexError(message)
    return count


def _wide(dtype: np.dtype) -> np.dtype:
    """A running sum in half precision stops growing after a few thousand terms."""
    return np.dtype(np.float32) if is_half(dtype) else dtype


def _narrowed(array: Any, dtype: np.dtype) -> Any:
    return array if array.dtype == dtype else array.astype(dtype)


class _Segments:
    """Rows with a negative id go to one more segment, past the end, which is then cut off."""

    def __init__(self, data: ArrayLike, segment_ids: ArrayLike, num_segments: Any) -> None:
        self.data, ids = array_of(data), _integers("segment_ids", segment_ids)
        if not ids.ndim or not _leads(ids, self.data):
            raise ValueError("segment_ids must have one id for each row of the data")
        self.count = _number_of_segments(ids, num_segments)
        self.places, self.row = np.where(ids < 0, self.count, ids), self.data.shape[ids.ndim :]

    def _scattered(self, combine: str, terms: Any, dtype: np.dtype, row: tuple) -> Any:
        start = identity(combine, dtype)
        out = np.full_like(self.data, start, dtype, "C", shape=(self.count + 1, *row))
        with np.errstate(invalid="ignore"):
            getattr(np, combine).at(out, self.places, terms)
        return out[: self.count]

    def reduced(self, combine: str) -> Any:
        dtype = self.data.dtype
        if combine in ("add", "multiply"):
            # Bools and short integers widen, as in `np.sum`.
            dtype = np.sum(np.zeros(0, dtype)).dtype
            return _narrowed(self._scattered(combine, self.data, _wide(dtype), self.row), dtype)
        return self._scattered(combine, self.data, dtype, self.row)

    def averaged(self, by_root: bool) -> Any:
        dtype = np.dtype(float) if self.data.dtype.kind in "biu" else self.data.dtype
        counts = self._scattered("add", 1, np.dtype(np.int64), ())
        sizes = np.maximum(counts, 1).astype(_wide(dtype))[(..., *[None] * len(self.row))]
        total = self._scattered("add", self.data, _wide(dtype), self.row)
        return _narrowed(total / (np.sqrt(sizes) if by_root else sizes), dtype)


def segment_sum(data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None) -> Any:
    """Sum the rows of `data` that share an id. An empty segment gives 0.

    The ids need not be sorted. A negative one drops its row, and one past the end raises
    `IndexError`. By default there are just enough segments for the largest id.
    """
    return _Segments(data, segment_ids, num_segments).reduced("add")


def segment_mean(data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None) -> Any:
    """Average the rows that share an id, as in `segment_sum`. An empty segment gives 0."""
    return _Segments(data, segment_ids, num_segments).averaged(by_root=False)


def segment_sqrt_n(data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None) -> Any:
    """Return `segment_sum` over the root of each segment's count. An empty segment gives 0."""
    return _Segments(data, segment_ids, num_segments).averaged(by_root=True)


def segment_max(data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None) -> Any:
    """Return each segment's maximum, or -inf if it is empty. Ties share the derivative evenly."""
    return _Segments(data, segment_ids, num_segments).reduced("maximum")


def segment_min(data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None) -> Any:
    """Return each segment's minimum, or inf if it is empty. Ties share the derivative evenly."""
    return _Segments(data, segment_ids, num_segments).reduced("minimum")


def segment_prod(data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None) -> Any:
    """Return each segment's product, or 1 if it is empty. Its derivative is exact at zeros."""
    return _Segments(data, segment_ids, num_segments).reduced("multiply")


def _rows(data: ArrayLike, indices: ArrayLike) -> Any:
    return array_of(data)[_integers("indices", indices)]


def sparse_segment_sum(
    data: ArrayLike, indices: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None
) -> Any:
    """Return `segment_sum` of `data[indices]`, which compiled code does not build."""
    return segment_sum(_rows(data, indices), segment_ids, num_segments)


def sparse_segment_mean(
    data: ArrayLike, indices: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None
) -> Any:
    """Return `segment_mean` of `data[indices]`, which compiled code does not build."""
    return segment_mean(_rows(data, indices), segment_ids, num_segments)


def sparse_segment_sqrt_n(
    data: ArrayLike, indices: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None
) -> Any:
    """Return `segment_sqrt_n` of `data[indices]`, which compiled code does not build."""
    return segment_sqrt_n(_rows(data, indices), segment_ids, num_segments)
