"""`np.fft`, from one complex transform. A real transform is a half of that, and its inverse."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.errors import unsupported
from fastad.ir import Value
from fastad.library.operands import as_array, as_axes, as_axis, deliver
from fastad.library.sizes import with_extent
from fastad.library.subscripts import section
from fastad.primitives import complex_parts as parts
from fastad.primitives import elementwise as ew
from fastad.primitives.indexing import concatenate
from fastad.primitives.shape import full


def _resized(x: Value, axis: int, wanted: int) -> Value:
    known = x.shape[axis]
    assert isinstance(known, int)
    if wanted <= known:
        return section(x, axis, 0, wanted)
    return concatenate([x, full(with_extent(x.shape, axis, wanted - known), 0, x.dtype)], axis)


def _scaled(z: Value, norm: Any, count: int, inverse: bool) -> Value:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    if norm != "ortho" and (norm == "forward") == inverse:
        return z
    factor = 1 / (math.sqrt(count) if norm == "ortho" else count)
    return parts.from_parts(ew.multiply(parts.real(z), factor), ew.multiply(parts.imag(z), factor))


def transform(a: Any, s: Any, axes: Any, norm: Any, inverse: bool, is_real: bool) -> Tracer:
    x = as_array(a)
    if is_real and not inverse and x.dtype.kind == "c":
        raise TypeError("the input of a real transform must be real")
    if axes is None:
        axes = range(x.ndim) if s is None else range(-len(s), 0)
    chosen = [as_axis(axis, x.ndim) for axis in axes]
    if len(set(chosen)) < len(chosen):
        raise unsupported("a Fourier transform names an axis twice", "Make one call for each.")
    if s is not None and len(s) != len(chosen):
        raise ValueError("Shape and axes have different lengths.")
    # A transform's length picks its plan, so the trace is specialised to it.
    x = x.reshape([operator.index(n) if k in chosen else n for k, n in enumerate(x.shape)])
    sizes = _sizes(x, s, chosen, is_real and inverse)
    z = ew.cast(x.value, np.result_type(x.dtype if x.value.is_float else float, np.complex64))
    for axis, size in zip(chosen, sizes, strict=True):
        is_half = is_real and inverse and axis == chosen[-1]
        z = _resized(z, axis, size // 2 + 1 if is_half else size)
    if is_real and inverse:
        last, size = chosen[-1], sizes[-1]
        z = parts.fourier(z, tuple(chosen[:-1]), inverse)
        mirrored = parts.conjugate(section(z, last, (size - 1) // 2, (size - 1) // 2, -1))
        z = parts.fourier(concatenate([z, mirrored], last), (last,), inverse)
        return Tracer(parts.real(_scaled(z, norm, math.prod(sizes), inverse)))
    z = parts.fourier(z, tuple(chosen), inverse)
    z = section(z, chosen[-1], 0, sizes[-1] // 2 + 1) if is_real else z
    return Tracer(_scaled(z, norm, math.prod(sizes), inverse))


def _sizes(x: Tracer, s: Any, axes: Sequence[int], from_half: bool) -> list[int]:
    sizes = []
    for axis, asked in zip(axes, [None] * len(axes) if s is None else s, strict=True):
        size = x.shape[axis]
        if asked is None:
            size = 2 * (size - 1) if from_half and axis == axes[-1] else size
        elif len(axes) == 1 or asked != -1:
            size = operator.index(asked)
        if size < 1:
            raise ValueError(f"Invalid number of FFT data points ({size}) specified.")
        sizes.append(size)
    return sizes


def variants() -> dict[str, Callable[..., Tracer]]:
    """Each transform by its name, with the arguments that NumPy and SciPy have in common."""

    def family(inverse: bool, is_real: bool) -> dict[str, Callable[..., Tracer]]:
        def one(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Tracer:
            return transform(a, [n], [axis], norm, inverse, is_real)

        def two(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Tracer:
            return transform(a, s, axes, norm, inverse, is_real)

        def many(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Tracer:
            return transform(a, s, axes, norm, inverse, is_real)

        stem = "i" * inverse + "r" * is_real + "fft"
        return {stem: one, f"{stem}2": two, f"{stem}n": many}

    options = [(inverse, is_real) for inverse in (False, True) for is_real in (False, True)]
    return {name: f for option in options for name, f in family(*option).items()}


def _with_out(function: Callable[..., Tracer]) -> Callable[..., Tracer]:
    return lambda *args, out=None, **options: deliver(function(*args, **options), out)


for _name, _function in variants().items():
    replaces(getattr(np.fft, _name))(_with_out(_function))


def _shift(sign: int) -> Callable[..., Tracer]:
    def shift(x: Any, axes: Any = None) -> Tracer:
        x = as_array(x)
        chosen = as_axes(axes, x.ndim)
        return np.roll(x, [sign * (x.shape[axis] // 2) for axis in chosen], chosen)

    return shift


replaces(np.fft.fftshift)(_shift(1))
replaces(np.fft.ifftshift)(_shift(-1))
