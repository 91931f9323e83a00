"""The objectives at their timed sizes. Lengths are odd on purpose, to leave vector tails."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench import loop_references, loops, objectives, references


@dataclass(frozen=True)
class Problem:
    """An objective, and a function that draws its arguments from a random generator."""

    name: str
    draw: Callable[[np.random.Generator], tuple]

    @property
    def function(self) -> Callable:
        return getattr(objectives, self.name)

    def arguments(self) -> tuple:
        return self.draw(np.random.default_rng(0))

    def suits(self, method: str) -> bool:
        """Whether a method can run the objective's text."""
        return method != "njit"

    def reference(self, *args: np.ndarray) -> tuple[np.longdouble, np.ndarray]:
        """Return the value and the gradient in long double, to resolve float64's last digits."""
        wide = [a.astype(np.longdouble) if a.dtype.kind == "f" else a for a in args]
        return self.function(*wide), getattr(references, self.name)(*wide)


class Likelihood(Problem):
    """An objective written with SciPy's functions, which take no long double or complex number."""

    @property
    def function(self) -> Callable:
        return getattr(importlib.import_module("bench.likelihoods"), self.name)

    def reference(self, *args: np.ndarray) -> tuple[np.longdouble, np.ndarray]:
        return self.function(*args), getattr(references, self.name)(*args)

    def suits(self, method: str) -> bool:
        return method not in ("complex_step", "torch", "pytensor", "njit")


class Loops(Problem):
    """An objective written as Python loops, which no peer can differentiate."""

    @property
    def function(self) -> Callable:
        return getattr(loops, self.name)

    def reference(self, *args: np.ndarray) -> tuple[np.longdouble, np.ndarray]:
        wide = [a.astype(np.longdouble) if isinstance(a, np.ndarray) else a for a in args]
        return self.function(*args), getattr(loop_references, self.name)(*wide)

    def suits(self, method: str) -> bool:
        return method in ("fastad_reverse", "njit")


def mixture(n):
    return Problem("mixture", lambda r: (np.array([0.3, -1.0, 1.2, 1.0, 0.8]), r.normal(size=n)))


def damped_wave(n):
    start = [2.0, 0.3, 5.0, 0.1, 0.5, 0.02]
    return Problem(
        "damped_wave", lambda r: (np.array(start), np.linspace(0, 10, n), r.normal(size=n))
    )


def rosenbrock(n):
    return Problem("rosenbrock", lambda r: (r.normal(size=n),))


def total_variation(side):
    return Problem("total_variation", lambda r: tuple(r.normal(size=(2, side, side))))


def logistic(n, d):
    return Problem(
        "logistic",
        lambda r: (r.normal(0, 0.1, d), r.normal(size=(n, d)), r.integers(0, 2, n) * 1.0),
    )


def pair_potential(n):
    return Problem("pair_potential", lambda r: (r.normal(0, 5, (n, 3)),))


def random_effects(n, groups):
    return Problem(
        "random_effects",
        lambda r: (r.normal(size=groups + 2), r.integers(0, groups, n), *r.normal(size=(2, n))),
    )


def cluster_mixture(n, clusters):
    return Problem(
        "cluster_mixture", lambda r: (r.normal(size=(clusters, 8)), r.normal(size=(n, 8)))
    )


def perceptron(n, width):
    return Problem(
        "perceptron",
        lambda r: (r.normal(0, 0.1, (74, width)), r.normal(size=(n, 64)), r.normal(size=(n, 10))),
    )


def _regression(name, n, d, observe):
    def draw(r):
        X, truth = r.normal(size=(n, d)), r.normal(0, 0.3, d)
        return r.normal(0, 0.1, d + 1), X, observe(r, X @ truth) * 1.0

    return Likelihood(name, draw)


def censored_regression(n, d):
    return _regression("censored_regression", n, d, lambda r, z: np.maximum(r.normal(z), 0))


def negative_binomial(n, d):
    return _regression(
        "negative_binomial", n, d, lambda r, z: r.negative_binomial(2, 2 / (2 + np.exp(1 + z)))
    )


def gaussian_process(n, d):
    return Likelihood(
        "gaussian_process",
        lambda r: (r.normal(0, 0.1, d + 2), r.normal(size=(n, d)), r.normal(size=n)),
    )


def garch(n):
    return Loops("garch", lambda r: (np.array([0.1, 0.05, 0.8, 0.1]), r.normal(size=n)))


def heat(cells, steps):
    return Loops("heat", lambda r: (r.uniform(0.1, 0.4, cells), r.normal(size=cells), steps))


def kepler(n):
    return Loops("kepler", lambda r: (np.array([0.4, 0.1]), r.uniform(0, 6, n)))


def cutoff_pairs(n, side):
    return Loops("cutoff_pairs", lambda r: (r.uniform(0, side, (n, 3)), 2.5))


def tridiagonal(n):
    return Loops("tridiagonal", lambda r: (r.uniform(2.5, 3, n), r.normal(size=n)))


GROUPS = {
    "large": [
        mixture(1_000_003),
        damped_wave(1_000_003),
        rosenbrock(1_000_003),
        total_variation(1001),
        logistic(130_003, 30),
        pair_potential(1001),
        random_effects(1_000_003, 1000),
        cluster_mixture(20_003, 20),
        perceptron(4001, 128),
        censored_regression(200_003, 10),
        negative_binomial(200_003, 10),
        gaussian_process(751, 4),
    ],
    "small": [
        mixture(101),
        damped_wave(201),
        rosenbrock(11),
        logistic(201, 10),
        random_effects(101, 8),
    ],
    "scaling": [rosenbrock(10**power + 1) for power in range(1, 7)],
    "loops": [
        garch(100_003),
        heat(501, 500),
        kepler(20_003),
        cutoff_pairs(1001, 10),
        tridiagonal(100_003),
    ],
    # The recurrences among the loops, at ten times the length.
    "longer": [garch(1_000_003), heat(501, 5000), tridiagonal(1_000_003)],
}
