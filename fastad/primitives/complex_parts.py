"""Taking complex numbers apart and putting them together, and the Fourier transform.

A transpose is the adjoint under the real inner product Re(conj(a) b). So the gradient of a real
function is dL/dRe + i dL/dIm, and the transpose of a product conjugates its factor.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.ir import ArrayType, Primitive, Value, bind
from fastad.primitives.pointwise import TABLE
from fastad.primitives.rules import Accumulator
from fastad.primitives.shape import linear_jvp, shifted, with_batch_axis, zeros_like


def real_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"f{dtype.itemsize // 2}")


def _transpose_part(cotangent: Value, z: Accumulator, part: str) -> None:
    zero = zeros_like(cotangent)
    z.add(from_parts(cotangent, zero) if part == "real" else from_parts(zero, cotangent))


PART: Primitive = linear_jvp(
    Primitive(
        "part",
        lambda z, part: ArrayType(real_type(z.dtype), z.shape),
        lambda z, part: getattr(z, part),
        transpose=_transpose_part,
        batch=lambda size, z, part: bind(PART, z.value, part=part),
    )
)


def real(z: Value) -> Value:
    return bind(PART, z, part="real")


def imag(z: Value) -> Value:
    return bind(PART, z, part="imag")


def _infer_complex(x: Value, y: Value) -> ArrayType:
    assert x.type == y.type and x.dtype in (np.float32, np.float64)
    return ArrayType(np.dtype(f"c{2 * x.dtype.itemsize}"), x.shape)


def _evaluate_complex(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    z = np.empty(x.shape, f"c{2 * x.dtype.itemsize}")
    z.real, z.imag = x, y
    return z


def _transpose_complex(cotangent: Value, x: Any, y: Any) -> None:
    for operand, part in ((x, real), (y, imag)):
        if isinstance(operand, Accumulator):
            operand.add(part(cotangent))


COMPLEX: Primitive = Primitive(
    "complex",
    _infer_complex,
    _evaluate_complex,
    lambda primals, tangents, out: from_parts(*(t or zeros_like(primals[0]) for t in tangents)),
    _transpose_complex,
    lambda size, x, y: from_parts(with_batch_axis(size, x), with_batch_axis(size, y)),
)


def from_parts(x: Value, y: Value) -> Value:
    return bind(COMPLEX, x, y)


def conjugate(z: Value) -> Value:
    return from_parts(real(z), TABLE["negative"](imag(z))) if z.dtype.kind == "c" else z


def _evaluate_fourier(z: np.ndarray, axes: tuple[int, ...], inverse: bool) -> np.ndarray:
    import scipy.fft  # Slow to import.

    if not z.size:
        return z
    return (
        scipy.fft.ifftn(z, axes=axes, norm="forward") if inverse else scipy.fft.fftn(z, axes=axes)
    )


FOURIER: Primitive = linear_jvp(
    Primitive(
        "fourier",
        lambda z, axes, inverse: ArrayType(z.dtype, z.shape),
        _evaluate_fourier,
        transpose=lambda cotangent, z, axes, inverse: z.add(fourier(cotangent, axes, not inverse)),
        batch=lambda size, z, axes, inverse: fourier(z.value, shifted(axes), inverse),
    )
)


def fourier(z: Value, axes: tuple[int, ...], inverse: bool) -> Value:
    """The discrete Fourier transform along distinct axes. Neither direction is scaled."""
    return bind(FOURIER, z, axes=axes, inverse=inverse) if axes else z
