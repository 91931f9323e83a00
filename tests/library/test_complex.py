import cmath
import itertools
import math

import numpy as np
import pytest
import scipy.fft
import scipy.linalg

import fastad
from fastad.library import unusual_types
from fastad.library.ufuncs import COMPLEX_RULES
from oracle import leaves, slope

rng = np.random.default_rng(0)


def draw(*shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


Z, W, V = draw(4, 4), draw(4, 4), draw(4)
UNARY = [f for f in COMPLEX_RULES if f.nin == 1]


def assert_close(actual, expected, ulps=64):
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        tolerance = ulps * np.finfo(wanted.dtype).eps if wanted.dtype.kind in "fc" else 0
        scale = np.abs(wanted * 1).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)


def check_derivatives(f, z):
    """Both modes, second order and vmap, interpreted, against differences along a direction."""
    direction = draw(*z.shape) if np.iscomplexobj(z) else rng.normal(size=z.shape)
    out = f(z.copy())
    weights = draw(*np.shape(out))

    def loss(z):
        return np.sum((f(z.copy()) * weights.conj()).real)

    with fastad.disable_jit():
        value, tangent = fastad.jvp(lambda z: f(z.copy()), (z,), (direction,))
        assert_close(value, out)
        np.testing.assert_allclose(tangent, slope(f, z, direction), rtol=1e-6, atol=1e-7)
        gradient = fastad.grad(loss)
        expected = np.sum((tangent * weights.conj()).real)
        np.testing.assert_allclose(np.vdot(gradient(z), direction).real, expected, atol=1e-10)
        curvature = fastad.jvp(gradient, (z,), (direction,))[1]
        np.testing.assert_allclose(curvature, slope(gradient, z, direction), rtol=1e-5, atol=1e-6)
        mapped = fastad.vmap(lambda z: f(z.copy()))(np.stack([z, 2 * z]))
        assert_close(mapped, np.stack([out, f(2 * z)]), ulps=256)
    return gradient


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.sampled(2)
def test_compiled_ufuncs_agree_with_numpy_on_the_axes_and_the_cuts(dtype):
    steps = [-30, -2.5, -0.5, -1e-9, -0.0, 0.0, 1e-9, 0.5, 2.5, 30]
    z = np.array([complex(x, y) for x, y in itertools.product(steps, steps) if x or y], dtype)
    # NumPy's own log1p loses the real part of a small argument.
    functions = [f for f in UNARY if f is not np.log1p]
    others = [lambda z: z / z[::-1], lambda z: z**3, lambda z: z**-2, lambda z: z ** (0.3 - 0.1j)]
    results = fastad.jit(lambda z: [f(z) for f in functions + others])(z)
    for f, got in zip(functions + others, results, strict=True):
        assert got.dtype == f(z).dtype
        np.testing.assert_allclose(got, f(z), rtol=32 * np.finfo(dtype).eps, err_msg=str(f))


def test_compiled_functions_neither_overflow_early_nor_lose_small_parts():
    z = np.array([1e300 + 1e300j, 1e-310 - 3e-310j, -1e308 + 1j])
    assert_close(fastad.jit(lambda z: z[:1] / (2 * z[:1]))(z), np.array([0.5 + 0j]))
    for got, f in zip(
        fastad.jit(lambda z: (np.sqrt(z), np.log(z)))(z), (np.sqrt, np.log), strict=True
    ):
        np.testing.assert_allclose(got, f(z), rtol=1e-13)
    small, zero = fastad.jit(lambda a, b: (np.log1p(a), [b**0.5, b**0, np.sqrt(b)]))(
        1e-20 + 2e-20j, 0j
    )
    assert (small, zero) == (1e-20 + 2e-20j, [0, 1, 0])


@pytest.mark.parametrize("f", [f for f in UNARY if f(Z).dtype != bool], ids=lambda f: f.__name__)
def test_each_ufunc_differentiates(f):
    check_derivatives(f, V)


def with_writes(z):
    out = np.zeros(z.shape, complex)
    out[1:] = z[:-1] * 1j
    out.real[0] = z.imag[0]
    out.imag[:] *= 2
    np.add.at(out, [0, 0, 2], z[:3])
    return out


def with_a_loop(z):
    state, history = 1.0, []
    for k in range(20):
        state = 0.5 * state * z[0, 0] / abs(z[0, 0]) + cmath.exp(0.1j * k * z[1, 1].real)
        history.append(state if state.real > 0 else state.conjugate())
    return np.array(history)


FUNCTIONS = {
    "angle": lambda z: np.angle(z, deg=True),
    "apply_along_axis": lambda z: np.apply_along_axis(lambda row: row * row[0], 1, z),
    "convolve": lambda z: np.convolve(z[0], z[1, :3]),
    "cross": lambda z: np.cross(z[:, :3], W[:, 1:]),
    "cumsum": lambda z: np.cumsum(z, axis=1),
    "diff": lambda z: np.diff(z, 2),
    "dot": lambda z: z.dot(z[0]),
    "einsum": lambda z: np.einsum("ij,kj,j->ik", z, z.conj(), V),
    "inner": lambda z: np.inner(z, W),
    "kron": lambda z: np.kron(z[:2], z[0]),
    "matmul": lambda z: z.conj().T @ z @ W.real,
    "matrix_power": lambda z: np.linalg.matrix_power(z, 3) + np.linalg.matrix_power(z, -1),
    "mean": lambda z: z.mean(axis=0),
    "multi_dot": lambda z: np.linalg.multi_dot([z, W, z]),
    "outer": lambda z: np.outer(z[0], z[1]) + np.subtract.outer(z[0], V),
    "pad": lambda z: np.pad(z, 1) + np.pad(z, 1, mode="reflect"),
    "polyval": lambda z: np.polyval(z[0], z[1]),
    "prod": lambda z: z.prod(axis=1),
    "sum": lambda z: z.sum(axis=0) + sum(z),
    "tensordot": lambda z: np.tensordot(z, z),
    "trace": np.trace,
    "trapezoid": np.trapezoid,
    "vdot": lambda z: np.vdot(z, z * W) + np.vecdot(z, W),
    "spread": lambda z: z.var(axis=0) + np.std(z, ddof=1),
    "norm": lambda z: np.linalg.norm(z) + np.linalg.norm(z, 1, axis=0),
    "solve": lambda z: np.linalg.solve(z, V) + np.linalg.inv(z)[0],
    "power": lambda z: z**W + 2.0**z + z**2,
    "where": lambda z: np.where(z.real > 0, np.sqrt(z), 1j),
    "moving": lambda z: np.concatenate([np.roll(z, 1).ravel(), np.tril(z)[[0, 0, 3], 1], [1j]]),
    "casts": lambda z: complex(z[0, 0].real, z[1, 1]) * z.real.astype(complex),
    "cumprod": lambda z: z.cumprod(axis=1) + np.divide.accumulate(z),
    "roots": lambda z: np.roots(z[0]),
    "det": lambda z: np.linalg.det(np.stack([z, z * W])) + scipy.linalg.det(z),
    "writes": with_writes,
    "loop": with_a_loop,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_differentiates(name):
    check_derivatives(FUNCTIONS[name], Z)


def with_gaps(z):
    return np.where(np.eye(4) > 0, complex(1, np.nan), z)


def hermitian(z):
    """The other triangle, and the imaginary part of the diagonal, must be ignored."""
    return z @ z.conj().T + np.eye(4) + 1j * np.triu(z.real)


def through_a_view(z):
    z.view(float)[0, 1::2] *= 3
    return z + z.real.repeat(2, axis=1).view(complex)


# These are only interpreted, as the compiler sees nothing in them that it does not see above.
COMPOSED = {
    "any all count_nonzero": lambda z: z * np.count_nonzero(z) * z.any() * np.all(z),
    "isclose allclose array_equal": lambda z: (
        z * np.isclose(z, 1j, atol=1) * np.allclose(z, z) * np.array_equal(z, z)
    ),
    "average": lambda z: np.average(z, 0, z[0]),
    "correlate": lambda z: np.correlate(z[0, :2], z[1], "same"),
    "cov": lambda z: np.cov(z, W.real),
    "cumulative_sum cumulative_prod": lambda z: np.cumulative_sum(np.cumulative_prod(z[0])),
    "ediff1d gradient": lambda z: np.ediff1d(np.gradient(z[0])),
    "linspace sinc": lambda z: np.sinc(np.linspace(z[0, 0], z[1, 1], 4)),
    "matvec": lambda z: np.matvec(z, V) + np.vecmat(z[0], z) + np.linalg.vecdot(z, W),
    "nansum nanprod nanmean": lambda z: sum(
        f(with_gaps(z), 0) for f in (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd)
    ),
    "nancumsum nancumprod": lambda z: (
        np.nancumsum(with_gaps(z), 0) + np.nancumprod(with_gaps(z), 1)
    ),
    "matrix_norm vector_norm": lambda z: (
        np.linalg.matrix_norm(z) + np.linalg.vector_norm(z, ord=3) + scipy.linalg.norm(z[0])
    ),
    "parts": lambda z: np.round(z, 1) + np.nan_to_num(with_gaps(z)),
    "interp": lambda z: np.interp(z[1].real, [-1, 0, 0.5, 1], z[0], right=1j),
    "slogdet": lambda z: np.stack(np.linalg.slogdet(z)),
    "cholesky": lambda z: np.linalg.cholesky(hermitian(z)) + scipy.linalg.cholesky(hermitian(z).T),
    "pinv": lambda z: np.linalg.pinv(z[:3]),
    "scipy": lambda z: scipy.linalg.expm(z) + scipy.linalg.inv(z) + scipy.linalg.solve(W.real, z),
    "python numbers": lambda z: z.item(3) * math.prod(z[0].tolist()) + np.vectorize(cmath.exp)(z),
    "view": lambda z: through_a_view(z.copy()),
    "positional lengths": lambda z: scipy.fft.fftn(z, 3, 0),
}


@pytest.mark.parametrize("names", COMPOSED)
def test_each_composed_function_differentiates(names):
    check_derivatives(COMPOSED[names], Z)


def test_complex64_is_not_widened():
    def f(z):
        return np.average(z, 0, z[0]), np.linalg.slogdet(z), np.roots(z[0]), scipy.linalg.expm(z)

    with fastad.disable_jit():
        assert_close(fastad.jit(f)(Z.astype(np.complex64)), f(Z.astype(np.complex64)))


def test_every_function_that_is_trusted_with_complex_numbers_has_a_case():
    assert {*FUNCTIONS, *" ".join(COMPOSED).split()} >= unusual_types._ALGEBRAIC


@pytest.mark.parametrize("f", [np.linalg.eigvalsh, np.linalg.svdvals])
def test_spectra_have_first_derivatives(f):
    loss = lambda z: f(z) @ V.real
    with fastad.disable_jit():
        value, gradient = fastad.value_and_grad(loss)(Z)
    assert_close(value, loss(Z))
    np.testing.assert_allclose(np.vdot(gradient, W).real, slope(loss, Z, W), rtol=1e-7)


def test_a_singular_determinant_has_a_value_and_refuses_a_derivative():
    f, singular = lambda z: np.linalg.det(z).real, np.array([[1j, 2j], [2, 4]])
    with fastad.disable_jit():
        assert fastad.jit(f)(singular) == 0
        with pytest.raises(np.linalg.LinAlgError, match="ingular"):
            fastad.grad(f)(singular)


def test_a_view_of_other_bits_is_called_back():
    with fastad.disable_jit():
        assert_close(fastad.jit(lambda z: z.view(np.int64))(Z), Z.view(np.int64))


def test_compiled_values_and_gradients_match_the_interpreter():
    def everything(z):
        results = [f(z) for f in FUNCTIONS.values()] + [np.fft.irfft(np.fft.fft2(z))]
        return sum(np.sum(np.abs(y) ** 2) ** 0.5 for y in results), results

    f = fastad.value_and_grad(everything, has_aux=True)
    with fastad.disable_jit():
        expected = f(Z)
    assert_close(f(Z), expected, ulps=4096)


@pytest.mark.parametrize("f", [np.sort, np.max, np.median, np.corrcoef])
def test_other_functions_give_numpys_value_and_refuse_a_derivative(f):
    assert_close(fastad.jit(f)(Z), f(Z))
    with pytest.raises(fastad.UnsupportedError, match="no derivative"):
        fastad.grad(lambda z: np.sum(f(z)).real)(Z)


def test_what_has_no_meaning_is_refused():
    with pytest.raises(TypeError, match="real result"):
        fastad.grad(np.sum)(Z)
    with pytest.raises(TypeError, match="real arguments"):
        fastad.jacfwd(np.exp)(V)
    with pytest.raises(TypeError, match="real results"):
        fastad.jacrev(np.exp)(V)
    with pytest.raises(TypeError):
        fastad.jit(lambda z: float(z))(1j)


def test_a_jacobian_takes_the_mode_that_can_hold_it():
    t = V.real
    assert_close(fastad.jacobian(lambda t: np.exp(1j * t)[:1])(t), np.diag(1j * np.exp(1j * t))[:1])
    assert_close(fastad.jacobian(lambda z: np.abs(z) ** 2)(V), np.diag(2 * V))


def test_a_changing_complex_scalar_is_traced_once_and_gives_way_to_complex64():
    f, single = fastad.jit(lambda s, z: (s * 2 + 1) * z), V.astype(np.complex64)
    f(1j, single)
    before = fastad.cache_info().traces
    assert_close(f(2 - 3j, single), (5 - 6j) * single)
    assert fastad.cache_info().traces == before


def test_check_grads_takes_complex_arguments_and_finds_a_missing_conjugate():
    fastad.check_grads(lambda z: np.exp(z) * z.conj(), (V,))
    wrong = fastad.custom_vjp(lambda z: z * z)
    wrong.defvjp(lambda z: (z * z, z), lambda z, cotangent: (2 * z * cotangent,))
    with pytest.raises(AssertionError), fastad.disable_jit():
        fastad.check_grads(wrong, (V,))


TRANSFORMS = [f"{i}{r}fft{n}" for i in ("", "i") for r in ("", "r") for n in ("", "2", "n")]


@pytest.mark.parametrize("library", [np.fft, scipy.fft], ids=["numpy", "scipy"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_fourier_transforms(library, name):
    z = rng.normal(size=(2, 5, 6)) if name.startswith("r") else draw(2, 5, 6)
    function = getattr(library, name)
    if name[-1] in "2n":
        cases = [{}, {"s": (3, 7), "axes": (2, 1), "norm": "ortho"}, {"s": (4, 1), "axes": (0, 2)}]
    else:
        cases = [{}, {"n": 7, "axis": 1, "norm": "ortho"}, {"n": 4, "norm": "forward"}]
    for options in cases:
        check_derivatives(lambda z: function(z, **options), z)  # noqa: B023
    single = z.astype({"d": "f", "D": "F"}[z.dtype.char])
    with fastad.disable_jit():
        assert_close(fastad.jit(lambda z: function(z))(single), function(single))


@pytest.mark.parametrize("shift", [np.fft.fftshift, np.fft.ifftshift, scipy.fft.fftshift])
def test_shifts(shift):
    check_derivatives(lambda z: shift(z) + 2 * shift(z, axes=1), draw(3, 5))


def test_a_bad_transform_raises_as_in_numpy():
    for f, error in [(np.fft.rfft, TypeError), (lambda z: np.fft.fft(z, 0), ValueError)]:
        with pytest.raises(error):
            fastad.jit(lambda z: f(z))(V)  # noqa: B023


def test_a_constant_exponent_is_cast_before_it_is_multiplied_out():
    def f(z):
        return z ** np.full_like(z.real, 2.0).astype(bool)

    assert_close(fastad.jit(f)(Z), Z)
