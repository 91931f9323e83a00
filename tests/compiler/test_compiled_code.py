"""What machine code could get wrong where NumPy cannot: tails, bounds, sums and failures."""

import ctypes
import math
import mmap
import sys
import threading

import numpy as np
import pytest

import fastad
from oracle import assert_same, check_value

rng = np.random.default_rng(0)


def between_guard_pages(values, at_end):
    """A copy that touches an unreadable page, so that any access beyond it crashes."""
    pages = -(-values.nbytes // mmap.PAGESIZE) + 2
    memory = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    protect = ctypes.CDLL(None).mprotect
    for page in (0, pages - 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert protect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = len(memory) - mmap.PAGESIZE - values.nbytes if at_end else mmap.PAGESIZE
    guarded = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    guarded[...] = values
    return guarded


def every_kind_of_access(x, table, index):
    scattered = np.zeros(len(x))
    np.add.at(scattered, index, x)
    strided = [np.sum(np.exp(x[::step])) for step in (1, -1, 2, -2, 3, 7)]
    return strided, np.exp(table).sum(axis=1), table[:, 2] * x[index], scattered, x[::-1] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_tails_of_every_length_stay_inside_their_arrays():
    f = fastad.jit(every_kind_of_access)
    for n in (3, 13, *range(500, 533)):
        arrays = rng.normal(size=n), rng.normal(size=(n, 3)), rng.integers(-n, n, n)
        for at_end in (False, True):
            guarded = [between_guard_pages(array, at_end) for array in arrays]
            assert_same(f(*guarded), every_kind_of_access(*arrays))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape", [(3_000_001,), (500_000, 5), (20_000, 100), (3, 700_001), (50,) * 3]
)
def test_sums_are_as_accurate_as_pairwise_ones(shape, dtype):
    x = np.full(shape, 0.1, dtype)
    term, longest = float(x.flat[0]), int(np.argmax(shape))
    total, along = fastad.jit(lambda x: (x.sum(), np.moveaxis(x, longest, -1).sum(axis=-1)))(x)
    eps = np.finfo(dtype).eps
    np.testing.assert_allclose(total, term * x.size, rtol=8 * eps)
    np.testing.assert_allclose(along, term * shape[longest], rtol=32 * eps)


def test_a_compensated_sum_keeps_infinities_and_nans():
    total = fastad.jit(np.sum)
    for special, expected in ([np.inf], np.inf), ([np.inf, -np.inf], np.nan), ([np.nan], np.nan):
        x = np.ones(5000)
        x[[10, 4000][: len(special)]] = special
        np.testing.assert_equal(total(x), expected)


def test_the_users_arithmetic_is_not_contracted():
    x = rng.uniform(1, 2, 1000)
    np.testing.assert_array_equal(fastad.jit(lambda a, b: np.sqrt(a * a - b * b))(x, x.copy()), 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_powers_keep_numpys_special_values(dtype):
    x = np.array([-np.inf, -2.5, -1, -0.0, 0, 1e-3, 1, 7.25, np.inf, np.nan], dtype)
    exponents = [*np.arange(-12, 12.5, 0.5).tolist(), 13, 0.25]
    results = fastad.jit(lambda x: [x**k for k in exponents])(x)
    with np.errstate(all="ignore"):
        for result, k in zip(results, exponents, strict=True):
            np.testing.assert_allclose(result, x**k, rtol=8 * np.finfo(dtype).eps, err_msg=str(k))
            np.testing.assert_array_equal(np.signbit(result[3:-1]), np.signbit(x**k)[3:-1])


@pytest.mark.parametrize("place", [0, 17, 999, 1002])
@pytest.mark.parametrize("wrong", [10, -11, 2**62, -(2**63)])
def test_a_bad_index_on_a_later_call_raises_and_leaves_the_function_usable(place, wrong):
    def total(x, index):
        return np.sum(x[index] ** 2)

    f, x, index = fastad.grad(total), rng.normal(size=10), rng.integers(-10, 10, 1003)
    expected = f(x, index)
    broken = index.copy()
    broken[place] = wrong
    with pytest.raises(
        IndexError, match=rf"index {wrong} is out of bounds .* size 10\n.*\n.*x\[index\]"
    ):
        f(x, broken)
    np.testing.assert_array_equal(f(x, index), expected)


def test_an_index_is_checked_even_if_its_element_is_never_used():
    f = fastad.jit(lambda x, index: (x[index], x.sum())[1])
    f(np.ones(3), np.arange(3))
    with pytest.raises(IndexError):
        f(np.ones(3), np.arange(3) + 1)


def test_a_guard_runs_before_the_index_that_it_protects():
    f = fastad.jit(lambda x, index: x[index].sum() if index.max() < 3 else -1.0)
    assert (f(np.ones(3), np.arange(3)), f(np.ones(3), np.arange(3) + 9)) == (3, -1)


@pytest.mark.parametrize("shape", [(300,), (30, 70), (70, 3)])
def test_the_last_of_repeated_indices_wins(shape):
    def overwrite(index, values):
        out = np.zeros(7)
        out[index] = values
        return out

    check_value(overwrite, rng.integers(0, 7, shape), rng.normal(size=shape), compiled=True)


def test_updates_that_read_their_own_target_see_its_old_values():
    def shuffle(x):
        u = np.sin(x)
        u[1:] = u[:-1]
        before = 2 * u
        u[:-1] += u[1:]
        u[::-1] = u
        return u, before

    check_value(shuffle, rng.normal(size=301), compiled=True)


def test_a_tail_sums_what_was_there_before_it_is_overwritten():
    def drain(x):
        u = np.roll(x, 1)
        before = u[:301].copy()
        u[:301] = 0
        return before.sum(), u

    check_value(drain, rng.normal(size=1003), compiled=True)


def test_impossible_sizes_raise_memory_error():
    f = fastad.jit(lambda x, n: np.roll(np.repeat(x, n), 1)[-1])
    for n in (2, 3, 4):
        assert f(np.arange(4.0), np.array([1, 1, 1, n])) == 3
    with pytest.raises(MemoryError):
        f(np.arange(4.0), np.array([1, 1, 1, 2**55]))
    assert f(np.arange(4.0), np.array([1, 1, 1, 2])) == 3


def test_results_are_fresh_and_distinct():
    x, table = np.ones(100), np.arange(100.0)

    def outputs(x):
        y = np.exp(x)
        return x, y + 0, y.copy(), y.reshape(10, 10).copy(), table

    arrays = [x, table, *fastad.jit(outputs)(x)]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])


def test_threads_can_share_one_compiled_function():
    f, results = fastad.jit(lambda x: np.roll(np.exp(x), 1)[x > 0]), {}
    inputs = rng.normal(size=(4, 20_000))
    f(inputs[0])

    def work(k):
        results[k] = [f(inputs[k]) for _ in range(50)]

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for k, x in enumerate(inputs):
        assert_same(results[k], [np.roll(np.exp(x), 1)[x > 0]] * 50)


def test_a_chain_of_thousands_of_operations_compiles():
    def chain(x):
        for k in range(1500):
            x = x + 0.001 * math.sin(x) if k % 100 == 0 else x * 1.0001
        return x

    value, gradient = fastad.value_and_grad(chain)(0.3)
    np.testing.assert_allclose(value, chain(0.3), rtol=1e-14)
    np.testing.assert_allclose(gradient, (chain(0.3 + 1e-6) - chain(0.3 - 1e-6)) / 2e-6, rtol=1e-7)


@pytest.mark.sampled(5)
@pytest.mark.parametrize("columns", [9, 17, 33])
@pytest.mark.parametrize("dtype", ["i4", "i2", "u1", "?"])
def test_a_tail_of_one_narrowed_integer_leaves_its_neighbour_alone(dtype, columns):
    def fill(table, rows, number):
        table[rows] = np.argmax(np.full((columns, 8), number), axis=1)
        return table

    table, rest = np.ones((7, columns), dtype), (np.zeros(7, int), np.int64(2))
    np.testing.assert_array_equal(fastad.jit(fill)(table.copy(), *rest), fill(table, *rest))
