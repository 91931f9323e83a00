"""An objective from hydrology."""

import math

import numpy as np
import pandas as pd
from scipy import (
    signal,
)

rng = np.random.default_rng(7)
forcing = pd.DataFrame(
    {"P": rng.gamma(0.6, 8, 60), "PET": 2 + np.sin(np.arange(60) / 9)},
    index=pd.date_range("2001-01-01", periods=60),
)
forcing["Q"] = forcing.P.ewm(span=8).mean() * 0.4 + 0.2
forcing.iloc[[20, 33], 2] = np.nan


def kge(sim, obs):
    ok = obs.notna()
    sim, obs = sim[ok], obs[ok]
    r = sim.corr(obs)
    return 1 - np.sqrt(
        (r - 1) ** 2 + (sim.std() / obs.std() - 1) ** 2 + (sim.mean() / obs.mean() - 1) ** 2
    )


def catchment(params, forcing):
    x1, k, frac = params["capacity"], params["recession"], params["quick"]
    S = 0.5 * x1
    runoff = []
    for date, row in forcing.iterrows():
        net = row["P"] - row["PET"]
        w = math.tanh(abs(net) / x1)
        if net > 0:
            Ps = x1 * (1 - (S / x1) ** 2) * w / (1 + S / x1 * w)
            S += Ps
        else:
            Ps = 0
            S -= S * (2 - S / x1) * w / (1 + (1 - S / x1) * w)
        perc = S * (1 - (1 + (4 / 9 * S / x1) ** 4) ** -0.25)
        S -= perc
        runoff.append({"date": date, "effective": perc + max(net, 0) - Ps, "store": S})
    out = pd.DataFrame(runoff).set_index("date")
    slow = signal.lfilter([1 - k], [1, -k], (1 - frac) * out["effective"])
    out["Q"] = slow + frac * out["effective"].shift(1).fillna(0)
    volume = (out.Q.resample("W").sum() - forcing.Q.resample("W").sum()).pow(2).mean()
    return 1 - kge(out.Q.loc["2001-01-10":], forcing.Q.loc["2001-01-10":]) + 1e-3 * volume


CASE = (catchment, {"capacity": 150.0, "recession": 0.8, "quick": 0.3}, forcing)
