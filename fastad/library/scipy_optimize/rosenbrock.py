"""Rosenbrock's function, which is the first thing that most people minimise."""

from typing import Any

import numpy as np
import scipy.optimize

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.library.operands import as_array


@replaces(scipy.optimize.rosen)
def rosen(x: Any) -> Any:
    x = as_array(x)
    return np.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2, axis=0)


@replaces(scipy.optimize.rosen_der)
def rosen_der(x: Any) -> Tracer:
    x = as_array(x)
    valley = 200.0 * (x[1:] - x[:-1] ** 2)
    edge = np.zeros_like(valley[:1])
    behind = -2 * x[:-1] * valley - 2 * (1 - x[:-1])
    return np.concatenate([behind, edge]) + np.concatenate([edge, valley])
