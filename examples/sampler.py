"""Hamiltonian Monte Carlo written in Numba, with its gradient from fastad.

The posterior is that of the log rates of three Poisson processes, each with a flat prior.
"""

import numba
import numpy as np

import fastad

COUNTS, HOURS = np.array([12.0, 30.0, 7.0]), np.array([2.0, 3.0, 5.0])


def potential(log_rates):
    return np.sum(HOURS * np.exp(log_rates) - COUNTS * log_rates)


def sample(draws):
    start = np.zeros(len(COUNTS))
    value_and_slope = fastad.value_and_grad(potential).to_numba(start)

    @numba.njit
    def chain(position, momenta, sizes, thresholds):
        energy, slope = value_and_slope(position)
        positions = []
        for k in range(len(momenta)):
            q, p, g, size = position, momenta[k].copy(), slope, sizes[k]
            for _ in range(8):
                p = p - size / 2 * g
                q = q + size * p
                value, g = value_and_slope(q)
                p = p - size / 2 * g
            if value + np.sum(p**2 - momenta[k] ** 2) / 2 - energy < thresholds[k]:
                position, energy, slope = q, value, g
            positions.append(position)
        return positions

    random = np.random.default_rng(0)
    momenta = random.normal(size=(draws, len(start)))
    positions = chain(
        start, momenta, random.uniform(0.02, 0.1, draws), random.exponential(1, draws)
    )
    return np.exp(positions[draws // 10 :])


if __name__ == "__main__":
    print("sampled mean rates:", sample(50_000).mean(axis=0).round(2))
    print("exact:             ", COUNTS / HOURS)
