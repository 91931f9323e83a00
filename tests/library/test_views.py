"""Which results share memory with their argument. Each must as in NumPy, or else be refused."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fastad
from agreement import agrees, agrees_compiled, cases, sample, with_positives
from oracle import check

STEPS = [
    lambda x: x[...],
    lambda x: x[::-1],
    lambda x: x[..., ::2],
    lambda x: x[..., 1:],
    lambda x: x[:1],
    lambda x: x[None],
    lambda x: x[-1, ...],
    lambda x: x[[0, -1]],
    lambda x: x[..., [0, 0]],
    lambda x: x.T,
    lambda x: x.swapaxes(0, -1),
    lambda x: np.moveaxis(x, 0, -1),
    lambda x: x.reshape(-1),
    lambda x: x.reshape(2, -1),
    lambda x: x.reshape(-1, 2, order="F"),
    lambda x: x.reshape(-1, order="A"),
    lambda x: x.reshape(-1, 2, copy=True),
    lambda x: x.ravel(),
    lambda x: x.ravel("F"),
    lambda x: x.ravel("K"),
    lambda x: x.flatten(),
    lambda x: x.squeeze(),
    lambda x: np.expand_dims(x, -1),
    lambda x: np.atleast_2d(x),
    lambda x: np.flip(x),
    lambda x: np.array_split(x, 2, -1)[0],
    lambda x: x.copy(),
    lambda x: x.copy("F"),
    lambda x: np.copy(x),
    lambda x: np.array(x, order="A"),
    lambda x: np.array(x, copy=None, ndmin=3),
    lambda x: np.asarray(x),
    lambda x: np.ascontiguousarray(x),
    lambda x: np.asfortranarray(x),
    lambda x: x.astype(float),
    lambda x: x.astype(float, copy=False),
    lambda x: np.ones_like(x),
    lambda x: 2 * x,
    lambda x: np.concatenate([x]),
    lambda x: np.stack([x, x], -1),
    lambda x: np.tile(x, 1),
    lambda x: np.tile(x, 2),
    lambda x: x.repeat(1, 0),
    lambda x: x.take([0, 0], -1),
    lambda x: np.roll(x, 0, 0),
    lambda x: np.pad(x, 0),
    lambda x: np.diff(x, 0),
    lambda x: np.diff(x, prepend=0),
    lambda x: np.tril(x),
    lambda x: np.delete(x, [], 0),
    lambda x: np.insert(x, 0, 1, -1),
    lambda x: np.meshgrid(x, copy=False)[0],
]


def write_to_each(x, chain):
    """Derive arrays one from another, and write to each, which shows those that share memory."""
    arrays = [x]
    for step in chain:
        arrays.append(step(arrays[-1]))
    for k, array in enumerate(arrays):
        array += 10.0**k
    return arrays


@cases(*STEPS)
def test_one_step_shares_memory_as_in_numpy(f):
    for first in (lambda x: x, lambda x: x.T, lambda x: x[:, ::-1, 1:3]):
        assert agrees(write_to_each, sample(2, 3, 4), (first, f))
    assert agrees(write_to_each, np.asfortranarray(sample(3, 4)), (f,))


@pytest.mark.parametrize("seed", range(6))
def test_random_chains_follow_numpy_or_are_refused(seed):
    rng, successes = np.random.default_rng(seed), 0
    for _ in range(50):
        fastad.clear_cache()
        chain = tuple(STEPS[k] for k in rng.integers(len(STEPS), size=4))
        try:
            successes += agrees(write_to_each, sample(2, 3, 4), chain)
        except fastad.UnsupportedError as error:
            assert "memory" in str(error)
    assert successes > 35


def through_views(x):
    row, columns, flat = x[1], x.T[::-2], x.reshape(-1)
    before = x.copy()
    row *= x[0]
    columns[0] = columns[1] ** 2
    flat[2:7] += flat[:5] ** 2
    first, second = np.split(x, 2, axis=1)
    first -= second * before[:, :2]
    for each in x:
        each /= 2 + each[0] ** 2
    return x, row, before


def swap(x):
    x[0], x[1] = x[1], x[0]
    x[2, 0], x[2, 1] = x[2, 1], x[2, 0]
    return x**2


def read_only_views_follow_their_base(x):
    views = x.diagonal(), np.broadcast_to(x[0], (2, 4)), sliding_window_view(x[1], 2)
    x *= x
    return views


@cases(through_views, swap, read_only_views_follow_their_base)
def test_derivatives(f):
    check(f, sample(3, 4))


def test_writes_through_views_reach_the_caller():
    assert agrees_compiled(through_views, sample(3, 4))
    assert agrees_compiled(through_views, np.asfortranarray(sample(3, 4)))


@cases(
    lambda y: y[1:],
    lambda y: y[::-1],
    lambda y: y.reshape(-1, 1),
    lambda y: y.ravel(),
    lambda y: y[:, None].T,
    lambda y: y[y > 0.5],
    lambda y: np.stack([y, y]).T[0],
)
def test_views_of_run_time_length(f):
    def masked(x):
        return write_to_each(x[x > 0], (f,))

    def sliced(x):
        return write_to_each(x, (lambda x: x[: np.argmax(x) + 1], f))

    assert all(agrees(g, with_positives(count)) for g in (masked, sliced) for count in (3, 1, 6))


@cases(
    lambda x: np.broadcast_to(x, (2, 3, 4)),
    lambda x: np.broadcast_to(x, x.shape)[0],
    lambda x: x.diagonal(),
    lambda x: np.diag(x).reshape(1, -1),
    lambda x: sliding_window_view(x, (2, 2)),
)
def test_read_only_views_raise(f):
    assert not agrees(lambda x: f(x).fill(0), sample(3, 4))
    assert agrees(lambda x: f(x).copy().fill(0), sample(3, 4))


@cases(
    lambda x: np.broadcast_arrays(x, x[0])[1].fill(0),
    lambda x: sliding_window_view(x, (2, 2), writeable=True),
    lambda x: np.shares_memory(x, x[0]),
    lambda x: np.lib.stride_tricks.as_strided(x, (2,), (16,)),
    lambda x: x.copy().resize(20),
    lambda x: (2 * x.T).ravel("K"),
    lambda x: x[:, : np.argmax(x)].ravel().fill(0),
    lambda x: x[:, : np.argmax(x)].reshape(-1).fill(0),
    lambda x: np.pad(x, 1, lambda *args: None),
)
def test_what_depends_on_addresses_is_refused(f):
    with pytest.raises(fastad.UnsupportedError, match=r"test_views\.py"):
        fastad.jit(f)(sample(3, 4))
