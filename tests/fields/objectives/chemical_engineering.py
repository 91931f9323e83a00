"""An objective from chemical engineering."""

# ruff: noqa: B023  (each solver is done with its function before the loop goes on)

import math
import statistics

import numpy as np
import pandas as pd
from scipy import (
    constants,
    optimize,
)

ANTOINE = pd.DataFrame(
    {"A": [8.20417, 8.07131], "B": [1642.89, 1730.63], "C": [230.3, 233.426]},
    index=["ethanol", "water"],
)
VLE = np.array([[0.1, 86.5, 0.44], [0.3, 81.6, 0.58], [0.6, 79.2, 0.70], [0.85, 78.2, 0.86]])


def psat(T):
    return 10 ** (ANTOINE.A - ANTOINE.B / (T + ANTOINE.C)).to_numpy()


def nrtl(x, T, b, alpha):
    tau = b / (T + constants.zero_Celsius)
    G = np.exp(-alpha * tau)
    s = x @ G
    mean = x @ (tau * G) / s
    return np.exp(mean + (G * (tau - mean)) @ (x / s))


def vle_misfit(p):
    b = np.array([[0, p[0]], [p[1], 0]]) * 100
    errors = []
    for x1, T_obs, y_obs in VLE:
        x = np.array([x1, 1 - x1])
        sol = optimize.root_scalar(
            lambda T: np.sum(x * nrtl(x, T, b, p[2]) * psat(T)) - 760, bracket=(50, 120), xtol=1e-13
        )
        assert sol.converged
        y = x * nrtl(x, sol.root, b, p[2]) * psat(sol.root) / 760
        errors += [(sol.root - T_obs) / 0.2, (y[0] - y_obs) / 0.01]
    return math.sqrt(statistics.fmean(e * e for e in errors))


CASE = (vle_misfit, np.array([-0.4, 6.5, 0.3]))
