"""`checkpoint`: trading time for memory in reverse mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fastad.api.compiled import Compiled
from fastad.library.subtrace import subtrace
from fastad.capture.trace import current
from fastad.ir import Copier, bind, bind_all, build
from fastad.ir.types import is_static
from fastad.primitives.control import IF, RECOMPUTED
from fastad.primitives.shape import zeros_like


def _checkpoint(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    modes = current().scope.modes
    if not modes:
        return f(*args, **kwargs)
    traced = subtrace(lambda _: (None, f(*args, **kwargs)), [], modes, has_aux=True)
    block = traced.block
    if not all(is_static(y.shape) for y in block.outputs):
        # A length that is found inside a region cannot leave it.
        return traced.finish(Copier().inline(block, []))[1]
    never = build([], lambda: map(zeros_like, block.outputs))
    return traced.finish(bind_all(IF, bind(RECOMPUTED), then=block, otherwise=never))[1]


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """Return `f`, whose inner values reverse mode computes again instead of storing.

    A run of n steps, made as sqrt(n) calls that each take sqrt(n) steps, holds O(sqrt(n)) states.
    """
    return Compiled(f, _checkpoint)
