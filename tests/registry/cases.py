"""A case is one call of a registered thing, and the inputs to make it on.

It is written as a lambda. The first parameter receives the thing itself, so a case cannot test
some other function, and the name of each further parameter picks its input from `INPUTS`.
"""

import builtins
import cmath
import contextlib
import functools
import inspect
import itertools
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import scipy

import fastad


def _complex(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


INPUTS = {
    name: draw
    for names, draw in {
        "x y": lambda rng: rng.normal(size=(3, 4)),
        "u v": lambda rng: rng.normal(size=4),
        "a b": lambda rng: rng.normal(size=(3, 3)) + 3 * np.eye(3),
        "cube": lambda rng: rng.normal(size=(2, 3, 4)),
        "p": lambda rng: rng.uniform(0.2, 0.8, size=(3, 4)),
        "q r": lambda rng: rng.uniform(0.2, 0.8, size=4),
        "s t": lambda rng: np.float64(rng.uniform(0.2, 0.8)),
        "z": lambda rng: _complex(rng, 3, 4),
        "c": lambda rng: _complex(rng)[()],
        "n": lambda rng: rng.integers(1, 5, size=(3, 4)),
        "i j": lambda rng: rng.integers(0, 3, size=4),
        "m": lambda rng: rng.permutation(12).reshape(3, 4) < 5,
    }.items()
    for name in names.split()
}
ROOTS = {"np": np, "scipy": scipy, "numba": numba, "fastad": fastad, "statistics": statistics}
ROOTS |= {module.__name__: module for module in (builtins, cmath, contextlib, itertools, math)}


@dataclass(frozen=True)
class Case:
    subject: Any
    call: Callable[..., Any]

    def inputs(self, rng):
        return [INPUTS[name](rng) for name in list(inspect.signature(self.call).parameters)[1:]]


def resolve(path):
    """The object at a dotted path, or None if this version of its library lacks it."""
    root, *names = path.split(".")
    return functools.reduce(lambda owner, name: getattr(owner, name, None), names, ROOTS[root])


def key(subject):
    """Aliases share a key. A bound method is made anew on each read, and a grid has no hash."""
    return subject if callable(subject) or isinstance(subject, str) else id(subject)


# The subject of a method or an attribute of arrays is its name.
CASES: dict[Any, Case] = {}


def add(subject, call):
    case = CASES.setdefault(key(subject), Case(subject, call))
    assert case.call is call, f"{subject} has two cases"


def cases(module, calls):
    """Give each of the names, which are separated by spaces, the call that they are listed with."""
    for names, call in calls.items():
        for name in names.split():
            subject = name if module is None else resolve(f"{module}.{name}")
            if subject is not None:
                add(subject, call)
