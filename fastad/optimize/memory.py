"""Remembering results, since SciPy asks for a value and its derivatives in separate calls."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

BUDGET_BYTES = 32 * 2**20
# However large they are: line searches and trust regions go back to a recent point.
FEWEST_POINTS = 3
_ENTRY_BYTES = 500


class _Key(bytes):
    def __hash__(self) -> int:
        # Hashing all of a long vector would take longer than evaluating many functions does.
        return hash(self[:: len(self) // 4096 * 2 + 1])


def _size(part: Any) -> int:
    return 2 * part.data.nbytes if scipy.sparse.issparse(part) else part.nbytes


class Remembered:
    """A function of `vectors` arrays and further arguments, run once for each distinct set.

    Its result is an array or a tuple of them. Calling this gives the first of those.
    """

    def __init__(self, function: Callable[..., Any], vectors: int = 1) -> None:
        self._function, self._vectors = function, vectors
        self._results: OrderedDict[_Key, tuple[tuple, int]] = OrderedDict()
        self._bytes = 0
        self._others: tuple = ()

    def _find(self, args: tuple, kwargs: dict[str, Any]) -> tuple:
        # Fresh floats: SciPy passes its own buffers and, at the start, the user's integers.
        vectors = [np.array(x, order="C") for x in args[: self._vectors]]
        vectors = [x if x.dtype.kind in "fc" else x.astype(float) for x in vectors]
        args = args[self._vectors :]
        others = (*args, *kwargs.values())
        if len(others) != len(self._others) or not all(map(operator.is_, others, self._others)):
            self._results.clear()
            self._others, self._bytes = others, 0

        key = _Key(b"".join(x.data for x in vectors))
        if key not in self._results:
            result = self._function(*vectors, *args, **kwargs)
            parts = result if isinstance(result, tuple) else (result,)
            size = len(key) + sum(map(_size, parts)) + _ENTRY_BYTES
            self._results[key] = parts, size
            self._bytes += size
            while self._bytes > BUDGET_BYTES and len(self._results) > FEWEST_POINTS:
                self._bytes -= self._results.popitem(last=False)[1][1]
        self._results.move_to_end(key)
        return self._results[key][0]

    # Each gives a copy, since solvers scale residuals and Jacobians in place.
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._find(args, kwargs)[0].copy()

    def derivative(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._find(args, kwargs)[1].copy()

    def second_derivative(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._find(args, kwargs)[2].copy()
