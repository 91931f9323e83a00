"""One method on one problem: built, verified, and only then timed."""

import os
import time
import timeit
import zlib
from pathlib import Path

import numpy as np

from bench.methods import Method
from bench.problems import Problem

SECONDS_PER_ROUND = 0.05


class WrongResult(Exception):
    """A method's value or derivative is not the reference's."""


def gradient_error(partials, gradient, coordinates) -> float:
    """Return the largest error of the partials, over the largest entry of the true gradient."""
    wanted = gradient.ravel()[coordinates]
    if np.size(partials) != wanted.size:
        raise WrongResult(f"it gave {np.size(partials)} partials in place of {wanted.size}")
    return float(np.max(np.abs(np.ravel(partials) - wanted)) / np.max(np.abs(gradient)))


def _shared_reference(problem: Problem, args: tuple, folder: Path | None) -> tuple:
    """Long double is slow, so the methods on one problem keep its references in `folder`."""
    if folder is None:
        return problem.reference(*args)
    # Another environment's NumPy may draw other data.
    path = folder / "-".join(str(zlib.crc32(np.ascontiguousarray(a))) for a in args)
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        value, derivative = problem.reference(*args)
        with draft.open("wb") as file:
            np.savez(file, derivative, *([] if value is None else [value]))
        draft.replace(path)
    with np.load(path) as saved:
        derivative, *value = saved.values()
    return (value[0][()] if value else None), derivative


class Trial:
    """Making one raises `WrongResult`, so that a fast wrong answer is never timed."""

    def __init__(
        self, method: Method, problem: Problem, directions: int, folder: Path | None = None
    ) -> None:
        self.method, self.problem, self.folder = method, problem, folder
        f, self.args = problem.function, problem.arguments()
        x = self.args[0]
        self.coordinates = np.arange(x.size)
        self.is_sampled = method.per_parameter and x.size > directions
        if self.is_sampled:
            self.coordinates = np.random.default_rng(1).choice(x.size, directions, replace=False)

        # The builders import their tools, so the import is inside the clock.
        start = time.perf_counter()
        if problem.transform:
            self.call = method.build_transformed(f, self.args, problem.transform)
        else:
            self.call = method.build(f, self.args, self.coordinates)
        result = self.call(x)
        self.first_result_seconds = time.perf_counter() - start

        self.error = self._verify(*result)
        # The same array with other contents exposes a result that was remembered. The change must
        # be well above the tolerance.
        x *= 0.999 if x.dtype == np.float64 else 0.9
        self._verify(*self.call(x))

    def _verify(self, value, partials) -> float | None:
        true_value, derivative = _shared_reference(self.problem, self.args, self.folder)
        tolerance = self.problem.tolerance
        # The comparisons are negated so that NaN fails them.
        if value is not None and not abs(value - true_value) <= tolerance * abs(true_value):
            raise WrongResult(f"its value is {value}, but should be {true_value}")
        if partials is None:
            return None
        if partials.dtype != self.args[0].dtype and not self.method.per_parameter:
            raise WrongResult(f"its derivative is in {partials.dtype}")
        wanted = slice(None) if self.problem.transform else self.coordinates
        error = gradient_error(partials, derivative, wanted)
        if not error <= max(tolerance, self.method.tolerance):
            raise WrongResult(f"its derivative is off by {error:.1e}")
        return error

    def time_round(self) -> float:
        """Return the seconds for a whole derivative, scaled up if only a sample was computed."""
        x, call = self.args[0], self.call
        flat = memoryview(x.reshape(-1))
        nudge = 1e-12 if x.dtype == np.float64 else 1e-6

        def step():
            # An optimiser never asks for the same point twice.
            flat[0] += nudge
            call(x)

        timer = timeit.Timer(step)
        seconds = timer.timeit(1)
        # A slow call is its own measurement. A fast one first warms the caches for a batch.
        if seconds < SECONDS_PER_ROUND:
            number = max(1, int(SECONDS_PER_ROUND / timer.timeit(1)))
            seconds = timer.timeit(number) / number
        shared = self.method.shared_evaluations
        return seconds * (x.size + shared) / (len(self.coordinates) + shared)
