import numpy as np
def identity(combine, dtype):
    if combine in ("add", "multiply"):
        return dtype.type(combine == "multiply")
    if dtype.kind == "b":
        return np.bool_(combine == "minimum")
    if dtype.kind == "f":
        return dtype.type(np.inf if combine == "minimum" else -np.inf)
    return dtype.type(np.iinfo(dtype).max if combine == "minimum" else np.iinfo(dtype).min)
