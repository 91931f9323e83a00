"""What a method needs beyond operators, for Vectors and for NumPy arrays.

SciPy has no shape derivatives for the interpreter to call, so those methods are written once and
run on either.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad_kernels import mathlib
from fastad_kernels.mathlib.special.tools import repeat
from fastad_kernels.vector import Vector


@dataclass(frozen=True)
class Backend:
    """`like`, `where`, `rarely` and `repeat` do what their namesakes for Vectors do."""

    like: Callable[..., Any]
    where: Callable[..., Any]
    rarely: Callable[..., list[Any]]
    repeat: Callable[..., list[Any]]
    exp: Callable[[Any], Any]
    expm1: Callable[[Any], Any]
    log: Callable[[Any], Any]
    log1p: Callable[[Any], Any]


def _rarely(condition: Any, repair: Callable[[], Sequence[Any]], *usual: Any) -> list[Any]:
    if not condition.any():
        return list(usual)
    return [np.where(condition, new, old) for new, old in zip(repair(), usual, strict=True)]


def _repeat(active: Any, step: Callable[..., Sequence[Any]], *state: Any) -> list[Any]:
    current = [active, *state]
    while current[0].any():
        pairs = zip(step(*current[1:]), current, strict=True)
        current = [np.where(current[0], new, old) for new, old in pairs]
    return current[1:]


_FUNCTIONS = "exp", "expm1", "log", "log1p"
_VECTORS = Backend(
    Vector.like, Vector.select, Vector.rarely, repeat, *(getattr(mathlib, f) for f in _FUNCTIONS)
)
_ARRAYS = Backend(np.full_like, np.where, _rarely, _repeat, *(getattr(np, f) for f in _FUNCTIONS))


def backend(x: Any) -> Backend:
    return _VECTORS if isinstance(x, Vector) else _ARRAYS
