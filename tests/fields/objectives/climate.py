"""An objective from climate."""

import numpy as np
import pandas as pd
from scipy import (
    integrate,
    interpolate,
)

rng = np.random.default_rng(3)

years = pd.RangeIndex(1980, 2020, name="year")
climate = pd.DataFrame(
    {"co2": 338 * 1.005 ** np.arange(40), "aerosol": -0.5 + 0.1 * rng.normal(size=40)}, index=years
)
climate["anomaly"] = 0.018 * np.arange(40) + rng.normal(0, 0.08, 40)


def two_box(p, df):
    feedback, exchange, c_mixed, scale = p
    forcing = 5.35 * np.log(df["co2"] / df["co2"].iloc[0]) + scale * (
        df.aerosol - df.aerosol.mean()
    )
    F = interpolate.interp1d(df.index, forcing, fill_value="extrapolate")

    def rhs(T, t):
        upper, deep = T
        flux = exchange * (upper - deep)
        return (F(t) - feedback * upper - flux) / c_mixed, flux / 100

    T = integrate.odeint(rhs, [0.0, 0.0], df.index.values.astype(float), rtol=1e-13, atol=1e-13)
    model = pd.Series(T[:, 0], index=df.index)
    model -= model.loc[1980:1989].mean()
    resid = (df.anomaly - df.anomaly.loc[:1989].mean()) - model
    decadal = resid.groupby(resid.index // 10).mean()
    return resid.pow(2).sum() + 5 * (decadal**2).sum()


CASE = (two_box, np.array([1.2, 0.7, 8.0, 0.9]), climate)
