"""The error of each difference formula against its step, beside fastad's, which has none."""

import numpy as np

from bench import differences, problems
from bench.methods import METHODS
from bench.trial import Trial, gradient_error

# Any smaller step would be lost when added to a parameter.
STEPS = np.logspace(-15, -1, 57)
FORMULAS = ("forward_differences", "central_differences", "complex_step")


def sweep_steps(methods: list[str]) -> dict:
    problem = problems.damped_wave(201)
    x, *data = problem.arguments()
    _, gradient = problem.reference(x, *data)
    coordinates = np.arange(x.size)

    def error(formula, step):
        partials = formula(lambda point: problem.function(point, *data), x, coordinates, step)
        return gradient_error(partials, gradient, coordinates)

    return {
        "problem": problem.name,
        "steps": STEPS.tolist(),
        "errors": {
            name: [error(getattr(differences, name), step) for step in STEPS] for name in FORMULAS
        },
        "errors_without_a_step": {
            name: Trial(METHODS[name], problem, x.size).error
            for name in methods
            if name in ("fastad", "fastad_forward")
        },
    }
