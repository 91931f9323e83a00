"""Conversions for the half types, which the compiler puts in once differentiation is over."""

import numpy as np

from fastad.ir import ArrayType, Primitive

SINGLE, BITS = np.dtype(np.float32), np.dtype(np.uint16)


def _convert_half(x: np.ndarray, action: str, half: np.dtype) -> np.ndarray:
    if action == "unpack":
        return x.view(half).astype(SINGLE)
    return x.astype(half).view(BITS) if action == "pack" else x.astype(half).astype(SINGLE)


# "round_to" gives the float32 that a half type would hold; "pack" and "unpack" give and take bits.
HALF = Primitive(
    "half",
    lambda x, action, half: ArrayType(BITS if action == "pack" else SINGLE, x.shape),
    _convert_half,
)
