"""One method on one problem: built, verified, and only then timed."""

import importlib
import time
import timeit

import numpy as np

from bench.methods import Method
from bench.problems import Problem

VALUE_TOLERANCE = 1e-10
SECONDS_PER_ROUND = 0.05


class WrongResult(Exception):
    """A method's value or gradient is not the reference's."""


def gradient_error(partials, gradient, coordinates) -> float:
    """Return the largest error of the partials, over the largest entry of the true gradient."""
    wanted = gradient.ravel()[coordinates]
    if np.size(partials) != wanted.size:
        raise WrongResult(f"it gave {np.size(partials)} partials in place of {wanted.size}")
    return float(np.max(np.abs(np.ravel(partials) - wanted)) / np.max(np.abs(gradient)))


class Trial:
    """Making one raises `WrongResult`, so that a fast wrong answer is never timed."""

    def __init__(self, method: Method, problem: Problem, directions: int) -> None:
        self.method, self.problem, self.args = method, problem, problem.arguments()
        x = self.args[0]
        self.coordinates = np.arange(x.size)
        self.is_sampled = method.per_parameter and x.size > directions
        if self.is_sampled:
            self.coordinates = np.random.default_rng(1).choice(x.size, directions, replace=False)

        start = time.perf_counter()
        importlib.import_module(method.package)
        imported = time.perf_counter()
        self.call = method.build(problem.function, self.args, self.coordinates)
        result = self.call(x)
        self.import_seconds = imported - start
        self.first_call_seconds = time.perf_counter() - imported

        self.error = self._verify(*result)
        # The same array with other contents exposes a result that was remembered.
        x *= 0.999
        self._verify(*self.call(x))

    def _verify(self, value, partials) -> float | None:
        true_value, gradient = self.problem.reference(*self.args)
        # The comparisons are negated so that NaN fails them.
        if value is not None and not abs(value - true_value) <= VALUE_TOLERANCE * abs(true_value):
            raise WrongResult(f"its value is {value}, but should be {true_value}")
        if partials is None:
            return None
        error = gradient_error(partials, gradient, self.coordinates)
        if not error <= self.method.tolerance:
            raise WrongResult(f"its gradient is off by {error:.1e}")
        return error

    def time_round(self) -> float:
        """Return the seconds for a whole gradient, scaled up if only a sample was computed."""
        x, call = self.args[0], self.call
        flat = memoryview(x.reshape(-1))

        def step():
            # An optimiser never asks for the same point twice.
            flat[0] += 1e-12
            call(x)

        timer = timeit.Timer(step)
        seconds = timer.timeit(1)
        # A slow call is its own measurement. A fast one first warms the caches for a batch.
        if seconds < SECONDS_PER_ROUND:
            number = max(1, int(SECONDS_PER_ROUND / timer.timeit(1)))
            seconds = timer.timeit(number) / number
        shared = self.method.shared_evaluations
        return seconds * (x.size + shared) / (len(self.coordinates) + shared)
