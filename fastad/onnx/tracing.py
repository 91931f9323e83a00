"""All that this package needs from the tracer's internals.

The package's code runs as it stands, on two kinds of tensor. A *known* one is a NumPy array, on
which NumPy works at once: a shape, a constant, or a function of those. A *traced* one stands for an
array of the compiled program. Since this code is not rewritten as a user's is, it asks for compiled
branches and loops by name.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fastad
from fastad.capture import syntax
from fastad.capture.dispatch import dispatch
from fastad.capture.trace import active, current
from fastad.capture.tracer import Tracer, is_supported, unlabelled
from fastad.library.operands import as_array

__all__ = [
    "Immutable",
    "branch",
    "is_supported",
    "is_traced",
    "is_tracing",
    "known",
    "loop",
    "traced",
    "with_known_shape",
]

Tensor = Any
Step = Callable[[Tensor, tuple], tuple[Any, Sequence[Any], Sequence[Tensor]]]


class Immutable:
    """An object that traced code may use as it is, for a trace is kept only for that object."""

    def _fastad_lift(self, read: Any, path: Any) -> Any:
        current().guards.require_same(path, self)
        return self


def is_tracing() -> bool:
    return active.trace is not None


def is_traced(x: Any) -> bool:
    return isinstance(x, Tracer)


def traced(x: Any) -> Tensor:
    """Return anything array-like as a traced array."""
    return x if is_traced(x) and x.ndim else dispatch(np.asarray, (as_array(unlabelled(x)),), {})


def known(x: Any) -> np.ndarray:
    """Return a tensor's contents. If they depend on an input, each new value costs a trace."""
    return np.asarray(fastad.stop_gradient(x) if is_traced(x) else x)


def with_known_shape(x: Any) -> Any:
    """Fix a shape that depends on data, so that operators can do plain arithmetic on it."""
    is_open = is_traced(x) and any(map(is_traced, x.shape))
    return x.reshape([int(extent) for extent in x.shape]) if is_open else x


def _all_traced(values: Sequence[Any]) -> tuple:
    return tuple(
        x if x is None else _all_traced(x) if isinstance(x, tuple) else traced(x) for x in values
    )


def _name(function: Any, label: str) -> None:
    """A region is known by its code, so each node needs its own to fall back on Python alone."""
    function.__code__ = function.__code__.replace(co_name=label)


def _truth(condition: Any) -> Any:
    return syntax.truth(condition) if is_traced(condition) else bool(condition)


def branch(label: str, condition: Tensor, *arms: Callable[[], Sequence[Any]]) -> Sequence[Any]:
    """Return what the first arm gives if the condition holds, and else what the second gives."""
    if not is_traced(condition):
        return arms[0 if condition else 1]()
    first, second = (lambda: _all_traced(arms[0]())), (lambda: _all_traced(arms[1]()))
    _name(first, label)
    return syntax.choose(condition, first, second)


def loop(
    label: str, count: Any, goes_on: Any, carries: Sequence[Any], step: Step, collected: int
) -> tuple[tuple, list[Tensor | None]]:
    """Repeat `goes_on, carries, rows = step(index, carries)`, at most `count` times.

    Return the last carries, and a stack for each of the `collected` rows, or None if it is empty.
    """
    state = {"goes_on": _truth(goes_on), "carries": _all_traced(carries)}
    stacks: list[list[Tensor]] = [[] for _ in range(collected)]

    def body(index: Any) -> Any:
        def advance() -> None:
            position = traced(index) if is_traced(index) else np.asarray(index, np.int64)
            goes_on, carries, rows = step(position, state["carries"])
            state.update(goes_on=_truth(goes_on), carries=_all_traced(carries))
            for stack, row in zip(stacks, rows, strict=True):
                stack.append(traced(row))

        _name(advance, label)
        return syntax.branch(state["goes_on"], advance, lambda: syntax.jumping("Break"), ())

    _name(body, label)
    syntax.for_each(dispatch(range, (count,), {}), body)
    return state["carries"], [as_array(x) if x else None for x in stacks]
