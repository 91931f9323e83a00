"""`np.einsum`."""

import functools
import itertools

import numpy as np
import pytest

import fastad
from oracle import assert_same, check, check_value
from reduction_cases import DTYPES, check_outcome, interpreted, sample

SIZES = {"i": (3,), "j": (4,), "k": (2,), "l": (5,), "B": (2,), "*": (2, 3)}
A, B = sample((3, 3)), sample((3, 3), seed=1)


def operands(subscripts):
    terms = subscripts.partition("->")[0].replace("...", "*").split(",")
    shapes = [[n for label in term.strip() for n in SIZES[label]] for term in terms]
    return [sample(shape, seed=seed) / 2 for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    "subscripts",
    [
        "ij,jk",
        "ij,ij->i",
        "i,ij,j",
        "ii,i->",
        "iji,jkk->ki",
        "Bij,Bkj->kBi",
        "...i,ij,...j->...",
        "ij,jk,kl,li->",
        "ijk,l->lj",
    ],
)
def test_derivatives(subscripts):
    check(functools.partial(np.einsum, subscripts), *operands(subscripts))


@pytest.mark.parametrize(
    "subscripts",
    [
        "",
        ",",
        "i,",
        "ji",
        "iB",
        "ii",
        "iii->i",
        "ijij->ji",
        "ij->",
        "i...i",
        "i...->...i",
        "i,j,k",
        "i , j -> j i",
        "...,...",
        "i...,...j",
        "ijk,ijk->",
        "ij,ik,il->jkl",
        "ijk,kjl->li",
    ],
)
def test_values(subscripts):
    check_outcome(functools.partial(np.einsum, subscripts), *operands(subscripts))


def test_random_subscripts():
    rng = np.random.default_rng(0)
    for _ in range(150):
        terms = ["".join(rng.choice(list("ijkB"), n)) for n in rng.integers(4, size=3)]
        output = rng.permutation(sorted(set("".join(terms))))[: rng.integers(4)]
        subscripts = ",".join(terms) + "->" + "".join(output)
        exact = [np.rint(4 * x) for x in operands(subscripts)]
        check_value(functools.partial(np.einsum, subscripts), *exact)


@pytest.mark.parametrize(
    "subscripts, shapes",
    [
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ij,ij->ij", [(2, 1), (1, 3)]),
        ("...i,...i", [(4, 1, 3), (2, 3)]),
        ("ij,jk", [(2, 0), (0, 4)]),
        ("ij,jk", [(0, 2), (2, 4)]),
        ("ij,jk", [(2, 3), (4, 2)]),
        ("ii", [(2, 3)]),
        ("ij", [(2,)]),
        ("i", [(2, 2)]),
        ("i,j", [(2,)]),
        ("i->ii", [(2,)]),
        ("i->j", [(2,)]),
        ("i1", [(2, 2)]),
        ("..i", [(2, 2)]),
        ("...i...", [(2, 2)]),
        ("...i->i", [(2, 2)]),
        ("i->>", [(2,)]),
    ],
)
def test_broadcasting_and_errors(subscripts, shapes):
    check_outcome(functools.partial(np.einsum, subscripts), *map(sample, shapes))


@pytest.mark.parametrize("subscripts", ["ij,jk", "ij,ij->", "ii,jk->k"])
def test_dtypes(subscripts):
    for left, right in itertools.product(DTYPES, repeat=2):
        a, b = (np.rint(np.abs(9 * x)) for x in (A, B))
        check_value(functools.partial(np.einsum, subscripts), a.astype(left), b.astype(right))


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: np.einsum(a, [0, 1], b, [1, ...], [..., 0]),
        lambda a, b: np.einsum(a, [30, 1]),
        lambda a, b: np.einsum(a, [0, 99]),
        lambda a, b: np.einsum(b"ij->j", a),
        lambda a, b: np.einsum("i,i,", a[0], [1, 2, 3], 2.0),
        lambda a, b: np.einsum("ij,jk", a, b, optimize=True),
        lambda a, b: np.einsum("ij,jk", a, b, optimize=["einsum_path", (0, 1)]),
        lambda a, b: np.einsum("ij,jk", a, b, dtype=np.float32),
        lambda a, b: np.einsum("ij,jk", a, b, dtype=np.float32, casting="same_kind"),
        lambda a, b: np.einsum("ij,jk", a, b, order="F").ravel("K"),
        lambda a, b: np.einsum("ij,jk", a, b, order="X"),
        lambda a, b: np.einsum("ij,jk", a, b, out=a),
        lambda a, b: np.einsum("ij->i", a[:1], out=b[0]),
        lambda a, b: np.einsum("ij->i", a, out=b),
        lambda a, b: np.einsum("ij->i", a, out=np.zeros(3, int)),
    ],
)
def test_options(f):
    check_outcome(lambda a, b: (f(a, b), a, b), A, B)


def test_a_rearrangement_is_a_view():
    def f(a, b):
        np.einsum("ii->i", a)[:] *= b[0]
        np.einsum("ij->ji", a)[0] = b[1]
        return a

    check(f, A, B)


def test_derivatives_over_a_selection():
    def f(x, a):
        rows = x[x[:, 0] > 0]
        return np.einsum("ni,ij,nj->", rows, a, rows), np.einsum("ni,nj->ij", rows, rows)

    check(f, sample((6, 3)), A)


def test_a_long_chain_is_contracted_in_pairs():
    # All at once, this would have 40**8 terms.
    a = sample((40, 40)) / 10
    result = interpreted(lambda a: np.einsum("ab,cd,ef,bc,fg,de,gh->ah", *[a] * 7), a)
    assert_same(result, np.linalg.matrix_power(a, 7))


def test_the_gradient_of_a_repeated_subscript_stays_on_the_diagonal():
    gradient = interpreted(fastad.grad(lambda a: np.einsum("ii,i->", a, B[0])), A)
    assert_same(gradient, np.diag(B[0]))
