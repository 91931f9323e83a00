import numpy as np
import pytest

import fastad
from agreement import (
    agrees,
    agrees_compiled,
    cases,
    check_dtypes,
    sample,
    traces_for,
    with_positives,
)
from oracle import check


@cases(
    lambda x: (np.array(x), np.asarray(x), np.copy(x), x.copy(), np.asanyarray(x, float)),
    lambda x: (np.array([x[0, 0], 2, x[1, 1]]), np.array([[x[0, 0]], [True]]), np.array(x[0, 0])),
    lambda x: (
        np.array([x[0], x[1]], dtype=np.float32),
        np.array((x, x)),
        np.array([x[0], [1] * 4]),
    ),
    lambda x: (np.array(x, ndmin=4), np.array(x[0, 0], ndmin=1), np.array([]), np.array([[], []])),
    lambda x: (np.array(range(3)), np.array([2**63 + 1], np.uint64), np.array([1.9], int)),
    lambda x: (np.array([2**70, 1], float), np.asarray(3), np.asarray(np.float32(2))),
    lambda x: (np.ascontiguousarray(x.T), np.asfortranarray(x), np.ascontiguousarray(x[0, 0])),
    lambda x: [x.astype(t) for t in (float, int, bool, "f4", np.int8, x.dtype)],
    lambda x: (np.astype(x, np.float32), x[0, 0].astype(int), x.astype(float, casting="safe")),
    lambda x: x.astype(np.int32, casting="same_kind") if x.dtype != float else x,
    lambda x: (np.fromiter((v for v in x[0]), float), np.fromiter(x[1], x.dtype, count=2)),
    lambda x: (np.zeros(3), np.zeros((2, 0)), np.zeros(()), np.zeros(x.shape, x.dtype, order="F")),
    lambda x: (
        np.ones([2, 3], int),
        np.ones(shape=np.array([1, 2]), dtype=bool),
        np.empty(4).shape,
    ),
    lambda x: (np.full(3, x[0, 0]), np.full((2, 4), x[0]), np.full(2, 7), np.full(2, 2.5, int)),
    lambda x: (np.full(2, True), np.full((), np.inf), np.full((2, 2), [1, 2])),
    lambda x: (np.zeros_like(x), np.ones_like(x, float), np.ones_like(x, shape=5), np.ones_like(2)),
    lambda x: (np.full_like(x, 2.5), np.full_like(x, x[0]), np.zeros_like([x[0, 0], 1.5])),
    lambda x: (np.empty_like(x).shape, np.empty_like(x, dtype=int).dtype == int),
    lambda x: (np.eye(3), np.eye(2, 4, 1, x.dtype), np.eye(3, k=-5), np.identity(2, int)),
    lambda x: (np.tri(3), np.tri(2, 4, 1, bool), np.eye(0)),
    lambda x: (np.meshgrid(x[0], x[:, 0]), np.meshgrid(x[0], [1, 2], x, indexing="ij")),
    lambda x: (np.meshgrid(x[0], x[1], [1.0], sparse=True), np.meshgrid(x), np.meshgrid()),
    lambda x: (np.meshgrid(x[0], x[0, 0], copy=False), np.ix_(x[0] > 0, [0, 1], [])),
    lambda x: (np.indices(x.shape), np.indices((2,), float), np.indices((2, 3), sparse=True)),
    lambda x: (np.indices(()), np.fromfunction(lambda i, j: x[0, 0] * i + j, (2, 3))),
    lambda x: (np.r_[x[0], 0, x[1]], np.r_[x[0, 0]], np.r_[x, x], np.r_[1.5, x[0], [1, 2]]),
    lambda x: (np.r_[1:7:2, x[0]], np.r_[-1:1:5j], np.r_[:3, True], np.r_["-1", x, x]),
    lambda x: (np.r_["0,2", x[0], x[1]], np.r_["0,2,0", x[0], x[1]], np.r_["1,3,1", x[0], x[1]]),
    lambda x: (np.r_["0,3,-2", x[0], x[1]], np.r_["0,3,0", x, x]),
    lambda x: (np.c_[x[0], x[1]], np.c_[x, x[:, 0], 0:3], np.c_[x[:1], 0, 1.5], np.c_[x[0]]),
    lambda x: (x[np.s_[1:, ::2]], x[np.index_exp[1]], x[np.r_[0, 2]]),
    lambda x: (np.shape(x), np.ndim(x), np.size(x), np.size(x, -1), x.itemsize, x.nbytes),
    lambda x: (np.shape([x, x]), np.ndim(x[0, 0]), np.size(2.5), np.shape(["a"]), np.ndim(None)),
    lambda x: np.broadcast_shapes(x.shape, (2, 1, 1), 4),
)
def test_values_and_dtypes(f):
    check_dtypes(f, 3, 4)


@cases(
    lambda: (np.arange(4), np.arange(2, 9, 3), np.arange(5, 0, -2), np.arange(3, 1), np.arange(-2)),
    lambda: (np.arange(3.0), np.arange(0, 1, 0.1), np.arange(1, 1.3, 0.1), np.arange(stop=3)),
    lambda: (np.arange(4, dtype=np.float32), np.arange(0, 5, 0.5, int), np.arange(3, step=2)),
    lambda: (np.arange(np.int32(3)), np.arange(np.float32(3)), np.arange(250, 255, dtype="u1")),
    lambda: (np.linspace(0, 1), np.linspace(2, 3, 1), np.linspace(2, 3, 0), np.linspace(1, 1, 3)),
    lambda: (np.linspace(0, 1, 4, False, True), np.linspace(-5, 5, 7, dtype=int)),
    lambda: (np.linspace([0, 1], 5, 3), np.linspace([0, 1], [[2], [3]], 4, axis=-1)),
    lambda: (np.linspace(np.float32(0), 1, 3), np.linspace(0, 1, 1, retstep=True)),
    lambda: (np.logspace(0, 2, 5), np.logspace(0, 2, 3, base=[2, 3]), np.geomspace(-1, -100, 3)),
    lambda: (np.mgrid[0:3, 1:5:2], np.mgrid[-1:1:5j], np.mgrid[0:1:3j, :2], np.mgrid[:4,]),
    lambda: (np.ogrid[0:1:0.25, 0:3], np.ogrid[2:5], np.mgrid[0:1:1j, 3:0:-1]),
    lambda: (np.diag_indices(3), np.diag_indices(2, 3), np.tril_indices(4), np.triu_indices(4, 1)),
    lambda: (np.tril_indices(3, -1, 5), np.triu_indices(3, -1, 2), np.triu_indices(0)),
    lambda: (np.unravel_index(7, (3, 4)), np.unravel_index([5, 22], (2, 3, 4), order="F")),
    lambda: np.ravel_multi_index(([1, 2], 3), (3, 4)),
    lambda: np.ravel_multi_index(([-1, 7], [5, -2]), (3, 4), ("wrap", "clip"), "F"),
    lambda: (list(np.ndindex(2, 3)), list(np.ndindex((2,))), list(np.ndenumerate(np.eye(2)))),
    lambda: (len(np.array(["a", "b"])), np.zeros(2, complex).real, np.array([1j]).imag),
)
def test_constants(f):
    assert agrees(f)


@cases(
    lambda x: np.array([x[0], x[0, :2]]),
    lambda x: np.array([300], np.uint8),
    lambda x: np.array([np.nan], int),
    lambda x: np.array([[x[0, 0] * np.inf]], int),
    lambda x: np.array(x, np.float32, copy=False),
    lambda x: np.asarray([x[0, 0]], copy=False),
    lambda x: np.array(x, order="Z"),
    lambda x: x.astype(int, casting="safe"),
    lambda x: np.fromiter(x[0], float, 5),
    lambda x: np.zeros(-1),
    lambda x: np.zeros(2.0),
    lambda x: np.zeros(x[0, 0]),
    lambda x: np.ones(2, 3),
    lambda x: np.full(3, x[0]),
    lambda x: np.eye(-1),
    lambda x: np.arange(0, 3, 0),
    lambda x: np.arange(0, np.nan),
    lambda x: np.linspace(0, 1, -1),
    lambda x: np.linspace(0, 1, 2.5),
    lambda x: np.geomspace(x[0, 0] * 0, 1),
    lambda x: np.meshgrid(x, indexing="yx"),
    lambda x: np.ix_(x),
    lambda x: np.r_[x, 1],
    lambda x: np.r_[x, "0"],
    lambda x: np.c_[x, x[0]],
    lambda x: np.size(x, 2),
    lambda x: np.diag_indices_from(x),
    lambda x: np.tril_indices_from(x[0]),
    lambda x: np.unravel_index(12, x.shape),
    lambda x: np.unravel_index(x, x.shape),
    lambda x: np.ravel_multi_index((3, 0), x.shape),
)
def test_errors_are_numpys(f):
    assert not agrees(f, sample(3, 4))


@cases(
    lambda x: (np.array([[x[0], 1.0], [x[1] * x[2], x[0]]]) ** 2, np.full((2, 3), x) ** 3),
    lambda x: (np.linspace(x[0], x[1] ** 2, 4), np.linspace(x, x**2, 3, False, axis=1)),
    lambda x: (np.geomspace(x[0] ** 2, 5 + x[1], 4), np.logspace(x[0], x[1], 3, base=2)),
    lambda x: (np.multiply(*np.meshgrid(x, x[:2])) + np.eye(2, 3), np.full_like(x, x[0]) * x),
    lambda x: (np.r_[0, x, x[0] * x[1]] ** 2, np.c_[x, np.ones(3), x**2] ** 2),
)
def test_derivatives(f):
    check(f, sample(3))


@cases(
    lambda y: (np.zeros(len(y)), np.ones((2, y.size + 1)), np.full(y.shape, 2), np.zeros_like(y)),
    lambda y: (np.arange(len(y)), np.arange(1, len(y) + 1), np.arange(len(y), 0, -2)),
    lambda y: (np.linspace(0, 1, len(y)), np.eye(len(y)), np.indices(y.shape), np.shape(y)),
    lambda y: (np.array([y, y]), np.r_[0, y, 1], np.c_[y, y], np.meshgrid(y, y)),
    lambda y: (np.triu_indices(len(y), 1), np.diag_indices(len(y)), y.astype(np.float32)),
)
def test_sizes_may_follow_a_mask(f):
    calls = [(with_positives(count),) for count in (4, 2, 7, 5, 3, 6)]
    assert traces_for(lambda x: f(x[x > 0]), calls, agrees_compiled) == 1
    assert all(agrees(lambda x: f(x[x > 0]), with_positives(count)) for count in (0, 1))


def test_arange_has_the_derivative_of_its_start_and_step():
    gradient = fastad.grad(lambda x: np.arange(x[0], 3.0, x[1]).sum())(np.array([0.2, 0.75]))
    np.testing.assert_allclose(gradient, [4, 0 + 1 + 2 + 3])


def test_a_matrix_is_refused():
    with pytest.raises(fastad.UnsupportedError, match="matrix cannot be traced"):
        fastad.jit(lambda x: np.r_["r", x])(sample(3))
