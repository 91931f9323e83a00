"""An objective from sports analytics."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.stats import poisson

TEAMS = ["Albion", "Athletic", "City", "Harbour", "Rovers", "Town", "United", "Wanderers"]


@dataclass
class Match:
    home: str
    away: str
    home_goals: int
    away_goals: int
    days_ago: int


def low_score_factor(score, lam, mu, rho):
    if score == (0, 0):
        return 1 - lam * mu * rho
    elif score == (0, 1):
        return 1 + lam * rho
    elif score == (1, 0):
        return 1 + mu * rho
    elif score == (1, 1):
        return 1 - rho
    return 1.0


def dixon_coles(params, matches, xi=0.002):
    n = len(TEAMS)
    attack = dict(zip(TEAMS, np.append(params[: n - 1], -params[: n - 1].sum()), strict=False))
    defence = dict(zip(TEAMS, params[n - 1 : -2], strict=False))
    home_edge, rho = params[-2:]

    def loglik(m):
        lam = np.exp(home_edge + attack[m.home] - defence[m.away])
        mu = np.exp(attack[m.away] - defence[m.home])
        tau = low_score_factor((m.home_goals, m.away_goals), lam, mu, rho)
        return np.log(tau) + poisson.logpmf(m.home_goals, lam) + poisson.logpmf(m.away_goals, mu)

    return -np.sum([np.exp(-xi * m.days_ago) * loglik(m) for m in matches])


rng = np.random.default_rng(90)
form = {team: rng.normal(0, 0.2) for team in TEAMS}
season = [
    Match(
        h,
        a,
        rng.poisson(1.5 * np.exp(form[h] - form[a])),
        rng.poisson(1.1 * np.exp(form[a] - form[h])),
        int(rng.integers(1, 280)),
    )
    for h, a in permutations(TEAMS, 2)
]

CASE = (dixon_coles, np.r_[np.zeros(2 * len(TEAMS) - 1), 0.25, -0.08], season)
