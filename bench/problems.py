"""The objectives at their timed sizes. Lengths are odd on purpose, to leave vector tails."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench import loop_references, loops, matrix_references, objectives, references, residuals


def _widened(args: tuple) -> list:
    return [a.astype(np.longdouble) if a.dtype.kind == "f" else a for a in args]


@dataclass(frozen=True)
class Problem:
    """An objective, and a function that draws its arguments from a random generator."""

    name: str
    draw: Callable[[np.random.Generator], tuple]
    # The name of the transform that is timed, if it is not the value and gradient.
    transform: str | None = None

    # The error above which a result counts as wrong, unless the method itself loses more.
    tolerance = 1e-10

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
        wide = _widened(args)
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
        return method in ("fastad", "two_threads", "one_thread", "njit")


class Float32(Problem):
    """An objective in single precision. Its reference starts from the same rounded numbers."""

    # The rounding errors of a running sum of n terms grow as about sqrt(n) units of 2**-24. This
    # allows four times that for a million terms, so that no order of summation is ruled out.
    tolerance = 4 * 1000 * 2.0**-24

    def suits(self, method: str) -> bool:
        return super().suits(method) and "differences" not in method


@dataclass(frozen=True)
class Repeated(Problem):
    """A sum over rows, on data that is one block many times, so that its reference is cheap."""

    copies: int = 1

    def arguments(self) -> tuple:
        x, *block = super().arguments()
        return x, *(np.concatenate([a] * self.copies) for a in block)

    def reference(self, x: np.ndarray, *data: np.ndarray) -> tuple[np.longdouble, np.ndarray]:
        # A prior is there without any rows, and is not repeated.
        priors = super().reference(x, *(a[:0] for a in data))
        once = super().reference(x, *(a[: len(a) // self.copies] for a in data))
        return tuple(a + self.copies * (b - a) for a, b in zip(priors, once, strict=True))


class Hessian(Problem):
    """An objective's second derivatives. For `hvp`, the second argument is the vector."""

    def reference(self, *args: np.ndarray) -> tuple[None, np.ndarray]:
        return None, getattr(matrix_references, self.name)(*_widened(args))

    def suits(self, method: str) -> bool:
        return method in ("fastad", "jax", "torch", "pytensor")


class Jacobian(Problem):
    """The derivatives of a function that returns a vector."""

    @property
    def function(self) -> Callable:
        return getattr(residuals, self.name)

    def reference(self, *args: np.ndarray) -> tuple[None, np.ndarray]:
        return None, getattr(matrix_references, self.name)(*_widened(args))

    def suits(self, method: str) -> bool:
        # PyTensor's Jacobian has only reverse mode.
        if method == "pytensor":
            return self.transform == "jacrev"
        return method in ("fastad", "jax", "torch")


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


def in_float32(problem):
    def draw(r):
        return tuple(a.astype(np.float32) if a.dtype.kind == "f" else a for a in problem.draw(r))

    return Float32(problem.name, draw)


def tall_jacobian(n):
    return Jacobian("wave_residuals", damped_wave(n).draw, "jacfwd")


def square_jacobian(n, transform):
    def draw(r):
        t = np.linspace(0, 1, n + 2)[1:-1]
        return r.normal(0, 0.1, n), (np.minimum.outer(t, t) - np.outer(t, t)) / (2 * n + 2), t

    return Jacobian("integral_equation", draw, transform)


def wide_jacobian(outputs, n):
    return Jacobian(
        "sensor_readings",
        lambda r: (r.normal(size=n), r.normal(0, n**-0.5, (outputs, n))),
        "jacrev",
    )


def hessian_of(problem):
    return Hessian(problem.name, problem.draw, "hessian")


def rosenbrock_hvp(n):
    return Hessian("rosenbrock", lambda r: tuple(r.normal(size=(2, n))), "hvp")


def _map_reduce(copies):
    """Sums over rows, with about 1 MB of data in each copy."""
    blocks = [
        mixture(125_003),
        damped_wave(62_501),
        logistic(4033, 30),
        random_effects(41_667, 1000),
        cluster_mixture(15_625, 20),
    ]
    return [Repeated(block.name, block.draw, copies=copies) for block in blocks]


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
    ],
    "likelihoods": [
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
    "float32": [
        in_float32(mixture(1_000_003)),
        in_float32(total_variation(1001)),
        in_float32(logistic(130_003, 30)),
        in_float32(pair_potential(1001)),
        in_float32(perceptron(4001, 128)),
    ],
    "jacobian": [
        tall_jacobian(200_003),
        square_jacobian(501, "jacfwd"),
        square_jacobian(501, "jacrev"),
        wide_jacobian(8, 100_003),
    ],
    "hessian": [
        hessian_of(damped_wave(200_003)),
        hessian_of(logistic(2003, 301)),
        rosenbrock_hvp(1_000_003),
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
    "uncached": _map_reduce(101),
    "tenfold": _map_reduce(1010),
}

# A small problem or two from each group, to show that everything runs.
QUICK_GROUPS = {
    "large": [mixture(1001), pair_potential(31)],
    "likelihoods": [censored_regression(201, 3)],
    "small": [rosenbrock(11)],
    "float32": [in_float32(total_variation(31))],
    "jacobian": [tall_jacobian(201), wide_jacobian(3, 201)],
    "hessian": [hessian_of(logistic(201, 5)), rosenbrock_hvp(201)],
    "scaling": GROUPS["scaling"][:2],
    "loops": [garch(101)],
    "longer": [garch(1001)],
    "uncached": _map_reduce(1)[2:3],
    "tenfold": _map_reduce(10)[2:3],
}
