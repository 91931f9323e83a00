"""Python's `statistics`."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, ValuesView
from typing import Any

import numpy as np

from fastad.capture.dependence import is_differentiated
from fastad.capture.dispatch import call_unlisted
from fastad.capture.table import LABELLED, replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.library.on_demand import reals

# Each function of one sample, with the least size that it takes.
_FORMULAS: dict[str, tuple[int, Callable[..., Any]]] = {
    "mean": (1, np.mean),
    "fmean": (1, np.mean),
    "median": (1, np.median),
    "variance": (2, lambda x: np.var(x, ddof=1)),
    "pvariance": (1, np.var),
    "stdev": (2, lambda x: np.std(x, ddof=1)),
    "pstdev": (1, np.std),
}


def _register(original: Any, least: int, formula: Callable[..., Any]) -> None:
    @replaces(original)
    def call(data: Any, *args: Any, **options: Any) -> Any:
        data = list(data) if isinstance(data, Iterator | ValuesView) else data
        if args or options or not is_differentiated(data) or reals(data).shape[0] < least:
            return call_unlisted(original, (data, *args), options)
        return Tracer(formula(reals(data)).value, Kind.PYTHON_SCALAR)

    LABELLED.add(original)


for _name, (_least, _formula) in _FORMULAS.items():
    _register(getattr(statistics, _name), _least, _formula)
