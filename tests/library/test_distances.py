"""cdist, pdist and squareform, against SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

import fastad
from agreement import agrees, cases
from oracle import check, check_value, slope
from refusals import refused

A, B = np.random.default_rng(0).normal(size=(2, 5, 3))
W = np.array([0.5, 0.0, 2.0])
WEIGHTED = "euclidean sqeuclidean cityblock chebyshev minkowski cosine correlation canberra"


@pytest.mark.parametrize("metric", [*WEIGHTED.split(), "braycurtis"])
def test_metrics_with_weights(metric):
    def f(a, b, w):
        return cdist(a, b[:4], metric), cdist(a, b, metric, w=w), pdist(a, metric, w=w + 1)

    check_value(f, A, B, W)


def test_other_options():
    def f(a, b, w):
        out = np.empty((5, 5))
        cdist(a, b, "Cheb", out=out)
        return [
            (out, cdist(a, b, "minkowski", p=3), pdist(a, "m", p=np.inf), pdist(a, "m", p=w[0])),
            (cdist(a, b, "seuclidean"), pdist(a, "seuclidean", V=w + 1)),
            (cdist(a, b, "mahalanobis"), pdist(a, "mahalanobis", VI=np.diag(w + 1))),
            (squareform(pdist(a)), squareform(cdist(a, a)), pdist(a[:1]), cdist(a[:0], b)),
            cdist(a.astype(np.float32), (3 * b).astype(int)),
        ]

    check_value(f, A, B, W)


def test_derivatives():
    check(lambda a, b: (cdist(a, b), cdist(a, b, "cosine"), squareform(pdist(a))), A, B)


def test_a_point_is_at_a_constant_distance_from_itself():
    def f(a):
        return np.sum(np.exp(-cdist(a, a)))

    with fastad.disable_jit():
        np.testing.assert_allclose(np.vdot(fastad.grad(f)(A), B), slope(f, A, B))
        np.testing.assert_allclose(fastad.hvp(f)(A, B), slope(fastad.grad(f), A, B), atol=1e-9)


@cases(
    lambda a: cdist(a, a[0]),
    lambda a: cdist(a, a.T),
    lambda a: pdist(a[0]),
    lambda a: pdist(a, "nearest"),
    lambda a: pdist(a, p=3),
    lambda a: pdist(a, w=-abs(a[0])),
    lambda a: pdist(a, w=abs(a[:, 0])),
    lambda a: pdist(a[:2], "mahalanobis"),
    lambda a: squareform(a[:3]),
    lambda a: squareform(a[:, 0]),
)
def test_errors(f):
    assert not agrees(f, A)


def test_other_metrics_run_but_have_no_derivative():
    check_value(lambda a: pdist(abs(a), "jensenshannon"), A)
    with refused("has no derivative rule", "pdist"):
        fastad.grad(lambda a: np.sum(pdist(abs(a), "jensenshannon")))(A)
