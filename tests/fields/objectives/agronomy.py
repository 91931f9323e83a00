"""An objective from agronomy."""

import numpy as np
import pandas as pd

# Maize nitrogen-rate trials: quadratic-plateau response, with soil nitrate counted as supply.
rng = np.random.default_rng(2019)
sites = {"bottomland": (13.1, 45.0), "ridge": (10.4, 18.0), "terrace": (11.9, 30.0)}
rows = []
for site, (top, nitrate) in sites.items():
    for block in range(1, 5):
        for rate in (0, 45, 90, 135, 180, 250):
            short = max(0.0, 1 - (rate + 1.2 * nitrate) / 215)
            rows.append(
                (site, block, rate, nitrate, top * (1 - 0.6 * short**2) + rng.normal(0, 0.45))
            )
trials = pd.DataFrame(rows, columns=["site", "block", "n_rate", "soil_no3", "yield_t_ha"])
trials.loc[[8, 41], "yield_t_ha"] = np.nan  # lodged plots


def nll(par, trials):
    """Marginal likelihood with a random intercept for each block within a site."""
    df = trials.dropna(subset=["yield_t_ha"]).copy()
    df["plateau"] = df["site"].map(dict(zip(sites, par["plateau"], strict=False)))
    df["supply"] = df["n_rate"] + par["soil_credit"] * df["soil_no3"]
    deficit = (1 - df["supply"] / par["n_join"]).clip(lower=0)
    df["resid"] = df["yield_t_ha"] - df["plateau"] * (1 - par["response"] * deficit**2)
    df["resid2"] = df["resid"] ** 2

    var_plot, var_block = np.exp(2 * par["log_sd"])
    blocks = df.groupby(["site", "block"])
    n, total, ss = blocks.size(), blocks["resid"].sum(), blocks["resid2"].sum()
    logdet = (n - 1) * np.log(var_plot) + np.log(var_plot + n * var_block)
    quad = (ss - var_block * total**2 / (var_plot + n * var_block)) / var_plot
    return 0.5 * (logdet + quad + n * np.log(2 * np.pi)).sum()


start = {
    "plateau": np.array([12.5, 11.0, 12.0]),
    "soil_credit": 1.0,
    "n_join": 190.0,
    "response": 0.5,
    "log_sd": np.log([0.6, 0.3]),
}

CASE = (nll, start, trials)
