"""Partial derivatives of a plain NumPy function by moving one parameter at a time.

`coordinates` are flat indices into `x`. A step is relative to its parameter, or to 1 if that is
larger, and the default steps of the two difference formulas are SciPy's.
"""

import numpy as np

EPSILON = np.finfo(float).eps


def _moved(f, x, coordinate, shift):
    """Return `f` with one parameter shifted, and that parameter as it was rounded."""
    original = x.flat[coordinate]
    x.flat[coordinate] = moved = original + shift * max(1, abs(original))
    value = f(x)
    x.flat[coordinate] = original
    return value, moved


def forward_differences(f, x, coordinates, step=EPSILON**0.5):
    base, partials = f(x), []
    for coordinate in coordinates:
        above, high = _moved(f, x, coordinate, step)
        partials.append((above - base) / (high - x.flat[coordinate]))
    return np.array(partials)


def central_differences(f, x, coordinates, step=EPSILON ** (1 / 3)):
    partials = []
    for coordinate in coordinates:
        above, high = _moved(f, x, coordinate, step)
        below, low = _moved(f, x, coordinate, -step)
        partials.append((above - below) / (high - low))
    return np.array(partials)


def complex_step(f, x, coordinates, step=1e-20):
    point, partials = x.astype(complex), []
    for coordinate in coordinates:
        value, moved = _moved(f, point, coordinate, step * 1j)
        partials.append(value.imag / moved.imag)
    return np.array(partials)
