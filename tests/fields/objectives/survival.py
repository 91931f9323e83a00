"""An objective from survival."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(3)

trial = pd.DataFrame(
    {
        "time": rng.exponential(10, 30).round(1) + 0.1,
        "event": rng.random(30) < 0.7,
        "age": rng.integers(40, 80, 30),
        "arm": rng.choice(["placebo", "drug"], 30),
        "centre": rng.choice(list("AB"), 30),
    }
)


def cox(beta, df):
    df = df.sort_values("time", ascending=False).reset_index(drop=True)
    df["eta"] = beta[0] * (df.age - 60) / 10 + beta[1] * df.arm.eq("drug")
    df["risk"] = np.exp(df["eta"])
    df["at_risk"] = df.groupby("centre")["risk"].cumsum()
    df["at_risk"] = df.groupby(["centre", "time"])["at_risk"].transform("max")
    events = df[df.event]
    return -(events.eta - np.log(events.at_risk)).sum() + 0.5 * np.linalg.norm(beta) ** 2


CASE = (cox, np.array([0.2, -0.3]), trial)
