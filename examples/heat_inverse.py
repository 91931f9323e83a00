"""Where does a rod conduct badly? An inverse problem, through a solver of the heat equation.

One end of the rod is heated and cooled in turn, and the other is kept cold. From simulated, noisy
snapshots of its temperature, the fit finds the conductivity between each pair of cells. With
`checkpoint`, the gradient stores the steps between two snapshots and not the whole run.
"""

import math

import numpy as np
import scipy.optimize

import fastad

CELLS, SNAPSHOTS, STEPS_BETWEEN = 41, 50, 60
NOISE, SMOOTHING = 1e-3, 100.0


def advance(temperature, conductivity, first_step):
    """Take explicit steps in place. They are stable for a conductivity of up to 0.5."""
    for step in range(STEPS_BETWEEN):
        temperature[0] = 1 - math.cos((first_step + step) / 200)
        flux = conductivity * (temperature[1:] - temperature[:-1])
        temperature[1:-1] += flux[1:] - flux[:-1]


def solve(conductivity, advance):
    temperature, snapshots = np.zeros(CELLS), np.empty((SNAPSHOTS, CELLS))
    for k in range(SNAPSHOTS):
        advance(temperature, conductivity, k * STEPS_BETWEEN)
        snapshots[k] = temperature
    return snapshots


def misfit(conductivity, measured, advance):
    residuals = (solve(conductivity, advance) - measured) / NOISE
    return np.mean(residuals**2) + SMOOTHING * np.mean(np.diff(conductivity, 2) ** 2)


def main():
    place = np.linspace(0, 1, CELLS - 1)
    truth = 0.35 - 0.2 * np.exp(-(((place - 0.4) / 0.15) ** 2))
    measured = np.random.default_rng(0).normal(solve(truth, advance), NOISE)

    objective, start = fastad.value_and_grad(misfit), np.full(CELLS - 1, 0.3)
    checkpointed = fastad.checkpoint(advance)
    for label, stepper in (("Without checkpoint", advance), ("With checkpoint", checkpointed)):
        held = fastad.explain(objective, start, measured, stepper).temporary_bytes
        print(f"{label}, a gradient holds {held:,} bytes.")

    bounds = [(0.01, 0.5)] * len(start)
    fit = scipy.optimize.minimize(
        objective, start, args=(measured, checkpointed), jac=True, bounds=bounds
    )
    print(f"\n{'place':>8}{'true':>8}{'fitted':>8}")
    for row in np.column_stack([place, truth, fit.x])[::3]:
        print("".join(f"{number:8.3f}" for number in row))


if __name__ == "__main__":
    main()
