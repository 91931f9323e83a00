"""Counts of loops and bytes, through `explain`."""

import numpy as np
import pytest

import fastad
from bench import objectives
from oracle import slope

N = 100_003
rng = np.random.default_rng(0)


def explain_gradient(f, *args):
    return fastad.explain(fastad.value_and_grad(f), *args)


def passes(report, extent=N):
    return sum(loop.extent == extent for loop in report.loops)


def softmax_regression(W, X, labels):
    z = X @ W
    z = z - z.max(axis=1, keepdims=True)
    return -np.sum(z[np.arange(len(z)), labels] - np.log(np.exp(z).sum(axis=1)))


def peaks(p, x, y):
    model = np.sum(p[0][:, None] * np.exp(-((x - p[1][:, None]) ** 2)), axis=0)
    return np.mean((model - y) ** 2)


def design_matrix(p, t, y):
    return np.sum((np.column_stack([np.exp(-p[0] * t), np.sin(p[1] * t)]) @ p[2:] - y) ** 2)


def columns_by_writes(p, t, y):
    basis = np.empty((len(t), 2))
    basis[:, 0], basis[:, 1] = np.exp(-p[0] * t), np.cos(p[1] * t)
    return np.sum((basis @ p[2:] - y) ** 2)


x, y = rng.uniform(size=(2, N))
ONE_PASS = [
    (objectives.mixture, np.array([0.3, -1, 1.2, 1, 0.8]), x),
    (objectives.damped_wave, rng.uniform(size=6), x, y),
    (objectives.logistic, rng.normal(0, 0.1, 30), rng.normal(size=(N, 30)), y),
    (objectives.logistic, rng.normal(0, 0.1, 9), np.asfortranarray(rng.normal(size=(N, 9))), y),
    (objectives.random_effects, rng.normal(size=102), rng.integers(0, 100, N), x, y),
    (objectives.cluster_mixture, rng.normal(size=(6, 4)), rng.normal(size=(N, 4))),
    (softmax_regression, rng.normal(size=(7, 3)), rng.normal(size=(N, 7)), rng.integers(0, 3, N)),
    (peaks, rng.uniform(size=(2, 10)), x, y),
    (design_matrix, rng.uniform(size=4), x, y),
    (columns_by_writes, rng.uniform(size=4), x, y),
]


@pytest.mark.parametrize("case", ONE_PASS, ids=lambda case: case[0].__name__)
def test_value_and_gradient_pass_over_the_data_once_with_no_data_sized_temporary(case):
    f, p, *data = case
    report = explain_gradient(f, p, *data)
    assert passes(report) == 1
    assert report.temporary_bytes < N // 4
    assert not report.calls

    value, gradient = fastad.value_and_grad(f)(p, *data)
    direction = np.random.default_rng(1).normal(size=p.shape)
    np.testing.assert_allclose(value, f(p, *data), rtol=1e-13)
    expected = slope(lambda p: f(p, *data), p, direction)
    np.testing.assert_allclose(np.vdot(gradient, direction), expected, rtol=1e-7)


def rows_normalised(x):
    kernel = np.exp(-((x[:, None, 0] - x[None, :, 1]) ** 2))
    return np.sum(np.sin(kernel / kernel.sum(axis=1, keepdims=True)))


def root_of_pairs(x):
    return np.sqrt(objectives.pair_potential(x) ** 2 + 1)


@pytest.mark.parametrize("f", [objectives.pair_potential, rows_normalised, root_of_pairs])
def test_pairwise_sums_need_linear_memory(f):
    small, large = (explain_gradient(f, np.ones((n, 3))).temporary_bytes for n in (2_000, 20_000))
    assert large < 10e6
    assert large < 11 * small


def test_a_pairwise_sum_and_its_gradient_are_one_nest():
    report = explain_gradient(objectives.pair_potential, np.ones((1001, 3)))
    dividing = [loop for loop in report.loops if any("** 3" in x.source for x in loop.lines)]
    assert len(dividing) == 1


def test_element_writes_happen_in_place():
    def recurrence(x):
        u = x.copy()
        for i in range(1, 40):
            u[i] = np.sin(u[i - 1]) * u[i]
        return np.sum(u * u)

    assert passes(explain_gradient(recurrence, x)) <= 6
    assert explain_gradient(recurrence, x).temporary_bytes < 3.1 * x.nbytes


def test_dead_temporaries_hand_their_memory_on():
    def smooth(u):
        for _ in range(30):
            u = np.roll(np.tanh(u), 1) + u.mean()
        return u

    assert fastad.explain(smooth, x).temporary_bytes < 4.1 * x.nbytes


def test_large_products_call_blas_and_thin_ones_do_not():
    a = np.ones((300, 200))
    assert [call.name for call in fastad.explain(np.matmul, a, a.T).calls] == ["BLAS gemm"]
    assert fastad.explain(np.matmul, a, a.T).temporary_bytes == 0
    assert not fastad.explain(np.matmul, a, np.ones((200, 3))).calls


def test_a_new_data_length_compiles_nothing():
    f, p = fastad.value_and_grad(objectives.mixture), ONE_PASS[0][1]
    f(p, x)
    before = fastad.cache_info().compiles
    for length in (100, 1001, 4096):
        np.testing.assert_allclose(
            f(p, x[:length])[0], objectives.mixture(p, x[:length]), rtol=1e-13
        )
    assert fastad.cache_info().compiles == before


@pytest.mark.parametrize("mode", [fastad.jacfwd, fastad.jacrev])
def test_a_jacobian_multiplies_by_no_unit_vectors(mode):
    def f(shift, u, kernel):
        return np.sum(shift), np.sin(kernel @ u**3 + shift[0])

    random = np.random.default_rng(0)
    args = shift, u, kernel = np.ones(2), random.normal(size=90), random.normal(size=(70, 90))
    jacobian = mode(f, argnums=(0, 1))
    assert fastad.explain(jacobian, *args).ir.count("matmul") == 1
    (by_shift, by_u), slopes = jacobian(*args)[1], np.cos(kernel @ u**3 + shift[0])[:, None]
    np.testing.assert_allclose(by_shift, slopes * [1, 0], atol=1e-12)
    np.testing.assert_allclose(by_u, slopes * kernel * 3 * u**2, atol=1e-11)


def test_an_infinite_entry_stays_in_its_place_in_a_jacobian():
    matrix, x = np.ones((20, 20)), np.arange(20.0)
    matrix[3, 4], matrix[5, 0] = np.inf, 0
    with np.errstate(all="ignore"):
        wanted = np.where(matrix == 0, 0, matrix / (2 * np.sqrt(x)))
    np.testing.assert_allclose(fastad.jacfwd(lambda x: matrix @ np.sqrt(x))(x), wanted)
