"""A loop in which a Python int outgrows 64 bits is unrolled, and gives Python's result."""

import math

import numpy as np
import pytest

import fastad
from oracle import assert_same, slope


def exponential(x, terms):
    total, factorial = 1.0, 1
    for k in range(1, terms):
        factorial *= k
        total += x**k / factorial
    return total


def sine(x, terms):
    total, term, k, factorial = 0.0, x, 1, 1
    while abs(term) > 10.0**-terms:
        total += term
        k += 2
        factorial = -factorial * k * (k - 1)
        term = x**k / factorial
    return total


def by_shifts(x, terms):
    return sum(math.sin(k * x) / (1 << 3 * k) for k in range(terms))


def by_powers(x, terms):
    return sum(math.cos(k * x) / 7**k for k in range(terms))


def by_fibonacci(x, terms):
    total, a, b = 0.0, 1, 1
    for k in range(4 * terms):
        total += math.sin(k * x) / a
        a, b = b, a + b
    return total


SERIES = [exponential, sine, by_shifts, by_powers, by_fibonacci]


@pytest.mark.parametrize("f", SERIES)
def test_a_series_gives_what_python_does(f):
    both = fastad.value_and_grad(f)
    with fastad.disable_jit():
        for x, terms in [(0.7, 10), (1.3, 30), (1.4, 30), (0.7, 10)]:
            value, gradient = both(x, terms)
            assert_same(value, np.float64(f(x, terms)))
            assert gradient == pytest.approx(slope(lambda x, n=terms: f(x, n), x, 1.0), rel=1e-6)


def test_compiled_it_prints_once_and_stays_a_loop_while_the_int_fits(capsys):
    def f(x, terms):
        print("called")
        return exponential(x, terms)

    assert "for " in fastad.explain(f, 1.0, 15).ir
    capsys.readouterr()
    assert fastad.jit(f)(1.0, 30) == pytest.approx(math.e, rel=1e-15)
    assert capsys.readouterr().out == "called\n"


def test_an_int_that_comes_from_the_data_still_raises():
    def f(counts):
        product = 1
        for count in counts:
            product *= int(count)
        return product

    with fastad.disable_jit(), pytest.raises(OverflowError, match="64 bits"):
        fastad.jit(f)(np.full(30, 10.0))
