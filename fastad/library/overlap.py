"""The two assignments in which NumPy may read what it has just written.

It copies in place between vectors that overlap and have unequal strides, as in `y[::2] = y[:4]`,
and it reads a mask as it goes, as in `m[m[::-1]] = False`. Traced code would not, so it refuses.
"""

from __future__ import annotations

import functools

import numpy as np

from fastad.capture.tracer import Tracer
from fastad.errors import UnsupportedError
from fastad.ir import Value
from fastad.ir.types import is_static
from fastad.primitives.effects import check
from fastad.primitives.extents import product
from fastad.primitives.shape import iota, reshape

_MESSAGE = (
    "this assignment overwrites elements of its source before NumPy reads them; "
    "assign a .copy() of the source"
)


def _addresses(view: Tracer) -> Tracer:
    shape = view.storage.unchecked.shape
    numbers = reshape(iota((product(shape),)), shape)
    return Tracer(functools.reduce(lambda x, each: each.read(x), view.views, numbers))


def check_overlap(target: Tracer, source: Tracer) -> None:
    """Both are views of one storage, and their shapes broadcast."""
    if target.ndim != 1 or source.ndim != 1 or not (target.steps and source.steps):
        return
    (step,), (source_step,) = target.steps, source.steps
    is_single = is_static(source.extents) and source.extents[0] in (0, 1)
    if step == source_step or step * source_step <= 0 or is_single:
        return
    written, read = (_addresses(x)[:: 1 if step > 0 else -1] for x in (target, source))
    first, first_read = written[:1].sum(), read[:1].sum()
    spacing = np.maximum(written[1:2].sum() - first, 1)
    turn, rest = np.divmod(read - first, spacing)
    is_written = (rest == 0) & (turn >= 0) & (read <= written[-1:].sum())
    # NumPy starts from the far end if the target begins within the source.
    is_reversed = (first_read < first) & (read[-1:].sum() + abs(source_step) > first)
    own_turn = Tracer(iota(read.extents))
    is_early = np.where(is_reversed, turn > own_turn, turn < own_turn)
    check((~(is_written & is_early)).value, UnsupportedError, _MESSAGE)


def check_mask_overlap(target: Tracer, mask: Tracer, before: Value) -> None:
    """Call after assigning through a mask that is a view of the same storage, and held `before`."""
    is_elsewhere = _addresses(target) != _addresses(mask)
    is_early = is_elsewhere & (mask != Tracer(before))
    message = "this assignment changes its own mask as NumPy reads it; index with a .copy() of it"
    check((~is_early).value, UnsupportedError, message)
