"""Reductions along axes, their options, and their derivatives at awkward points."""

import functools
import itertools

import numpy as np
import pytest

import fastad
from oracle import assert_same, check, check_value
from reduction_cases import DTYPES, check_outcome, interpreted, sample

# NumPy warns of empty slices, and a sweep over options traces one function many times.
pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning", "ignore::fastad.PerformanceWarning"
)

TOTALS = [np.sum, np.prod, np.nansum, np.nanprod]
EXTREMES = [np.max, np.min, np.nanmax, np.nanmin]
MOMENTS = [np.mean, np.var, np.std, np.nanmean, np.nanvar, np.nanstd]
SMOOTH = [*TOTALS, *EXTREMES, *MOMENTS, np.ptp, np.average]
DISCRETE = [np.any, np.all, np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.count_nonzero]
METHODS = ["sum", "prod", "max", "min", "mean", "var", "std", "any", "all", "argmax", "argmin"]

X = sample((3, 4))
MASK = np.array([[1, 0, 1, 1], [1, 1, 0, 1], [0, 1, 1, 1]], bool)
WITH_NAN = np.where(MASK, X, np.nan)


def each(functions):
    return pytest.mark.parametrize("f", functions, ids=lambda f: f.__name__)


@each(SMOOTH)
def test_derivatives(f):
    check(lambda x: (f(x), f(x, axis=0), f(x, axis=-1, keepdims=True)), X)


@each(SMOOTH + DISCRETE)
def test_axes_and_dtypes(f):
    axes = [None, 0, -1, (2, 0), ()] if f not in DISCRETE[2:6] else [None, 0, -1]
    for dtype, axis, keepdims in itertools.product(DTYPES, axes, [False, True]):
        check_outcome(functools.partial(f, axis=axis, keepdims=keepdims), sample((2, 3, 2), dtype))


@pytest.mark.parametrize("dtype", ["float32", "int64", "int8", "uint8", "bool"])
def test_compiled_in_other_dtypes(dtype):
    def f(x):
        totals = x.sum(), x.sum(0), x[:, :3].prod(1), x.mean(0), x.var(1), x.max(), x.min(1)
        return *totals, x.any(0), x.all(1), x.argmax(), x.argmin(0), np.count_nonzero(x, 1)

    check_value(f, sample((5, 37), dtype), compiled=True)


@pytest.mark.parametrize("name", METHODS)
def test_methods(name):
    check_value(lambda x: (getattr(x, name)(), getattr(x, name)(1), getattr(x[0, 0], name)()), X)


@each(SMOOTH + DISCRETE)
def test_scalars_and_lists(f):
    check_value(lambda x: (f(x[0, 0]), f([x[0, 0], 2, x[1, 1]]), f([x[0], x[1]], 0), f(3)), X)


@each([*TOTALS, *EXTREMES, *MOMENTS, np.ptp, *DISCRETE])
def test_empty_arrays(f):
    for shape, axis in [((0,), None), ((0, 3), 0), ((0, 3), 1), ((2, 0), None)]:
        check_outcome(functools.partial(f, axis=axis), np.zeros(shape))


@each(SMOOTH + DISCRETE)
def test_special_values(f):
    nan, inf = np.nan, np.inf
    x = np.array([[1, nan, 3], [inf, 2, -inf], [nan, nan, nan], [-inf, -inf, -inf], [0, inf, 2]])
    for axis in (None, 0, 1):
        check_outcome(functools.partial(f, axis=axis), x)


def test_compiled_on_nan_and_on_nothing():
    def f(x, empty):
        skipping = np.nansum(x, 0), np.nanmax(x, 1), np.nanstd(x, 0)
        return *skipping, x.max(0), x.argmin(1), empty.sum(0), empty.prod(), empty.mean(0)

    check_value(f, WITH_NAN, np.zeros((0, 3)), compiled=True)


@each([np.sum, np.max, np.mean, np.nanvar, np.any, np.argmax, np.count_nonzero, np.average])
@pytest.mark.parametrize("axis", [2, -3, (0, 0), "0", [0, 1]], ids=str)
def test_wrong_axes(f, axis):
    check_outcome(lambda x: f(x, axis), X)


@each([np.sum, np.mean, np.nanmean, np.argmax, np.average])
def test_axis_of_a_scalar(f):
    check_outcome(lambda x: f(x, 0), np.array(2.0))


@each(TOTALS + MOMENTS)
def test_dtype_option(f):
    for given, wanted in itertools.product(DTYPES, ["float64", "float32", "int64"]):
        check_outcome(functools.partial(f, axis=1, dtype=wanted), sample((3, 4), given))


def test_narrow_integers_widen_unless_told_not_to():
    x = np.full(9, 100, np.int8)
    check_value(lambda x: (x.sum(), x.sum(dtype=np.int8), x.prod(), x.mean()), x, compiled=True)


@each([*TOTALS, *EXTREMES, *MOMENTS, np.ptp, np.any, np.argmax])
@pytest.mark.parametrize("shape, dtype", [(4, "float64"), (4, "int32"), (3, "int64")])
def test_out_option(f, shape, dtype):
    def into(x, out):
        return f(x, axis=0, out=out) is out, out

    check_outcome(into, np.rint(X), np.zeros(shape, dtype))


def test_out_may_be_part_of_the_input():
    def f(x):
        np.sum(x, 0, out=x[0])
        np.std(x, 1, out=x[:, 1])
        return x

    check(f, X)


@each([*TOTALS, *EXTREMES, *MOMENTS, np.any, np.all])
def test_where_option(f):
    for mask in (MASK, MASK[0], False, MASK.T, X):
        check_outcome(lambda x, mask: f(x, axis=0, where=mask), X, mask)


@each(TOTALS + EXTREMES)
def test_initial_option(f):
    for dtype, initial in itertools.product(DTYPES, [2, -1, 0.5, -np.inf]):
        options = {"axis": 1, "initial": initial, "where": MASK}
        check_outcome(functools.partial(f, **options), sample((3, 4), dtype))
    check_value(lambda x: f(x, initial=2.0), np.zeros(0))


def test_derivatives_with_where_and_initial():
    def f(x, start):
        totals = np.sum(x, 0, where=MASK, initial=start), np.prod(x, 1, where=MASK, initial=start)
        moments = np.mean(x, 0, where=MASK), np.std(x, 1, where=MASK, ddof=1)
        return *totals, *moments, np.max(x, 0, where=MASK, initial=start)

    check(f, X, np.float64(0.7))


@each([np.var, np.std, np.nanvar, np.nanstd])
def test_degrees_of_freedom_and_a_given_mean(f):
    for ddof in (1, 1.5, 4, 9):
        check_value(lambda x, ddof: (f(x, 1, ddof=ddof), f(x, correction=ddof)), X, ddof)
    check_value(lambda x: f(x, 1, mean=x[:, :1]), X)
    with pytest.raises(ValueError, match="ddof and correction"):
        fastad.jit(lambda x: f(x, ddof=1, correction=1))(X)


def test_variance_survives_a_large_offset():
    x = 1e9 + np.arange(101.0)
    assert_same(fastad.jit(np.var)(x), np.float64(850))


def test_float32_sums_are_as_accurate_as_pairwise_ones():
    x = np.full(2_000_003, 0.1, np.float32)
    exact = np.float32([np.float64(x[0]) * len(x), x[0]])
    assert_same(fastad.jit(lambda x: (x.sum(), x.mean()))(x), list(exact), ulps=8)


def test_weighted_averages():
    def f(x, w):
        by_rows = np.average(x, 1, w[0], returned=True)
        return np.average(x, weights=w), by_rows, np.average(x, (1, 0), w.T, keepdims=True)

    check(f, X, sample((3, 4), seed=1) ** 2)
    check_value(lambda x: np.average(x, 0, returned=True), X)
    for first, second in itertools.product(DTYPES, repeat=2):
        check_outcome(f, sample((3, 4), first), np.ones((3, 4), second))


@pytest.mark.parametrize("axis, shape", [(None, 4), (0, 4), (1, (1, 4))])
def test_weights_of_the_wrong_shape(axis, shape):
    check_outcome(lambda x, w: np.average(x, axis, w), X, np.ones(shape))


def test_weights_that_sum_to_zero_raise_on_a_later_call():
    average = fastad.jit(lambda x, w: np.average(x, weights=w))
    assert average(np.array([1.0, 3.0]), np.array([1.0, 1.0])) == 2
    with pytest.raises(ZeroDivisionError, match="Weights sum to zero"):
        average(np.array([1.0, 3.0]), np.array([1.0, -1.0]))


def test_trace():
    check(lambda x: (np.trace(x), x.trace(1, -1, 0), np.linalg.trace(x)), sample((2, 3, 4)))
    for dtype, offset in itertools.product(DTYPES, [0, -1, 7]):
        check_value(lambda x, k: (x.trace(k), x.trace(dtype="f4")), sample((3, 4), dtype), offset)
    check_outcome(np.trace, X[0])


def test_the_first_of_tied_extremes_is_found():
    x = np.array([[1.0, 5, 5, 1], [5, 1, 0, 0]])
    check_value(lambda x: (x.argmax(), x.argmin(1), x.T.argmax(), x.T.argmin()), x, compiled=True)


def test_an_argmax_indexes_with_no_derivative_of_its_own():
    check(lambda x: (x[x[:, 0].argmax()] ** 2, x * x.argmin(0), x * np.count_nonzero(x > 0)), X)


@each([np.max, np.nanmax, lambda x: -np.min(-x), lambda x: np.ptp(x) + x[0]])
def test_ties_share_the_derivative(f):
    x = np.array([1.0, 3, 3, 2, 3, 3])
    for jacobian in (fastad.jacfwd, fastad.jacrev):
        assert_same(interpreted(jacobian(f), x), np.array([0, 1, 1, 0, 1, 1]) / 4)


def test_products_with_zeros_have_exact_derivatives():
    x = np.array([[2.0, 3, 5], [2, 0, 5], [0, 0, 5], [0, 0, 0]])
    gradients, hessians = fastad.vmap(
        lambda x: (fastad.grad(np.prod)(x), fastad.hessian(np.prod)(x))
    )(x)
    assert gradients.tolist() == [[15, 10, 6], [0, 10, 0], [0, 0, 0], [0, 0, 0]]
    assert hessians.tolist() == [[[0, c, b], [c, 0, a], [b, a, 0]] for a, b, c in x]


def test_a_product_that_underflows_keeps_its_gradient():
    x = np.array([1e-200, 1e-200, 2.0])
    assert interpreted(fastad.grad(np.prod), x).tolist() == [2e-200, 2e-200, 0]


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "max", "min"])
def test_skipped_elements_contribute_nothing_at_any_order(name):
    plain, skipping = getattr(np, name), getattr(np, "nan" + name)
    options = {"initial": {"max": -np.inf, "min": np.inf}[name]} if name in ("max", "min") else {}
    x, kept = WITH_NAN.ravel(), MASK.ravel()
    gradient, hessian = np.zeros(12), np.zeros((12, 12))
    gradient[kept] = interpreted(fastad.grad(plain), x[kept])
    hessian[np.ix_(kept, kept)] = interpreted(fastad.hessian(plain), x[kept])
    for f in (skipping, lambda x: plain(x, where=kept, **options)):
        assert_same(interpreted(fastad.grad(f), x), gradient)
        assert_same(interpreted(fastad.jacfwd(f), x), gradient)
        assert_same(interpreted(fastad.hessian(f), x), hessian)


def test_compiled_derivatives_skip_nan():
    def f(x):
        x = x * np.where(MASK, 1, np.nan)
        return np.nansum(x**2, 0), np.nanstd(x, 1), np.nanmax(np.sin(x)), np.nanmean(x)

    check(f, X)


def test_the_deviation_of_equal_numbers_has_zero_slope():
    assert interpreted(fastad.grad(np.std), np.full(4, 2.0)).tolist() == [0] * 4


@each([np.sum, np.prod, np.mean, np.std, np.max, np.nanvar, np.average])
def test_float32_gradients(f):
    gradient = interpreted(fastad.grad(f), X.astype(np.float32))
    assert_same(gradient, interpreted(fastad.grad(f), X).astype(np.float32))


@each([np.sum, np.prod, np.mean, np.std, np.max, np.nanvar])
def test_derivatives_over_a_selection(f):
    check(lambda x: (f(x[x > 0]), f(x[x[:, 0] > X[:, 0].min() + 0.1], axis=0)), X)


@each(SMOOTH + DISCRETE)
def test_one_trace_serves_selections_of_any_length(f):
    def selected(x, least):
        return f(x[x > least]), f(x[x[:, 0] > least], axis=0, keepdims=True)

    cuts = [np.array(cut - 0.01) for cut in np.sort(X[:, 0])]
    check_value(selected, X, cuts[0])
    traces = fastad.cache_info().traces
    for cut in cuts[1:]:
        check_value(selected, X, cut)
    assert fastad.cache_info().traces == traces
    check_outcome(selected, X, np.array(100.0))


@each([np.max, np.argmin])
def test_an_empty_selection_raises_on_a_later_call(f):
    compiled = fastad.jit(lambda x: f(x[x > 0]))
    assert compiled(X) == f(X[X > 0])
    with pytest.raises(ValueError, match=r"zero-size array|empty sequence"):
        compiled(-np.abs(X))


def test_the_mean_of_an_empty_selection_is_nan_with_no_gradient():
    compiled = fastad.value_and_grad(lambda x: x[x > 0].mean())
    assert_same(compiled(X), (X[X > 0].mean(), (X > 0) / np.sum(X > 0)))
    assert_same(compiled(-np.abs(X)), (np.nan, np.zeros_like(X)))
