"""An objective from pharmacokinetics."""

import numpy as np
import pandas as pd
from scipy import (
    integrate,
)

rng = np.random.default_rng(1)
pk = pd.DataFrame(
    {
        "ID": np.repeat([101, 102, 103], 6),
        "TIME": np.tile([0.5, 1, 2, 4, 8, 12], 3),
        "WT": np.repeat([62.0, 80.0, 95.0], 6),
        "AMT": np.repeat([100, 100, 150], 6),
    }
)
pk["DV"] = pk.AMT / 30 * np.exp(-0.15 * pk.TIME) * rng.lognormal(0, 0.1, len(pk))


def two_compartment(t, A, ka, CL, V1, Q, V2):
    gut, central, periph = A
    return [
        -ka * gut,
        ka * gut - (CL + Q) / V1 * central + Q / V2 * periph,
        Q / V1 * central - Q / V2 * periph,
    ]


def pk_ofv(theta, data):
    p = pd.Series(np.exp(theta), index=["ka", "CL", "V1", "Q", "V2", "prop"])
    ofv = 0
    for subject, obs in data.groupby("ID"):
        size = obs["WT"].iloc[0] / 70
        CL, V1 = p.CL * size**0.75, p["V1"] * size
        sol = integrate.solve_ivp(
            two_compartment,
            (0, obs.TIME.max()),
            [obs.AMT.iloc[0], 0, 0],
            t_eval=obs.TIME,
            args=(p.ka, CL, V1, p.Q, p.V2),
            method="LSODA",
            rtol=1e-10,
            atol=1e-12,
        )
        if not sol.success:
            raise RuntimeError(f"subject {subject}: {sol.message}")
        ipred = sol.y[1] / V1
        var = (p.prop * ipred) ** 2 + 0.01
        ofv += (np.log(var) + (obs.DV - ipred) ** 2 / var).sum()
    return ofv


CASE = (pk_ofv, np.log([1.5, 4.0, 25.0, 2.0, 40.0, 0.2]), pk)
