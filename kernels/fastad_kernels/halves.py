"""float16 and bfloat16, held as 16 bits in memory and as float32 in registers.

Plain arithmetic and bit operations do the work, since not every processor converts them.
"""

import numpy as np

from fastad_kernels.arithmetic import copysign
from fastad_kernels.vector import Vector

_FLOAT32_EXPONENT, _FLOAT64_EXPONENT = 0x7F80_0000, 0x7FF0_0000_0000_0000


def _rounded(x: Vector, mantissa_bits: int, largest_exponent: int) -> Vector:
    wide = x.astype(np.float64)
    limit = 2.0 ** (largest_exponent + 1)
    size = (abs(wide) > limit).select(limit, abs(wide))
    binade = (size.bitcast(np.uint64) & _FLOAT64_EXPONENT).bitcast(np.float64)
    smallest = 2.0 ** (1 - largest_exponent)
    # Adding a number whose last bit is the half type's last bit rounds to even, as a cast does.
    shift = (binade > smallest).select(binade, smallest) * 2.0 ** (52 - mantissa_bits)
    size = (size + shift) - shift
    return copysign((size >= limit).select(np.inf, size), wide).astype(np.float32)


def round_to_float16(x: Vector) -> Vector:
    return _rounded(x, 10, 15)


def round_to_bfloat16(x: Vector) -> Vector:
    return _rounded(x, 7, 127)


def pack_float16(x: Vector) -> Vector:
    """The bits of a float32 that is already rounded. Scaling lines the two exponent fields up."""
    size = ((abs(x) * 2.0**-112).bitcast(np.uint32) >> 13) & 0x7FFF
    size = (x != x).select(0x7E00, size)
    return (size | ((x.bitcast(np.uint32) >> 16) & 0x8000)).astype(np.uint16)


def pack_bfloat16(x: Vector) -> Vector:
    return (x != x).select(0x7FC0, x.bitcast(np.uint32) >> 16).astype(np.uint16)


def unpack_float16(half: Vector) -> Vector:
    bits = half.astype(np.uint32)
    size = (((bits & 0x7FFF) << 13).bitcast(np.float32) * 2.0**112).bitcast(np.uint32)
    size = ((bits & 0x7C00) == 0x7C00).select(size | _FLOAT32_EXPONENT, size)
    return (size | ((bits & 0x8000) << 16)).bitcast(np.float32)


def unpack_bfloat16(half: Vector) -> Vector:
    return (half.astype(np.uint32) << 16).bitcast(np.float32)
