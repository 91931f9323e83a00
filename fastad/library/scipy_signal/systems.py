"""Linear systems in continuous time, and their responses at given times or frequencies."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg
import scipy.signal

from fastad.library.branch_cuts import unwrap
from fastad.library.on_demand import (
    differentiates,
    ensure,
    expect,
    reals,
    require,
    traced,
    zeros,
)
from fastad.library.rebuilt import Rebuilt
from fastad.library.recurrences import scanned

_CLASSES = {2: type(scipy.signal.lti(1, 1)), 4: type(scipy.signal.lti(1, 1, 1, 1))}


class System(Rebuilt):
    """A numerator and a denominator, or the four matrices of a state space."""

    def __init__(self, *parts: Any) -> None:
        require(len(parts) in (2, 4))
        widen = np.atleast_1d if len(parts) == 2 else np.atleast_2d
        self.fastad_class, self._parts = _CLASSES[len(parts)], [widen(reals(x)) for x in parts]
        # SciPy normalises a transfer function, but keeps the very matrices of a state space.
        self._parts = [x.copy() if len(parts) == 2 else x for x in self._parts]
        require(all(x.ndim == len(parts) // 2 for x in self._parts))

    def _fastad_export(self) -> tuple:
        return scipy.signal.lti, *self._parts

    def output(self, U: Any, T: Any, X0: Any = None) -> Any:
        return lsim(self, U, T, X0)

    def step(self, X0: Any = None, T: Any = None) -> Any:
        return step(self, X0, T)

    def impulse(self, X0: Any = None, T: Any = None) -> Any:
        return impulse(self, X0, T)

    def freqresp(self, w: Any) -> Any:
        return freqresp(self, w)

    def bode(self, w: Any) -> Any:
        return bode(self, w)


def _parts(system: Any) -> list[Any]:
    require(type(system) is System or isinstance(system, tuple | list))
    return (system if type(system) is System else System(*system))._parts


def _matrices(system: Any) -> list[Any]:
    if len(parts := _parts(system)) == 4:
        return parts
    num, den = parts
    require(len(num) <= len(den) > 1)
    expect(den[0] != 0, "a transfer function's denominator must not start with zero")
    num, den = np.pad(num, (len(den) - len(num), 0)) / den[0], den / den[0]
    order = len(den) - 1
    a = np.concatenate([-den[None, 1:], np.eye(order - 1, order)])
    return [a, reals(np.eye(order, 1)), (num[1:] - num[0] * den[1:])[None], num[None, :1]]


def _iterated(step: Any, start: Any, drive: Any) -> Any:
    """Return the states x[0] = start and x[k + 1] = step @ x[k] + drive[k]."""
    (later,) = scanned(lambda x, push: [step @ x + push] * 2, [start], [drive], [start])
    return np.concatenate([start[None], later])


@differentiates(scipy.signal.lsim, objects=True)
def lsim(system: Any, U: Any, T: Any, X0: Any = None, interp: Any = True) -> Any:
    (a, b, c, d), t = _matrices(system), reals(T)
    n, m = map(int, b.shape)
    require(t.ndim == 1 and len(t) > 1 and a.shape == (n, n) and d.shape == (len(c), m))
    u = zeros(len(t), m) if U is None else reals(U)
    require(not u.ndim or len(u) == len(t))
    u = u.reshape(len(t), m) if u.ndim else u + zeros(len(t), m)
    ensure(t[0] >= 0, "Initial time must be nonnegative")
    ensure(np.isclose(np.diff(t), t[1] - t[0]), "Time steps are not equally spaced.")
    # One exponential gives the response to the state, to a constant input and to a ramp.
    joint = zeros(n + 2 * m, n + 2 * m)
    joint[:n, : n + m] = np.concatenate([a, b], axis=1) * (t[1] - t[0])
    joint[n : n + m, n + m :] = np.eye(m)
    step = traced(scipy.linalg.expm, joint)[:n]
    drive = u[:-1] @ step[:, n : n + m].T
    drive = drive + np.diff(u, axis=0) @ step[:, n + m :].T if interp else drive
    start = zeros(n) if X0 is None else traced(scipy.linalg.expm, a * t[0]) @ reals(X0)
    x = _iterated(step[:, :n], start, drive)
    return t, np.squeeze(x @ c.T + u @ d.T), np.squeeze(x)


@differentiates(scipy.signal.step, objects=True)
def step(system: Any, X0: Any = None, T: Any = None) -> Any:
    require(T is not None and _matrices(system)[1].shape[1] == 1)
    return lsim(system, np.ones_like(reals(T)), T, X0, interp=False)[:2]


@differentiates(scipy.signal.impulse, objects=True)
def impulse(system: Any, X0: Any = None, T: Any = None) -> Any:
    b = _matrices(system)[1]
    require(T is not None and X0 is None and b.shape[1] == 1)
    return lsim(system, None, T, b[:, 0], interp=False)[:2]


@differentiates(scipy.signal.freqresp, objects=True)
def freqresp(system: Any, w: Any) -> Any:
    require(w is not None and reals(w).ndim == 1)
    s = 1j * reals(w)
    if len(parts := _parts(system)) == 2:
        return reals(w), np.polyval(parts[0], s) / np.polyval(parts[1], s)
    a, b, c, d = parts
    require(d.shape == (1, 1))
    states = np.linalg.solve(s[:, None, None] * np.eye(len(a)) - a, b[None])
    return reals(w), (c @ states + d)[:, 0, 0]


@differentiates(scipy.signal.bode, objects=True)
def bode(system: Any, w: Any) -> Any:
    w, gain = freqresp(system, w)
    return w, 20 * np.log10(abs(gain)), np.degrees(unwrap(np.angle(gain)))


differentiates(scipy.signal.lti)(System)
differentiates(scipy.signal.TransferFunction)(lambda num, den, /: System(num, den))
differentiates(scipy.signal.StateSpace)(lambda a, b, c, d, /: System(a, b, c, d))
