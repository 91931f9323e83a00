"""Finite differences that come with an estimate of their own error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

# Keeps the steps away from round numbers, where kinks tend to be.
_FIRST_STEP = 0.0113
_SHRINKAGE = 4
# Uneven places, at which what a cubic fails to fit is rounding error.
_PROBES = np.sqrt([1, 3, 7, 13, 19, 29, 41, 53, 67, 83])


@dataclass
class Estimate:
    value: np.ndarray
    error: np.ndarray


@dataclass
class Slopes:
    """The slope of each result along one direction, and which results jump or end there."""

    central: Estimate
    left: Estimate
    right: Estimate
    is_broken: np.ndarray


def _extrapolate(quotients: np.ndarray, noise: np.ndarray, orders: Sequence[int]) -> Estimate:
    """Remove the error terms of the given orders, and choose the best step for each result."""
    for order in orders:
        quotients = quotients[1:] + np.diff(quotients, axis=0) / (_SHRINKAGE**order - 1)
    gaps = np.abs(np.diff(quotients, axis=0))
    errors = np.nan_to_num(gaps + noise[-len(gaps) :], nan=np.inf, posinf=np.inf)
    # Long steps can agree with each other by passing over a feature that short ones resolve.
    for k in range(len(gaps) - 1):
        apart = np.abs(quotients[k + 2 :] - quotients[k + 1]) - 8 * errors[k + 1 :]
        errors[k] = np.fmax(errors[k], np.fmax.reduce(apart, axis=0))
    best, columns = np.argmin(errors, axis=0), np.arange(errors.shape[1])
    return Estimate(quotients[best + 1, columns], errors[best, columns])


def _rounding_error(along: Callable[[float], np.ndarray], spacing: float) -> np.ndarray:
    """Measure the noise in the results, which cancellation can make far more than an ulp."""
    values = np.array([along(spacing * place) for place in _PROBES])
    basis, _ = np.linalg.qr(np.vander(_PROBES, 4))
    changes = values - values[0]
    return 4 * np.abs(changes - basis @ (basis.T @ changes)).max(axis=0)


def slopes(
    f: Callable[[np.ndarray], np.ndarray], point: np.ndarray, direction: np.ndarray, epsilon: float
) -> Slopes:
    """Differentiate a map between vectors, whose arithmetic has the precision `epsilon`."""

    def along(step: float) -> np.ndarray:
        return f(point + step * direction)

    # An entry near zero may be a small number, or one of size 1 that happens to lie there.
    sizes = np.where(point == 0, 1, np.abs(point))
    short, long = (1 / np.max(np.abs(direction) / s) for s in (sizes, np.maximum(sizes, 1)))
    shortest = max(short, long * 1e-14) * epsilon**0.25 / 1000
    count = int(np.log(_FIRST_STEP * long / shortest) / np.log(_SHRINKAGE)) + 1
    steps = _FIRST_STEP * long / float(_SHRINKAGE) ** np.arange(count)[:, None]
    value = along(0)
    ahead, behind = (np.array([along(h) for h in sign * steps[:, 0]]) for sign in (1, -1))

    central = (ahead - behind) / (2 * steps)
    measured = np.fmax(_rounding_error(along, shortest), _rounding_error(along, -8 * shortest))
    size = np.fmax(np.abs(ahead), np.abs(behind)) + np.abs(central) * short
    noise = np.fmax(4 * epsilon * size, measured)
    # A result that is constant but for rounding gives no hint of its scale.
    is_flat = np.all((ahead == value) & (behind == value), axis=0)
    noise = np.where(is_flat, np.maximum(noise, epsilon * _FIRST_STEP), noise)
    change = np.abs(ahead - value) + np.abs(behind - value)
    jumps = (change[-1] > change[-3] / 2) & (change[-1] > 100 * noise[-1])
    return Slopes(
        _extrapolate(central, noise / steps, [2]),
        _extrapolate((value - behind) / steps, 2 * noise / steps, [1, 2]),
        _extrapolate((ahead - value) / steps, 2 * noise / steps, [1, 2]),
        jumps | ~np.isfinite(change[-1]),
    )
