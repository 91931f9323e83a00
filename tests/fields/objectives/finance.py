"""An objective from finance."""

import numpy as np
import pandas as pd
from scipy import (
    special,
)

rng = np.random.default_rng(3)

prices = pd.DataFrame(
    100 * np.exp(np.cumsum(rng.normal(0, 0.01, (60, 3)), axis=0)),
    index=pd.bdate_range("2023-01-02", periods=60),
    columns=["SPY", "TLT", "GLD"],
)


def strategy(x, prices):
    weights = pd.Series(special.softmax(x[:3]), index=["GLD", "SPY", "TLT"])
    returns = prices.pct_change().dropna()
    vol = (returns**2).ewm(halflife=np.exp(x[3])).mean().pow(0.5).shift().bfill()
    pnl = (returns * weights * 0.01 / vol).sum(axis=1)
    wealth = (1 + pnl).cumprod()
    drawdown = 1 - wealth / wealth.cummax()
    monthly = pnl.add(1).resample("ME").prod() - 1
    return (
        -np.sqrt(252) * pnl.mean() / pnl.std() + drawdown.max() + monthly.std() - 0.1 * pnl.skew()
    )


CASE = (strategy, np.array([0.1, 0.3, -0.2, 2.0]), prices)
