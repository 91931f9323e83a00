"""What the solvers share: when to fill in a derivative, and what to do if that fails."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

import fastad
from fastad.optimize import traced
from fastad.optimize.memory import Remembered

Function = Callable[..., Any]
Result = TypeVar("Result")

_SCHEMES = ("2-point", "3-point", "cs")


def is_scheme(derivative: Any) -> bool:
    return isinstance(derivative, str) and derivative in _SCHEMES


def is_wanted(derivative: Any) -> bool:
    """Whether SciPy would estimate this derivative. Anything invalid is left for it to refuse."""
    return derivative is None or derivative is False or is_scheme(derivative)


def has_step(options: Any, *names: str) -> bool:
    """Whether a step size was chosen, which asks for finite differences in earnest."""
    return any(np.any((options or {}).get(name)) for name in names)


def compiled(form: Function, function: Function, vectors: int = 1) -> Remembered:
    if not callable(function):
        raise TypeError(f"expected a function, but got {type(function).__name__}")
    return Remembered(fastad.jit(traced.Form(form, function)), vectors)


def with_jacobian(function: Function) -> tuple[Function, Function]:
    """Return functions for the value and the Jacobian, which share one evaluation."""
    both = compiled(traced.value_and_jacobian, function)
    return both, both.derivative


def with_sparse_jacobian(function: Function) -> tuple[Function, Function]:
    sparse = fastad.sparse_jacobian(traced.Form(traced.flat, function))
    return compiled(traced.array, function), Remembered(sparse)


def exact_or_plain(
    exact: Callable[[], Result], plain: Callable[[], Result], may_be_plain: bool, name: str
) -> Result:
    """Run `exact`. If it is refused, `plain` may stand in where it is what the call asked for."""
    try:
        return exact()
    except fastad.UnsupportedError as error:
        if not may_be_plain:
            error.add_note(f"Or use scipy.optimize.{name}, which estimates derivatives instead.")
            raise
        message = f"{name} runs as plain SciPy, since {error}"
    warnings.warn(message, fastad.PerformanceWarning, stacklevel=3)
    return plain()
