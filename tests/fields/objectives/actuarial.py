"""An objective from actuarial."""

import itertools

import numpy as np
import pandas as pd
from scipy import (
    special,
)

rng = np.random.default_rng(12)
ages, years = np.arange(60, 66), np.arange(2010, 2015)
mortality = pd.DataFrame(itertools.product(ages, years), columns=["age", "year"])
mortality["exposure"] = rng.uniform(900, 1100, len(mortality))
mortality["deaths"] = rng.poisson(mortality.exposure * 0.01 * 1.1 ** (mortality.age - 60))


def lee_carter(v, data):
    a = pd.Series(v[:6], index=ages)
    b = pd.Series(special.softmax(v[6:12]), index=ages)
    k = pd.Series(v[12:] - v[12:].mean(), index=years)
    data = data.copy()
    data["rate"] = np.exp(data.age.map(a) + data.age.map(b) * data.year.map(k))
    data["fitted"] = data.eval("rate * exposure")
    deviance = (
        2
        * (
            special.xlogy(data.deaths, data.deaths / data.fitted) - (data.deaths - data.fitted)
        ).sum()
    )
    surface = data.pivot_table(index="age", columns="year", values="rate")
    survival = np.exp(-surface).cumprod()
    annuity = survival.mul(1.03 ** -np.arange(1, 7), axis=0).sum()
    return deviance + k.diff().dropna().pow(2).sum() + annuity.var()


CASE = (
    lee_carter,
    np.r_[np.log(0.01) + 0.1 * np.arange(6), rng.normal(0, 0.1, 6), rng.normal(0, 0.3, 5)],
    mortality,
)
