"""An objective from optics."""

import cmath
import itertools
import math
from collections import defaultdict
from functools import cache, reduce

import numpy as np
from scipy import (
    interpolate,
    signal,
)

wavelengths = np.linspace(450, 650, 7)
silver = interpolate.interp1d(
    [400, 500, 600, 700], [0.05 + 2.1j, 0.05 + 3.1j, 0.06 + 4.0j, 0.04 + 4.8j]
)


@cache
def sellmeier(lam_nm):
    l2 = (lam_nm * 1e-3) ** 2
    return math.sqrt(
        1
        + sum(B * l2 / (l2 - C) for B, C in [(1.0396, 0.0060), (0.2318, 0.0200), (1.0105, 103.56)])
    )


def layer_matrix(n, d, lam, sin0, pol):
    cos = np.lib.scimath.sqrt(1 - (sin0 / n) ** 2)
    eta = n * cos if pol == "s" else n / cos
    delta = 2 * np.pi * n * d * cos / lam
    return np.array(
        [
            [cmath.cos(delta), -1j * cmath.sin(delta) / eta],
            [-1j * eta * cmath.sin(delta), cmath.cos(delta)],
        ]
    ), eta


def coating(x):
    *thickness, n_high, angle = x
    sin0 = np.sin(np.deg2rad(angle))
    R = defaultdict(list)
    for lam, pol in itertools.product(wavelengths, "sp"):
        indices = [1.38, n_high, complex(silver(lam)), n_high]
        M = reduce(
            np.dot,
            (
                layer_matrix(n, d, lam, sin0, pol)[0]
                for n, d in zip(indices, thickness, strict=False)
            ),
        )
        eta0, etas = (layer_matrix(n, 0, lam, sin0, pol)[1] for n in (1.0, sellmeier(lam)))
        B, C = M @ [1, etas]
        R[pol].append(abs((eta0 * B - C) / (eta0 * B + C)) ** 2)
    unpolarised = np.mean([R["s"], R["p"]], axis=0)
    return np.trapezoid(unpolarised * signal.windows.hann(9)[1:-1], wavelengths) / np.ptp(
        wavelengths
    )


CASE = (coating, np.array([95.0, 30.0, 10.0, 35.0, 2.3, 20.0]))
