"""The large problems at 100 times their work, and what their results must be."""

import numpy as np

from bench import problems, references
from bench.problems import GROUPS, Float32, Problem, Repeated
from bench.trial import WrongResult, gradient_error

TOLERANCES = {"float64": Problem.tolerance, "float32": Float32.tolerance}


def hundredfold() -> list[Problem]:
    """A sum over rows has its rows 100 times, so that its data and reference take little time."""
    others = [
        problems.rosenbrock(100_000_003),
        problems.total_variation(10_001),
        problems.pair_potential(10_001),
    ]
    by_name = {problem.name: problem for problem in others}
    return [by_name.get(x.name) or Repeated(x.name, x.draw, copies=100) for x in GROUPS["large"]]


def in_dtype(args: tuple, dtype: str) -> tuple:
    return tuple(a.astype(dtype, copy=False) if a.dtype.kind == "f" else a for a in args)


class Instance:
    """A problem's arguments, which float32 holds exactly, so that both types have one answer."""

    def __init__(self, problem: Problem) -> None:
        self.args = in_dtype(problem.arguments(), "float32")
        if isinstance(problem, Repeated):
            self.value, self.gradient = problem.reference(*self.args)
        else:
            # Long double would take minutes at this size.
            wide = in_dtype(self.args, "float64")
            self.value = problem.function(*wide)
            self.gradient = getattr(references, problem.name)(*wide)

    def verify(self, value: np.ndarray, gradient: np.ndarray, dtype: str) -> float:
        """Return the gradient's error. The comparisons are negated so that NaN fails them."""
        if gradient.dtype != dtype:
            raise WrongResult(f"its derivative is in {gradient.dtype}")
        if not abs(value - self.value) <= TOLERANCES[dtype] * abs(self.value):
            raise WrongResult(f"its value is {value}, but should be {self.value}")
        if not (error := gradient_error(gradient, self.gradient, slice(None))) <= TOLERANCES[dtype]:
            raise WrongResult(f"its derivative is off by {error:.1e}")
        return error
