"""Factorisations, solves, sorts and Fourier transforms, by the libraries that a device offers.

Each routine takes the device and its arrays in C order, inputs first, and fills the last of them,
which is not empty. Matrices come in stacks. None raises for a bad matrix: it leaves the mark that
the kernels after it look for.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastad_kernels.cuda.device import Device

# cuSOLVER's methods for whole stacks are meant for matrices of up to this many rows.
LARGEST_FOR_JACOBI, LARGEST_IN_STACKS = 32, 256
# How far a Cholesky factor may be from giving the diagonal back. Rounding is far less.
CHOLESKY_MISFIT = 1e-9


def on_device(routine: Callable[..., None], **options: Any) -> Callable[..., None]:
    """Give a routine the form of `Call.on_device`."""

    def call(device: Device, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        # CuPy's libraries refuse a size of zero.
        if outputs[0].size:
            routine(device, *inputs, *outputs, **options)

    return call


def _stack(x: Any, rank: int = 2) -> Any:
    """A view with one axis before the last `rank`."""
    return x.reshape(math.prod(x.shape[:-rank]), *x.shape[-rank:])


def _calls(largest: float, *stacks: Any) -> Iterator[Sequence[Any]]:
    """Yield the stacks whole if they hold several small matrices, and else one by one."""
    count, rows, _ = stacks[0].shape
    if count > 1 and rows <= largest:
        yield stacks
    else:
        yield from ([x[k] for x in stacks] for k in range(count))


def _diagonal(x: Any) -> Any:
    return x.diagonal(0, -2, -1)


# Square systems


def _is_deep(stack: Any) -> bool:
    """CuPy has LU for one matrix only, and waits for each. A step for each row can cost less."""
    return stack.shape[0] > stack.shape[-1]


def _swap_rows(device: Device, stack: Any, row: int, others: Any) -> None:
    each = device.xp.arange(len(stack))
    chosen = stack[each, others]
    stack[each, others] = stack[:, row].copy()
    stack[:, row] = chosen


def _eliminate(device: Device, a: Any, pivots: Any) -> None:
    """Factorise all of a stack at once and in place, with partial pivoting."""
    xp = device.xp
    for k in range(a.shape[-1]):
        pivots[:, k] = largest = xp.abs(a[:, k:, k]).argmax(axis=1) + k
        _swap_rows(device, a, k, largest)
        # Below a zero pivot there are only zeros, which must stay so.
        pivot = a[:, k, k : k + 1]
        a[:, k + 1 :, k] /= xp.where(pivot == 0, 1.0, pivot)
        a[:, k + 1 :, k + 1 :] -= a[:, k + 1 :, k, None] * a[:, None, k, k + 1 :]


def lu(device: Device, a: Any, out: Any) -> None:
    """Row k of the result holds column k of L and U, and a last row holds the pivots."""
    a, out = _stack(a), _stack(out)
    factors, pivots = out[:, :-1].swapaxes(1, 2), out[:, -1]
    if _is_deep(a):
        factors[...] = a
        _eliminate(device, factors, pivots)
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Diagonal number", RuntimeWarning)
        for k in range(len(a)):
            factors[k], pivots[k] = device.linalg.lu_factor(a[k], check_finite=False)


def solve_triangular(
    device: Device, matrix: Any, b: Any, x: Any, lower: bool, transposed: bool, is_unit: bool
) -> None:
    for a, given, found in _calls(LARGEST_IN_STACKS, _stack(matrix), _stack(b), _stack(x)):
        found[...] = device.linalg.solve_triangular(
            a, given, trans=int(transposed), lower=lower, unit_diagonal=is_unit, check_finite=False
        )


def solve_factored(device: Device, matrix: Any, b: Any, x: Any, transposed: bool) -> None:
    """Solve with what `lu` gives."""
    matrix, b, x = _stack(matrix), _stack(b), _stack(x)
    factors, pivots = matrix[:, :-1].swapaxes(1, 2), matrix[:, -1].astype(np.int32)
    if not _is_deep(matrix):
        for k in range(len(x)):
            x[k] = device.linalg.lu_solve(
                (factors[k], pivots[k]), b[k], trans=int(transposed), check_finite=False
            )
        return
    x[...], rows = b, range(x.shape[1])
    for row in () if transposed else rows:
        _swap_rows(device, x, row, pivots[:, row])
    for lower in (not transposed, transposed):
        solve_triangular(device, factors, x, x, lower, transposed, is_unit=lower)
    for row in reversed(rows) if transposed else ():
        _swap_rows(device, x, row, pivots[:, row])


def cholesky(device: Device, a: Any, out: Any) -> None:
    """The lower factor of the lower triangle. Where there is none, the first element is zero."""
    xp, a, out = device.xp, _stack(a), _stack(out)
    for matrix, factor in _calls(LARGEST_IN_STACKS, a, out):
        factor[...] = xp.linalg.cholesky(matrix)
    # CuPy drops cuSOLVER's status, and what a failure leaves is not specified. But only a finished
    # factor has a positive diagonal, and rows whose squares add up to the matrix's diagonal.
    misfit = xp.abs((out * out).sum(axis=2) - _diagonal(a))
    is_sound = ((_diagonal(out) > 0) & (misfit <= CHOLESKY_MISFIT * _diagonal(a))).all(axis=1)
    # NaN is passed on, as it is on the CPU.
    is_finite = xp.isfinite(xp.tril(a)).all(axis=(1, 2))
    out[:, 0, 0] = xp.where(is_finite & ~is_sound, 0.0, out[:, 0, 0])


# Orthogonal decompositions. Each gives the parts of one matrix, or of a stack.


def eigh(
    device: Device, a: Any, lower: bool, has_vectors: bool, chosen: slice = slice(None)
) -> Sequence[Any]:
    if not has_vectors:
        return [device.xp.linalg.eigvalsh(a, UPLO="L" if lower else "U")]
    values, vectors = device.xp.linalg.eigh(a, UPLO="L" if lower else "U")
    return values, vectors[..., chosen]


def svd(device: Device, a: Any, has_vectors: bool, is_full: bool) -> Sequence[Any]:
    if not has_vectors:
        return [device.xp.linalg.svd(a, full_matrices=False, compute_uv=False)]
    left, values, right = device.xp.linalg.svd(a, full_matrices=is_full)
    return values, left, right


def qr(device: Device, a: Any, has_vectors: bool, is_full: bool) -> Sequence[Any]:
    """R comes first, in the shape of `a`."""
    xp = device.xp
    if has_vectors:
        *q, r = xp.linalg.qr(a, mode="complete" if is_full else "reduced")
    else:
        q, r = [], xp.linalg.qr(a, mode="r")
    padded = xp.zeros(a.shape, a.dtype)
    padded[..., : r.shape[-2], :] = r
    return padded, *q


def decompose(
    device: Device, a: Any, out: Any, method: Callable[..., Sequence[Any]], **options: Any
) -> None:
    """Lay a method's parts end to end, each by columns, and then a status of zero."""
    largest = LARGEST_FOR_JACOBI if method is eigh else math.inf
    for matrix, packed in _calls(largest, _stack(a), _stack(out, 1)):
        start, leading = 0, matrix.shape[:-2]
        for part in method(device, matrix, **options):
            size = math.prod(part.shape[len(leading) :])
            by_columns = part.swapaxes(-1, -2) if part.ndim == matrix.ndim else part
            packed[..., start : start + size] = by_columns.reshape(*leading, size)
            start += size
    out[..., -1] = 0


# Sequences


def argsort(device: Device, x: Any, order: Any, axis: int) -> None:
    """The device's one sort is stable, and puts NaN last."""
    xp = device.xp
    if x.dtype.kind == "f":
        # It may go by bits, which differ among NaNs and between the two zeros.
        x = xp.where(xp.isnan(x), x.dtype.type(np.nan), x + x.dtype.type(0))
    order[...] = xp.argsort(x, axis=axis)


def fourier(device: Device, pairs: Any, out: Any, axes: tuple[int, ...], inverse: bool) -> None:
    """Both arrays have the real and imaginary parts as a last axis. Neither direction is scaled."""
    dtype = np.dtype(f"c{2 * out.dtype.itemsize}")
    z, result = (device.view(device.address(x), dtype, x.shape[:-1]) for x in (pairs, out))
    if inverse:
        result[...] = device.fft.ifftn(z, axes=axes, norm="forward")
    else:
        result[...] = device.fft.fftn(z, axes=axes)
