"""Holds a function to plain NumPy and to finite differences, under every transform."""

import copy

import numpy as np

import fastad

COMPILES = True


def leaves(tree):
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, tuple | list):
        return [leaf for item in tree for leaf in leaves(item)]
    return [] if tree is None else [tree]


def is_float(x):
    return np.asarray(x).dtype.kind == "f"


def assert_same(actual, expected, ulps=256):
    """Equal in structure, shape and dtype, and in value to rounding."""
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if not is_float(wanted):
            np.testing.assert_array_equal(got, wanted)
            continue
        tolerance = ulps * np.finfo(wanted.dtype).eps
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * largest)


def plain(f, *args):
    with np.errstate(all="ignore"):
        return f(*copy.deepcopy(args))


def check_value(f, *args, compiled=False):
    """The traced function gives what plain Python does. Interpreting costs no compile."""
    with fastad.disable_jit():
        assert_same(fastad.jit(f)(*copy.deepcopy(args)), plain(f, *args))
    if compiled:
        assert_same(fastad.jit(f)(*copy.deepcopy(args)), plain(f, *args))


def slope(f, x, direction, step=1e-4):
    """The derivative of `f` along a direction, by extrapolated central differences."""

    def central(h):
        return (f(x + h * direction) - f(x - h * direction)) / (2 * h)

    return (4 * central(step / 2) - central(step)) / 3


def _assert_near(actual, expected):
    scale = max(np.abs(expected).max(initial=0), 1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-7 * scale)


def _of_one_vector(f, args):
    """Return `f` as a map between flat vectors of its float64 arguments and float results."""
    free = [k for k, x in enumerate(args) if not isinstance(x, list | tuple) and is_float(x)]
    ends = np.cumsum([np.size(args[k]) for k in free]).tolist()
    places = {k: (end - np.size(args[k]), end) for k, end in zip(free, ends, strict=True)}
    shapes = [np.shape(x) if k in free else None for k, x in enumerate(args)]
    sizes = [np.size(y) if is_float(y) else None for y in leaves(plain(f, *args))]

    def flat(vector):
        filled = list(args)
        for k, (start, end) in places.items():
            part = vector[start:end].copy()
            filled[k] = part.reshape(shapes[k]) if shapes[k] else part[0]
        out, start = np.zeros(sum(size or 0 for size in sizes)), 0
        for y, size in zip(leaves(f(*filled)), sizes, strict=True):
            if size is not None:
                out[start : start + size] = np.ravel(y)
                start += size
        return out

    return flat, np.concatenate([np.ravel(args[k]) for k in free])


def check(f, *args):
    """Check the value, both modes, second order and `vmap`, at a point where `f` is smooth.

    Float arguments must be float64. The interpreter is held to the oracles, and then one compiled
    program, which does all of these at once, is held to the interpreter.
    """
    check_value(f, *args)
    flat, x = _of_one_vector(f, args)
    rng = np.random.default_rng(0)
    direction, weights = rng.normal(size=x.shape), rng.normal(size=plain(flat, x).shape)
    nearby = np.stack([x, x + 1e-5 * direction])

    def gradient(x):
        return fastad.grad(lambda x: np.sum(flat(x) * weights))(x)

    def everything(x):
        return (
            *fastad.jvp(flat, (x,), (direction,)),
            *fastad.jvp(gradient, (x,), (direction,)),
            fastad.vmap(flat)(nearby),
        )

    with fastad.disable_jit(), np.errstate(all="ignore"):
        interpreted = fastad.jit(everything)(x)
        value, tangent, pulled, curvature, mapped = interpreted
        assert_same(value, flat(x))
        _assert_near(tangent, slope(flat, x, direction))
        _assert_near(np.vdot(pulled, direction), np.vdot(tangent, weights))
        _assert_near(curvature, slope(gradient, x, direction))
        assert_same(mapped, np.stack([flat(row) for row in nearby]))
    if not COMPILES:
        return
    for got, wanted in zip(fastad.jit(everything)(x), interpreted, strict=True):
        scale = max(np.abs(wanted).max(initial=0), 1)
        np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-12 * scale)
