"""The functions that build a Series or a DataFrame. Their methods are in tests/everyday."""

import pandas as pd

from registry.cases import add


def keyed(u):
    return pd.DataFrame({"row": [1, 0, 0, 1], "column": list("aabb"), "u": u})


add(pd.Series, lambda f, u: f(u, list("abcd"))[["d", "a"]].values)
add(pd.DataFrame, lambda f, x: f(x)[2].values)
add(pd.concat, lambda f, u, v: f([pd.Series(u), pd.Series(v)[1:]]).values)
add(pd.merge, lambda f, u, v: f(keyed(u), keyed(v), on="row").u_y.values)
add(pd.melt, lambda f, x: f(pd.DataFrame(x)).value.values)
add(pd.pivot, lambda f, u: f(keyed(u), index="row", columns="column", values="u").values)
