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
    lambda x: (x[1], x[-1, 2], x[1][2], x[()], x[...], x[1, 2, ...], x[np.int8(1), np.uint64(2)]),
    lambda x: (
        x[1:],
        x[::-1, 1::2],
        x[5:],
        x[-9:9:2],
        x[2:0:-1],
        x[: 10**30],
        x[None, ..., None, 0],
    ),
    lambda x: (x[[2, 0, -1]], x[:, [[0], [3]]], x[[0, 1], [1, 2]], x[[]], x[range(2)], x[(0, 1),]),
    lambda x: (x[np.array(1)], x[np.array(1), np.array(2)], x[np.ix_([0, 2], [1, 3])]),
    lambda x: (x[x > 0], x[x[:, 0] > 0], x[:, x[0] > 0], x[[True, False, True], 1]),
    lambda x: (x[True], x[False], x[..., np.True_], x[1, x[0, 0] > 0], x[True, [0, 1]]),
    lambda x: (x[0, 0][()], x[0, 0][...], x[0, 0][None], x[0, 0][x[0, 0] > 0]),
    lambda x: (x[np.argmax(x[:, 0])], x[: np.argmax(x[:, 1])], x[np.arange(3), x.argmax(1)]),
    lambda x: (np.take(x, 5), x.take([[0, -1]]), x.take([2, 0], 1), x.take(1, -2), x.take([], 0)),
    lambda x: (x.take([-5, 7], 1, mode="wrap"), x.take([-5, 7], 0, mode="clip"), x.take([True])),
    lambda x: (np.take([1, 2], x > 0), x.take([1], 0, np.zeros_like(x[:1])), np.take(x[0, 0], [0])),
    lambda x: np.take_along_axis(x, x.argmax(1, keepdims=True), 1),
    lambda x: np.take_along_axis(x, np.array([[2], [-1]]), 0),
    lambda x: np.take_along_axis(x, np.array([11, 0]), None),
    lambda x: (np.nonzero(x), (x > 0).nonzero(), np.nonzero([0, 2]), np.flatnonzero(x > 0)),
    lambda x: (np.argwhere(x > 0), np.argwhere(x[0, 0]), np.unravel_index(x.argmax(), x.shape)),
    lambda x: (np.compress([0, 1, 1], x, 1), x.compress(x[0] > 0), np.extract(x > 0, x)),
    lambda x: (np.choose([0, 2, 1, 0], x), (x > 0).choose([1, x]), np.choose(5, x, mode="wrap")),
    lambda x: (x.flat[5], x.T.flat[1:9:3], x.flat[[1, 1]], list(x.T.flat), np.array(x.T.flat)),
    lambda x: (x.item(5), x.item(1, -1), x.item((2, 0)), x[:1, :1].item(), x[:2, :2].tolist()),
)
def test_reads(f):
    check_dtypes(f, 3, 4, compiled=True)


def store(x, key, new):
    x[key] = new
    return x


def increase(x, key, new):
    x[key] += new
    return x


@cases(
    lambda x: (store(x, (1, 2), 7), store(x, 0, x[1]), store(x, np.s_[:, 1], [1, 2, 3])),
    lambda x: store(x, np.s_[::-1], x),
    lambda x: store(x, np.s_[1:], x[None, None, :2]),
    lambda x: store(x, ..., 2.7),
    lambda x: store(x, 0, float(x[1, 1] > 0) + 0.5),
    lambda x: store(x, [0, 2, 0], x[::-1]),
    lambda x: store(x, ([0, 1], [[1], [3]]), [4, 5]),
    lambda x: store(x, x > 0, 0),
    lambda x: store(x, x > 0, [1]),
    lambda x: store(x, x > 0, x[x > 0][::-1]),
    lambda x: store(x, x[:, 0] > 0, x[1]),
    lambda x: store(x, np.s_[:, x[0] > 0], x[:, :1]),
    lambda x: (store(x, False, 1), store(x, (0, True), 1), store(x, x[1, 1] > 0, x[2])),
    lambda x: store(np.array(x[0, 0]), x[0, 0] > -9, [3]),
    lambda x: increase(x, np.s_[1:], x[:-1]),
    lambda x: increase(x, [0, 0, 1], x[2]),
    lambda x: increase(x, x > 0, x[0, 0]),
    lambda x: increase(x, (1, 1), 2.5),
    lambda x: x.fill(x[1, 1]),
    lambda x: x[:, 1].fill(2),
    lambda x: store(x.T.flat, np.s_[::3], [1, 2]) and None,
    lambda x: store(x.flat, 3, 1) and None,
    lambda x: (np.put(x, [0, -1, 5], [1, 2]), x.T.put(13, 4, mode="wrap"), x.put([1], [])),
    lambda x: np.put_along_axis(x, x.argmax(1, keepdims=True), 0, 1),
    lambda x: np.put_along_axis(x, np.array([1, 7]), x[0, 2:], None),
    lambda x: np.putmask(x, x > 0, x[0, :3].copy()),
    lambda x: np.place(x, x > 0, [1, 2]),
    lambda x: (np.copyto(x, x[0], where=x > 0), np.copyto(x[1], 1.5, "unsafe")),
    lambda x: np.copyto(x, 1),
    lambda x: np.fill_diagonal(x, 0),
    lambda x: np.fill_diagonal(x.T, x[2, :2].copy()),
    lambda x: np.fill_diagonal(x.reshape(6, 2), [1, 2, 3], wrap=True),
    lambda x: np.fill_diagonal(x[:2].reshape(2, 2, 2), np.arange(5)),
)
def test_writes(f):
    check_dtypes(f, 3, 4, compiled=True)


@cases(
    lambda x: x[3],
    lambda x: x[0, -5],
    lambda x: x[0, 0, 0],
    lambda x: x[..., ...],
    lambda x: x[1.0],
    lambda x: x[x[0, 0]],
    lambda x: x["a"],
    lambda x: x[10**30],
    lambda x: x[1.0:],
    lambda x: x[: x[0, 0]],
    lambda x: x[::0],
    lambda x: x[[0, 3]],
    lambda x: x[x],
    lambda x: x[[0, 1], [0, 1, 2]],
    lambda x: x[x[0] > 0],
    lambda x: x[np.argmax(x) + 3],
    lambda x: x[0, 0][0],
    lambda x: float(x[0, 0])[0],
    lambda x: store(x, 3, 0),
    lambda x: store(x, 0, x[:, 0]),
    lambda x: store(x, (0, 0), x[0]),
    lambda x: store(x, (0, 0), [1.0]),
    lambda x: store(x, x > 0, [1, 2]),
    lambda x: store(x, x > 0, x),
    lambda x: store(x, x.T > 0, 0),
    lambda x: store(x[0, 0], (), 1),
    lambda x: store(x.astype(np.uint8), 0, 300),
    lambda x: store(x.astype(np.uint8), 0, [1, 2, 3, -1]),
    lambda x: store(x.astype(int), (0, 0), float(x[0, 0]) * np.nan),
    lambda x: store(x.astype(int), 0, x[0, 0] * np.nan),
    lambda x: store(x.astype(np.int8), (0, 0), np.argmax(x) + 300),
    lambda x: increase(x.astype(int), 0, 0.5),
    lambda x: x.item(),
    lambda x: x.item(12),
    lambda x: x.take(12),
    lambda x: x.take(x),
    lambda x: x.take(0, 2),
    lambda x: x.take(0, mode="nearest"),
    lambda x: x[:0].take([0], mode="clip"),
    lambda x: np.take_along_axis(x, np.array([0]), 0),
    lambda x: np.take_along_axis(x, x, 0),
    lambda x: np.take_along_axis(x, np.array([[3]]), 0),
    lambda x: np.nonzero(x[0, 0]),
    lambda x: np.compress([0, 0, 0, 1], x, 0),
    lambda x: np.choose(3, x),
    lambda x: x.fill([1, 2]),
    lambda x: x.put(12, 0),
    lambda x: np.putmask(x, [True], 0),
    lambda x: np.place(x, x > 0, []),
    lambda x: np.copyto(x.astype(int), x),
    lambda x: np.fill_diagonal(x[0], 1),
    lambda x: np.fill_diagonal(x.reshape(2, 3, 2), 1),
)
def test_errors_are_numpys(f):
    assert not agrees(f, sample(3, 4))


def filled(x):
    np.fill_diagonal(x, x[0] * x[1])
    np.put_along_axis(x, x.argmax(1, keepdims=True), x[:, :1] ** 2, 1)
    x.flat[::5] = x[1, :2] ** 2
    return x * x


@cases(
    lambda x: (x[1:, ::-2] * x[0, 1], x[None, ..., 2] ** 2),
    lambda x: (x[[2, 0, 2]] ** 2, x[[0, 0], [1, 1]] ** 3, x[:, [[3], [3]]] ** 2),
    lambda x: (np.sum(x[x > 0] ** 3), np.sum(x[:, x[0] > 0] ** 2, 1)),
    lambda x: (np.sum(x[: np.argmax(x[:, 1]) + 1] ** 3, 0), x[np.argmin(x[:, 0])] ** 2),
    lambda x: (x.take([5, -1], 1, mode="wrap") ** 2, np.choose([0, 2, 1, 0], x) ** 2),
    lambda x: np.take_along_axis(x, x.argmax(1, keepdims=True), 1) * x,
    lambda x: store(store(x, np.s_[1:, ::2], x[0, :2] ** 2), (0, 0), x[1, 1] * x[2, 2]) ** 2,
    lambda x: store(x, [0, 2, 0], x**2) ** 2,
    lambda x: store(x, x > 0, x[0, 0] ** 2) ** 2,
    lambda x: store(x, x > 0, np.log(x[x > 0])) ** 2,
    lambda x: increase(increase(x, np.s_[1:], x[:-1] ** 2), [1, 1], x[0] ** 2) ** 2,
    lambda x: x.item(5) * x[0].tolist()[1],
    filled,
)
def test_derivatives(f):
    check(f, sample(3, 4))


def test_an_unselected_or_overwritten_element_contributes_exactly_zero():
    def f(x):
        y = np.sqrt(x)
        return y[x > 0].sum() + store(y, x <= 0, 0).sum()

    np.testing.assert_array_equal(fastad.grad(f)(np.array([4.0, -1.0, 0.0])), [0.5, 0, 0])


@cases(
    lambda x, i: (x[:i], x[i:], x[i::-2], x[1:i:3], x[-i:], x[i : i + 2]),
    lambda x, i: (x[i], x.take(i), np.delete(x, i)),
    lambda x, i: store(x, np.s_[:i], 2 * x[:i][::-1]),
    lambda x, i: increase(x, i, 1),
)
def test_a_changing_index_is_not_traced_again(f):
    calls = [(sample(6), np.array(i)) for i in (2, 0, -1, 5, 6, -6, -7, 2**62, 3)]
    assert traces_for(f, calls, agrees_compiled) <= 2
    assert traces_for(f, [(sample(6), i) for i in range(2, 6)]) <= 2


@cases(
    lambda x, index: x[index],
    lambda x, index: store(x, index, 0),
    lambda x, index: np.take_along_axis(x, index, 0),
)
def test_an_index_out_of_bounds_raises_on_a_later_call(f):
    indices = ([0, -5], [0, 5], [-6, 0], [2**63 - 1, 0], [4, 4])
    outcomes = [agrees_compiled(f, sample(5), np.array(index)) for index in indices]
    assert outcomes == [True, False, False, False, True]


@cases(
    lambda x: (x[x > 0], np.nonzero(x > 0), x[x > 0][1:], x[x > 0][::-2]),
    lambda x: x[x > 0][-2],
    lambda x: store(x, x > 0, x[x > 0] ** 2),
    lambda x: x[x > 0][x[x > 0] > 1],
)
def test_masks_of_any_count_share_a_trace(f):
    calls = [(with_positives(count),) for count in (4, 0, 9, 1, 2)]
    assert traces_for(f, calls, agrees_compiled) == 1


def test_index_errors_have_numpys_words():
    with pytest.raises(IndexError, match="index 7 is out of bounds for axis 1 with size 4"):
        fastad.jit(lambda x, index: x[:, index])(sample(3, 4), np.array([0, 7]))


def random_key(rng, shape):
    """Return a key of any kind. A few are out of bounds or do not broadcast."""
    parts, axis, count = [], 0, int(rng.integers(0, 4))

    def bound():
        return None if rng.random() < 0.4 else int(rng.integers(-6, 7))

    while axis < len(shape) and rng.random() < 0.9:
        extent, kind = shape[axis], rng.integers(12)
        reach = extent + (rng.random() < 0.05) or 1
        if kind < 3:
            part = slice(bound(), bound(), [None, 1, 2, -1, -3][rng.integers(5)])
        elif kind < 5:
            part = int(rng.integers(-reach, reach))
        elif kind < 8:
            part = rng.integers(-reach, reach, [(), (count,), (2, 1), (1,)][rng.integers(4)])
            part = part.tolist() if rng.random() < 0.3 else part
        elif kind == 8:
            part = rng.random(shape[axis : axis + rng.integers(1, 3)]) < 0.6
            axis += part.ndim - 1
        elif kind == 9 and not any(part is ... for part in parts):
            part = ...
            axis += int(rng.integers(0, len(shape) - axis + 1)) - 1
        else:
            part = None if rng.random() < 0.8 else bool(rng.random() < 0.7)
            axis -= 1
        parts.append(part)
        axis += 1
    return parts[0] if len(parts) == 1 and rng.random() < 0.5 else tuple(parts)


def read_and_write(x, key, new):
    return x[key].copy(), store(x.copy(), key, new), increase(x, key, new)


def random_case(rng):
    x = sample(*rng.integers(1, 5, rng.integers(1, 5)))
    key = random_key(rng, x.shape)
    try:
        shape = x[key].shape
    except IndexError:
        shape = ()
    shape = [n if rng.random() < 0.8 else 1 for n in shape[rng.choice([0, 0, 1, 9]) :]]
    return x, key, rng.normal(size=shape)


@pytest.mark.parametrize("seed", range(8))
def test_random_keys(seed):
    rng, successes = np.random.default_rng(seed), 0
    for _ in range(40):
        fastad.clear_cache()
        successes += agrees(read_and_write, *random_case(rng))
    assert successes > 25


@pytest.mark.parametrize("seed", range(16))
def test_random_keys_compiled(seed):
    rng = np.random.default_rng(100 + seed)
    fastad.clear_cache()
    calls = [random_case(rng) for _ in range(12)]
    valid = [call for call in calls if agrees(read_and_write, *call)][:4]
    assert agrees_compiled(lambda calls: [read_and_write(*call) for call in calls], valid)
