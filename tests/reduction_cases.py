"""Inputs and comparisons shared by the tests of reductions and products."""

import copy

import numpy as np
import pytest

import fastad
from oracle import assert_same, leaves, plain

DTYPES = ["float64", "float32", "int64", "int8", "uint8", "bool"]


def sample(shape, dtype="float64", seed=0):
    x, kind = 2 * np.random.default_rng(seed).normal(size=shape), np.dtype(dtype).kind
    return np.asarray(x > 0 if kind == "b" else np.abs(x) if kind == "u" else x).astype(dtype)


def interpreted(f, *args):
    with fastad.disable_jit():
        return fastad.jit(f)(*copy.deepcopy(args))


def check_outcome(f, *args):
    """The traced function returns what plain Python does, type for type, or raises as it does."""
    try:
        expected = plain(f, *args)
    except Exception as error:
        # NumPy has private subclasses of TypeError.
        with pytest.raises(TypeError if isinstance(error, TypeError) else type(error)):
            interpreted(f, *args)
    else:
        actual = interpreted(f, *args)
        assert_same(actual, expected)
        assert list(map(type, leaves(actual))) == list(map(type, leaves(expected)))
