"""Linear algebra of complex matrices, by way of real ones of twice the size.

Each element x + iy becomes the block [[x, -y], [y, x]]. That keeps sums and products, turns the
conjugate transpose into the transpose, and keeps a matrix triangular if its diagonal is real.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from fastad.capture.dispatch import call_unlisted, dispatch
from fastad.capture.table import FUNCTIONS
from fastad.capture.tracer import Tracer
from fastad.ir import Span, Value
from fastad.library.linalg.arguments import RESULT_TYPES
from fastad.library.linalg.systems import repeated_product, solve_general
from fastad.library.operands import as_array, held_constant, same_extent
from fastad.primitives import elementwise as ew
from fastad.primitives.complex_parts import from_parts
from fastad.primitives.effects import check
from fastad.primitives.indexing import concatenate, take
from fastad.primitives.linalg import derived
from fastad.primitives.linalg_matrices import diagonal
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import reshape


def _first_columns(a: Any) -> Any:
    return np.stack([a.real, a.imag], -2).reshape(*a.shape[:-2], 2 * a.shape[-2], a.shape[-1])


def _from_first_columns(x: Any) -> Any:
    return Tracer(from_parts(x[..., 0::2, :].value, x[..., 1::2, :].value))


def _embedded(a: Any) -> Any:
    turned = Tracer(from_parts((-a.imag).value, a.real.value))
    blocks = np.stack([_first_columns(a), _first_columns(turned)], -1)
    return blocks.reshape(*a.shape[:-2], 2 * a.shape[-2], 2 * a.shape[-1])


def _eye(a: Tracer, dtype: Any) -> Any:
    return FUNCTIONS[np.eye](*a.shape[-2:], dtype=dtype)


def _hermitian_embedded(a: Any) -> Any:
    """LAPACK ignores the imaginary part of a Hermitian matrix's diagonal."""
    return _embedded(np.where(_eye(a, bool), a.real, a))


def _by_embedding(
    function: Any, options: str, embed: Callable[[Any], Any], is_spectrum: bool = False
) -> Callable[..., Any]:
    """`options` names those that mean the same for the real matrix, in their order as arguments."""

    def form(a: Any, *args: Any, **kwargs: Any) -> Any:
        a, names = as_array(a), options.split()
        if a.ndim < 2 or a.dtype.kind != "c" or len(args) > len(names) or kwargs.keys() - names:
            return NotImplemented
        y = dispatch(function, (embed(a), *args), kwargs)
        # Each value comes twice. Their mean does not depend on the basis found for the pair.
        if is_spectrum:
            return (y[..., 0::2] + y[..., 1::2]) / 2
        return _from_first_columns(y[..., 0::2])

    return form


def _solver(function: Any) -> Callable[..., Any]:
    def solve(a: Any, b: Any, *args: Any, **options: Any) -> Any:
        a, b = as_array(a), as_array(b)
        if a.ndim < 2 or not b.ndim or args or options.keys() - {"check_finite"}:
            return NotImplemented
        dtype = np.result_type(a.dtype, b.dtype, np.complex64)
        right = (b[:, None] if b.ndim == 1 else b).astype(dtype)
        system = _embedded(a.astype(dtype)), _first_columns(right)
        x = _from_first_columns(dispatch(function, system, options))
        return x[..., 0].copy() if b.ndim == 1 else x

    return solve


def _matrix_power(a: Any, n: Any) -> Any:
    a, count = as_array(a), operator.index(n)
    if a.ndim < 2 or not same_extent(*a.extents[-2:]):
        return NotImplemented
    if count == 0:
        return np.zeros_like(a) + _eye(a, a.dtype)
    return repeated_product(as_array(np.linalg.inv(a)) if count < 0 else a, abs(count))


def _log_det_tangent(out: Value, embedded: Value, tangent: Value) -> Value:
    """The parts of trace(A^-1 dA), which is the change in the complex logarithm of det(A)."""
    check(
        ew.invert(ew.isinf(out)),
        LinAlgError,
        "Singular matrix: its complex det has no derivative rule",
    )
    change, (*stack, size, _) = solve_general(embedded, tangent), embedded.shape
    assert isinstance(size, int)
    outer = tuple(Span(0, extent, 1) for extent in stack)
    blocks = [take(change, (*outer, Span(k, size // 2, 2), Span(0, size // 2, 2))) for k in (0, 1)]
    traces = [reshape(reduce(diagonal(x), [len(stack)]), (*stack, 1)) for x in blocks]
    return concatenate(traces, len(stack))


def _slogdet(a: Any) -> Any:
    a = as_array(a)
    if a.ndim < 2:
        return NotImplemented
    # The real matrix's determinant is the square of the size, and says nothing of the phase.
    wide = a.reshape(*a.shape[:-2], *map(operator.index, a.shape[-2:])).astype(np.complex128)
    sign, size = call_unlisted(np.linalg.slogdet, (held_constant(wide),), {})
    known: Any = np.stack([size, np.zeros_like(size)], -1)
    logs: Any = Tracer(derived(known.value, _log_det_tangent, _embedded(wide).value))
    sign = (sign * np.exp(1j * logs[..., 1])).astype(a.dtype)
    return RESULT_TYPES.SlogdetResult(sign, logs[..., 0].astype(a.real.dtype)[()])


def _det(a: Any) -> Any:
    if as_array(a).ndim < 2:
        return NotImplemented
    sign, size = _slogdet(as_array(a).astype(np.complex128))
    return (sign * np.exp(size)).astype(as_array(a).dtype)


def _scipy_det(original: Any) -> Callable[..., Any]:
    def det(a: Any, *args: Any, **options: Any) -> Any:
        if args or options:
            return NotImplemented
        check(ew.isfinite(as_array(a).value), ValueError, "array must not contain infs or NaNs")
        return _det(as_array(a).astype(np.complex128))

    return det


# By qualified name, since SciPy may not be imported yet. Each is given the original function.
FORMS: dict[str, Callable[[Any], Callable[..., Any]]] = {
    "numpy.linalg.solve": _solver,
    "scipy.linalg.solve": _solver,
    "numpy.linalg.inv": lambda f: _by_embedding(f, "", _embedded),
    "scipy.linalg.inv": lambda f: _by_embedding(f, "overwrite_a check_finite", _embedded),
    "numpy.linalg.pinv": lambda f: _by_embedding(f, "rcond", _embedded),
    "scipy.linalg.expm": lambda f: _by_embedding(f, "", _embedded),
    "numpy.linalg.cholesky": lambda f: _by_embedding(f, "upper", _hermitian_embedded),
    "scipy.linalg.cholesky": lambda f: _by_embedding(f, "lower", _hermitian_embedded),
    "numpy.linalg.eigvalsh": lambda f: _by_embedding(f, "UPLO", _hermitian_embedded, True),
    "numpy.linalg.svdvals": lambda f: _by_embedding(f, "", _embedded, True),
    "scipy.linalg.svdvals": lambda f: _by_embedding(f, "", _embedded, True),
    "numpy.linalg.matrix_power": lambda f: _matrix_power,
    "numpy.linalg.slogdet": lambda f: _slogdet,
    "numpy.linalg.det": lambda f: _det,
    "scipy.linalg.det": _scipy_det,
}
