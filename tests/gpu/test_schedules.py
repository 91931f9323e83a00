"""Each kind of schedule, run with its real launch plan and held to the interpreter.

The lengths leave partial warps and blocks, and the longest need more than one turn of the grid.
"""

import itertools
import re

import numpy as np
import pytest

import fastad
from fastad.api import dispatch
from fastad.compiler.gpu import compile_for_gpu
from fastad_kernels import language
from fastad_kernels.cuda import plan, runner, statements
from fastad_kernels.cuda.statements import Atomic, Barrier, Butterfly, Launch
from gpu.host_device import HostDevice, needs_coroutines
from gpu.running import assert_as_interpreted, run_on
from programs import RandomProgram, gradient_of

RANDOM = np.random.default_rng(6)
normal = lambda *shape: RANDOM.normal(size=shape)


def traced(f, *args):
    """Return the program for a call, and its inputs."""
    captured, (arrays, _) = dispatch.trace_call(dispatch.Family(), f, args, {}, {})
    return captured.program, [np.asarray(x) for x in arrays]


def check(device, f, *args, tolerance=1e-12):
    return assert_as_interpreted(device, *traced(f, *args), tolerance)


def kinds(planned):
    return {launch.kind for launch in planned.launches}


def count(planned, kind):
    return sum(isinstance(each, kind) for each in language.walk(planned.kernel.body))


@pytest.fixture
def small_grid(monkeypatch):
    """A few thousand elements then take several turns of the grid."""
    monkeypatch.setattr(plan, "MOST_BLOCKS", 3)


def mixture(p, x):
    return np.sum(np.log(np.exp(-((x - p[0]) ** 2)) * p[2] ** 2 + np.exp(-((x - p[1]) ** 2))))


@pytest.mark.parametrize("n", [1, 65, 255, 257, 769, 2003])
def test_a_sum_and_its_gradient_share_one_grid(device, small_grid, n):
    planned = check(device, fastad.value_and_grad(mixture), normal(3), normal(n))
    assert count(planned, Atomic) == 0
    assert sum(launch.blocks > 1 for launch in planned.launches) == (n > 256)


def test_the_full_grid_strides_through_a_longer_array(device):
    x = normal(statements.MOST_BLOCKS * statements.BLOCK_THREADS + 77)
    planned = check(device, lambda x: 2 * x, x)
    assert [launch.size < len(x) for launch in planned.launches] == [True]


def test_sums_have_the_same_bits_in_any_order_of_blocks(device):
    program, inputs = traced(fastad.value_and_grad(mixture), normal(3), normal(3001))
    first, _ = run_on(device, program, inputs)
    # The stand-in turns its order round with each launch.
    run_on(device, *traced(lambda x: x + 1, normal(3)))
    second, _ = run_on(device, program, inputs)
    assert [x.tobytes() for x in first] == [x.tobytes() for x in second]


@pytest.mark.parametrize(
    ("shape", "axis"), [((900_000,), 0), ((2, 400_000), 1), ((60_000, 40), 0), ((9_000, 200), 0)]
)
@pytest.mark.sampled(3)
def test_long_float32_sums_keep_their_digits(device, small_grid, shape, axis):
    (total,), _ = run_on(device, *traced(lambda x: x.sum(axis), np.full(shape, 0.1, np.float32)))
    np.testing.assert_allclose(total, shape[axis] * float(np.float32(0.1)), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.int8, np.uint16, bool])
def test_every_reduction(device, small_grid, dtype):
    def reductions(x):
        signs = np.where(x > 1, -1, 1)
        return x.sum(), signs.prod(), x.max(), x.min(), x.all(), x.any(), x.argmax(), x.argmin()

    check(device, reductions, RANDOM.integers(0, 90, 1301).astype(dtype))


def test_a_maximum_keeps_a_nan_from_any_block(device):
    x = normal(1301)
    x[700] = np.nan
    check(device, lambda x: (x.max(), x.min(), np.nanmax(x), x.argmax()), x)


def logistic(w, X):
    return np.sum(np.log(1 + np.exp(X @ w)))


@pytest.mark.parametrize(
    ("rows", "columns", "team"),
    [(301, 3, 1), (301, 7, 2), (301, 30, 8), (131, 61, 16), (131, 100, 32), (131, 601, 256)],
)
def test_a_row_is_reduced_with_its_gradient(device, small_grid, rows, columns, team):
    planned = check(device, fastad.value_and_grad(logistic), normal(columns), normal(rows, columns))
    assert f"{team} threads for each iteration".replace("1 threads", "a thread") in kinds(planned)
    assert count(planned, Butterfly) > 0


@pytest.mark.parametrize("shape", [(67, 5), (67, 45), (37, 301), (5, 777), (9, 11, 13)])
def test_reductions_along_each_axis(device, shape):
    def f(x):
        softmax = np.exp(x - x.max(-1, keepdims=True))
        softmax /= softmax.sum(-1, keepdims=True)
        return np.sum(softmax * x) + np.sum(x.sum(0) ** 2) + np.sum(x.var(1) ** 2)

    check(device, fastad.value_and_grad(f), normal(*shape))


def pair_potential(x):
    gaps = x[:, None] - x[None]
    return np.sum(1 / np.sqrt(1 + np.sum(gaps**2, axis=-1)))


def test_pairs_are_tiled_and_need_no_square_array(device):
    planned = check(device, fastad.value_and_grad(pair_potential), normal(401, 3))
    assert "tiles of pairs" in kinds(planned)
    large = compile_for_gpu(traced(fastad.grad(pair_potential), normal(1500, 3))[0])
    assert large.working_bytes < 1500**2 * 8 / 2


def test_stencils(device, small_grid):
    def f(u):
        return np.sum(np.hypot(u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]))

    check(device, fastad.value_and_grad(f), normal(37, 71))
    check(device, fastad.grad(lambda x: np.sum((x[2:] - x[:-2] ** 2) ** 2)), normal(1001))


@pytest.mark.parametrize(("groups", "is_shared"), [(7, True), (101, True), (5003, False)])
def test_scatter_adds(device, small_grid, groups, is_shared):
    f = fastad.value_and_grad(lambda effects, ids, y: np.sum((y - effects[ids]) ** 2))
    planned = check(device, f, normal(groups), RANDOM.integers(-groups, groups, 2003), normal(2003))
    assert count(planned, Atomic) > 0
    copies = [x for launch in planned.launches for x in launch.shared if x.bytes == 8 * groups]
    assert len(copies) == is_shared


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, np.int8])
@pytest.mark.parametrize("groups", [11, 1001])
def test_scatters_that_combine_in_other_ways(device, dtype, groups):
    def f(x, ids):
        totals = [np.ones(groups, dtype) for _ in range(4)]
        for ufunc, total in zip([np.add, np.maximum, np.minimum], totals, strict=False):
            ufunc.at(total, ids, x)
        np.multiply.at(totals[3], ids, np.sign(x) + (x == 0))
        return totals

    check(device, f, RANDOM.integers(-9, 9, 1301).astype(dtype), RANDOM.integers(0, groups, 1301))


def test_the_last_write_to_a_place_wins(device):
    def f(x, ids):
        y = np.zeros((97, 3))
        y[ids] = x
        return np.sum(y**3)

    planned = check(device, fastad.value_and_grad(f), normal(701, 3), RANDOM.integers(0, 97, 701))
    assert count(planned, Atomic) > 0


@pytest.mark.parametrize("shape", [(129,), (4099,), (3, 301), (301, 67)])
def test_scans(device, shape):
    def f(x):
        growth = np.cumprod(1 + x / 100, axis=-1)
        return np.sum(np.cumsum(x, axis=0) * growth) + np.maximum.accumulate(x).sum()

    planned = check(device, fastad.value_and_grad(f), normal(*shape), tolerance=1e-11)
    assert "a thread for each iteration" in kinds(planned)


def test_a_long_scan_is_not_left_to_one_thread():
    planned = compile_for_gpu(traced(lambda x: np.cumsum(x), normal(100_003))[0])
    serial = [x for launch in planned.launches if launch.size == 1 for x in launch.body]
    loops = [x for x in language.walk(serial) if isinstance(x, language.For)]
    assert max((x.variable.extent.estimate for x in loops), default=0) <= 128


@pytest.mark.parametrize("threshold", [-9.0, 0.3, 9.0])
def test_a_mask_gives_a_length_at_run_time(device, small_grid, threshold):
    def f(x, threshold):
        kept = x[x > threshold]
        return np.sum(kept[1:] * kept[:-1]), kept

    check(device, fastad.value_and_grad(f, has_aux=True), normal(1301), threshold)


def newton_steps(a):
    x = 1.0 + a
    while abs(x * x - a) > 1e-9:
        x = (x + a / x) / 2 if x > 3 else x - np.sin((x * x - a) / (2 * x))
    return x


def recurrence(p, y):
    variance, total = p[0] ** 2, 0.0
    for t in range(len(y)):
        variance = 0.1 + 0.5 * np.tanh(variance) + (p[1] * y[t]) ** 2 * (2 if y[t] < 0 else 1)
        total += np.log(variance)
    return total


def test_each_thread_loops_and_branches_with_its_own_tape(device, small_grid):
    planned = check(device, fastad.vmap(fastad.grad(newton_steps)), RANDOM.uniform(1, 900, 801))
    assert planned.unit.uses_heap
    assert not any(isinstance(each, language.While) for each in planned.kernel.body)


@pytest.mark.parametrize("steps", [20, 150])
def test_tapes_of_known_length(device, small_grid, steps):
    # The interpreter would take these steps one at a time, so the CPU's compiled code stands in.
    f, args = fastad.vmap(fastad.value_and_grad(recurrence)), (normal(801, 2), normal(801, steps))
    results, planned = run_on(device, *traced(f, *args))
    for got, wanted in zip(results, f(*args), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-11)
    assert any(launch.spilled for launch in planned.launches) == (steps > 64)


def test_a_full_heap_is_enlarged(device, monkeypatch):
    monkeypatch.setattr(runner, "FIRST_HEAP_BYTES", 64)
    check(device, fastad.vmap(fastad.grad(newton_steps)), RANDOM.uniform(1, 900, 301))


def heat(u):
    new = u.copy()
    for _ in range(12):
        new[1:-1] = u[1:-1] + 0.2 * np.sin(u[2:] - 2 * u[1:-1] + u[:-2])
        u, new = new, u
    return np.sum(u**2)


def relaxing(u):
    while np.max(np.abs(u)) > 0.5:
        u = np.tanh(0.6 * u) if u[0] > 0.3 else 0.7 * np.roll(u, 1)
    return np.sum(u**2)


@pytest.mark.parametrize("f", [heat, relaxing])
def test_the_host_steps_through_a_loop_over_whole_arrays(device, f):
    planned = check(device, fastad.value_and_grad(lambda u: f(u.copy())), np.cos(np.arange(301.0)))
    steered = [each for each in planned.kernel.body if not isinstance(each, Launch)]
    assert any(isinstance(x, Launch) and x.size > 1 for x in language.walk(steered))


def test_a_scalar_recurrence_stays_on_one_thread(device):
    planned = check(device, fastad.value_and_grad(recurrence), normal(2), normal(301))
    assert len(planned.launches) <= 4


@pytest.mark.parametrize("position", [0, 700, 1300])
def test_a_bad_index_raises_and_the_program_can_run_again(device, position):
    x, ids = normal(50), RANDOM.integers(0, 50, 1301)
    program, _ = traced(fastad.value_and_grad(lambda x, ids: np.sum(x[ids] ** 2)), x, ids)
    loaded = runner.Loaded(compile_for_gpu(program), device)
    bad = ids.copy()
    bad[position] = 2**40
    with pytest.raises(IndexError, match=str(2**40)):
        loaded(device.to_device(x), device.to_device(bad))
    value, _ = loaded(device.to_device(x), device.to_device(ids))
    np.testing.assert_allclose(device.to_host(value), np.sum(x[ids] ** 2))


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(device, small_grid, monkeypatch, seed):
    monkeypatch.setattr(RandomProgram, "LARGEST", 4000)
    made = RandomProgram(seed, with_regions=seed % 2)
    assert_as_interpreted(device, gradient_of(made.program), made.arguments)


@needs_coroutines
class TestPlantedFaults:
    """The stand-in is of use only if it shows what a GPU would."""

    def sum_with(self, tamper):
        check(HostDevice(tamper), fastad.value_and_grad(mixture), normal(3), normal(1301))

    def test_no_fault(self):
        self.sum_with(lambda text: text)

    @pytest.mark.parametrize("which", [0, 1], ids=["before reading", "before writing again"])
    def test_a_missing_barrier(self, which):
        def without_it(text):
            turn = itertools.count()
            barrier = r'(?m)^ *call void @"llvm.nvvm.barrier0"\(\)$'
            return re.sub(barrier, lambda found: found[0] * (next(turn) % 2 != which), text)

        with pytest.raises(AssertionError, match="Not equal"):
            self.sum_with(without_it)

    def test_a_barrier_that_only_some_threads_reach(self, monkeypatch):
        def parted(cell, combine, low, high, shared):
            return [statements.below(statements.THREAD, 3, Barrier(32)), Barrier(256)]

        monkeypatch.setattr("fastad_kernels.cuda.totals.over_teams", parted)
        with pytest.raises(AssertionError, match="never come"):
            self.sum_with(lambda text: text)

    def test_a_dropped_tail(self, monkeypatch):
        whole_blocks = lambda extent, first, stride: statements.turns(
            extent - extent.offset % statements.BLOCK_THREADS, first, stride
        )
        monkeypatch.setattr("fastad_kernels.cuda.grid.turns", whole_blocks)
        with pytest.raises(AssertionError, match="Not equal"):
            check(HostDevice(), lambda x: 2 * x, normal(1301))


def test_a_result_with_no_columns_still_has_its_rows(device):
    check(device, lambda x: x[x[:, 0] > 0][:, :0], normal(300, 3))


def test_a_list_outlasts_the_launches_that_fill_it(device):
    def f(x):
        items, total, t = [], 0.0, 0
        while t < 12 + x[0]:
            x = np.sin(x)
            items.append(x[1])
            total += items[t // 2]
            t += 1
        return total

    check(device, f, np.abs(normal(300)))
