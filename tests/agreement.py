"""Holds functions that rearrange arrays to NumPy: in results, in side effects and in errors."""

import copy

import numpy as np
import pytest

import fastad
from oracle import assert_same, leaves

DTYPES = [np.float64, np.float32, np.int64, np.uint8, np.bool_]


def cases(*functions):
    """Run a test on each function, which is named by its line."""
    names = [f"line{f.__code__.co_firstlineno}" for f in functions]
    return pytest.mark.parametrize("f", functions, ids=names)


def sample(*shape, dtype=np.float64, seed=0):
    """An array of distinct numbers, about half of them negative if the dtype allows."""
    size = int(np.prod(shape))
    ranks = np.random.default_rng(seed).permutation(size).reshape(shape)
    if dtype is np.bool_:
        return ranks % 3 == 0
    centred = ranks if np.dtype(dtype).kind == "u" else ranks - size // 2
    return np.array(centred * 0.37 + 0.11 if np.dtype(dtype).kind == "f" else centred, dtype)


def _compare(traced, f, args):
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    try:
        with np.errstate(all="ignore"):
            expected = f(*theirs)
    except (IndexError, ValueError, TypeError, OverflowError, ZeroDivisionError) as error:
        with pytest.raises(type(error)):
            traced(*ours)
        return False
    actual = traced(*ours)
    assert_same((actual, ours), (expected, theirs))
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        assert isinstance(got, np.ndarray) == isinstance(wanted, np.ndarray)
    return True


def agrees(f, *args):
    """Assert that the interpreter does as NumPy does, and return whether that is to succeed."""
    with fastad.disable_jit():
        return _compare(fastad.jit(f), f, args)


def agrees_compiled(f, *args):
    return _compare(fastad.jit(f), f, args)


def check_dtypes(f, *shape, compiled=False):
    """NumPy succeeds on float64, and the traced function follows it on every kind of dtype.

    With `compiled`, so does one compiled program that holds all the dtypes that succeed.
    """
    arrays = [sample(*shape, dtype=dtype) for dtype in DTYPES]
    valid = [x for x in arrays if agrees(f, x)]
    assert valid and valid[0] is arrays[0]
    assert not compiled or agrees_compiled(lambda *each: [f(x) for x in each], *valid)


def traces_for(f, calls, compare=agrees):
    """Hold each call to NumPy, and return how many traces they took."""
    before = fastad.cache_info().traces
    for args in calls:
        compare(f, *args)
    return fastad.cache_info().traces - before


def with_positives(count, size=9):
    """A vector with `count` positive elements, in no particular places."""
    signs = np.where(np.arange(size) < count, 1, -1)
    return np.random.default_rng(count).permutation(signs) * np.abs(sample(size, seed=count))
