"""Reverse mode through a loop costs a constant times the loop, in work and in memory."""

import itertools
import math

import numpy as np
import pytest

import fastad
from fastad.autodiff.cut import cheapest_cut
from fastad.ir.interpreter import Interpreter
from oracle import assert_same, slope

SIDE = 3


def scalar_recurrence(x):
    state = 0.5
    for each in x:
        state = math.sin(state * each) + 0.5
    return state


def array_recurrence(x):
    y = np.ones(len(x))
    for i in range(1, len(x)):
        y[i] = math.sin(y[i - 1] * x[i]) + 0.5
    return np.sum(y * y)


def in_place(x):
    y = x.copy()
    for i in range(1, len(y)):
        y[i] *= math.cos(y[i - 1])
    return np.sum(y)


def appended(x):
    states = [0.5]
    for each in x:
        states.append(math.sin(states[-1] * each) + 0.5)
    return np.sum(np.array(states) ** 2)


def chained_subscripts(x):
    A = np.outer(x, np.ones(SIDE))
    for i in range(1, len(x)):
        for j in range(SIDE):
            A[i][j] *= math.cos(A[i - 1][j - 1])
    return np.sum(A)


def chained_on_a_long_row(x):
    A = np.stack([x, 2 * x])
    for i in range(1, len(x)):
        A[i % 2][i] *= math.cos(A[1 - i % 2][i - 1])
    return np.sum(A)


def through_views(x):
    y = np.concatenate([x, x])
    evens, backwards = y[::2], y[::-1]
    for i in range(1, len(x)):
        evens[i] *= math.cos(backwards[i] * evens[i - 1])
    return np.sum(y)


def through_views_made_inside(x):
    y = x.copy()
    for i in range(1, len(x)):
        rest = y[i:]
        rest[0] *= math.cos(y[:i][-1] * x[::-1][i])
    return np.sum(y)


def through_a_transpose(x):
    A = np.stack([x, 2 * x])
    for i in range(1, len(x)):
        A.T[i, 0] *= math.cos(A.T[i - 1][0] * A[1, i])
    return np.sum(A)


def through_a_reshape(x):
    A = np.stack([x, 2 * x])
    flat = A.reshape(-1)
    for i in range(1, len(x)):
        flat[i] *= math.cos(flat[i - 1] * A[1, i])
    return np.sum(A)


def through_rows_of_a_reshape(x):
    y = np.repeat(x, SIDE)
    rows = y.reshape(-1, SIDE)
    for i in range(1, len(x)):
        rows[i] *= np.cos(rows[i - 1][::-1])
        rows.T[0][i] += math.sin(rows[i - 1, 2])
    return np.sum(y)


def inside_branches(x):
    y = x.copy()
    for i in range(1, len(x)):
        if x[i] > 0.5:
            y[i] *= math.cos(y[i - 1])
        elif x[i] < -0.5:
            y[i - 1] = math.exp(-y[i] * y[i - 1] ** 2)
        else:
            continue
        y[0] += 0.01 * y[i]
    return np.sum(y)


def inside_a_while(x):
    y, i = x.copy(), 1
    while i < len(y):
        y[i] *= math.cos(y[i - 1])
        i += 1 if x[i] > 0 else 2
    return np.sum(y)


def with_a_break(x):
    y = x.copy()
    for i in range(1, len(x)):
        if y[i - 1] > 10:
            break
        y[i] *= math.cos(y[i - 1])
    return np.sum(y)


def update(y, i):
    y[i] *= math.cos(y[i - 1])


def inside_a_helper(x):
    y = x.copy()
    for i in range(1, len(x)):
        update(y, i)
    return np.sum(y)


STRAIGHT = [
    scalar_recurrence,
    array_recurrence,
    in_place,
    appended,
    chained_subscripts,
    chained_on_a_long_row,
    through_views,
    through_views_made_inside,
    through_a_transpose,
    through_a_reshape,
    through_rows_of_a_reshape,
    inside_branches,
    inside_a_helper,
]
RECURRENCES = [*STRAIGHT, inside_a_while, with_a_break]


def data(length):
    return np.resize([0.9, -0.8, 0.3, 0.7, -0.2], length)


def work_of(f, *args):
    """Count the operations that the interpreter runs, and the elements that they make or write."""
    counts, execute = np.zeros(2), Interpreter.execute

    def counting(self, op):
        execute(self, op)
        # A loop's results are its last iteration's, and a read touches only what it returns.
        touched = () if op.regions else op.results or op.operands
        if op.primitive.name in ("reduce", "matmul"):
            touched = op.operands
        counts[:] += 1, sum(self[x].size for x in touched if not x.is_buffer)

    with fastad.disable_jit(), pytest.MonkeyPatch.context() as patch:
        f(*args)
        patch.setattr(Interpreter, "execute", counting)
        f(*args)
    return counts


def tape_of(f, *args):
    report = fastad.explain(fastad.value_and_grad(f), *args)
    assert all(None not in each.shape for each in report.temporaries)
    return report.temporary_bytes


@pytest.mark.parametrize("f", RECURRENCES)
def test_ten_times_the_length_is_ten_times_the_work(f):
    short, long = (work_of(fastad.grad(f), data(n)) for n in (20, 200))
    assert all(long / short > 7), long / short
    assert all(long / short < 11), long / short


def test_compiled_gradients_are_right():
    x, direction = data(20), np.cos(np.arange(20))
    gradients = fastad.jit(lambda x: [fastad.grad(f)(x) for f in RECURRENCES])(x)
    slopes = [slope(f, x, direction) for f in RECURRENCES]
    np.testing.assert_allclose(np.array(gradients) @ direction, slopes, rtol=1e-7)


@pytest.mark.parametrize("f", STRAIGHT)
def test_ten_times_the_length_is_ten_times_the_tape(f):
    assert 9 < tape_of(f, data(10_000)) / tape_of(f, data(1000)) < 11


@pytest.mark.parametrize("f", RECURRENCES)
def test_program_does_not_grow_with_the_length(f):
    short, long = (fastad.explain(fastad.grad(f), data(n)) for n in (1000, 100_000))
    assert len(short.ir.splitlines()) == len(long.ir.splitlines())
    assert len(short.kernel.splitlines()) == len(long.kernel.splitlines())


def iterate(rate, steps):
    state = 0.5
    for _ in range(steps):
        state = rate * math.cos(state)
    return state


def test_trip_count_costs_no_compiles():
    of_data, of_steps = fastad.grad(array_recurrence), fastad.grad(iterate)
    of_data(data(1000))
    for steps in (100, 101, 102):
        of_steps(0.9, steps)
    compiles = fastad.cache_info().compiles
    for steps in (1000, 10_000, 100_000):
        of_data(data(steps))
        gradient = of_steps(0.9, steps)
    assert fastad.cache_info().compiles == compiles
    fixed_point = iterate(0.9, 1000)
    assert_same(gradient, math.cos(fixed_point) / (1 + 0.9 * math.sin(fixed_point)))


def linear(x):
    state = 0.0
    for each in x:
        state = 0.9 * state + each
    return state


def independent(x):
    total = 0.0
    for i in range(len(x)):
        total += math.exp(math.sin(x[i]))
    return total


def cheap_to_repeat(x):
    state = 1.0
    for each in x:
        state = each / (1 + state * state) + each * each * state
    return state


def partly_constant(x):
    state, clock = 1.0, 0.3
    for each in x:
        clock = math.sin(clock) + 1
        state = state * each + clock * clock
    return state


@pytest.mark.parametrize(
    ("f", "numbers"), [(linear, 0), (independent, 0), (cheap_to_repeat, 1), (partly_constant, 1)]
)
def test_only_what_the_reverse_sweep_needs_is_taped(f, numbers):
    x = data(10_000)
    # One more array may collect the gradient.
    assert round(tape_of(f, x) / x.nbytes, 1) <= numbers + 1


def test_pairs_are_not_taped():
    def energy(x):
        total = 0.0
        for i in range(len(x)):
            for j in range(i):
                if abs(x[i] - x[j]) < 0.5:
                    total += math.exp(-((x[i] - x[j]) ** 2))
        return total

    x = data(1000)
    assert tape_of(energy, x) <= 4 * x.nbytes


def test_invariant_is_taped_once():
    def f(x):
        state = x
        for _ in range(1000):
            state = state * np.exp(np.sin(x))
        return np.sum(state)

    x = data(1000)
    assert tape_of(f, x) < 1010 * x.nbytes


def follows_from(kept, needs, node):
    return node in kept or (
        node in needs and all(follows_from(kept, needs, x) for x in needs[node])
    )


@pytest.mark.parametrize("size", range(1, 9))
def test_cut_is_the_cheapest_of_all_subsets(size):
    rng = np.random.default_rng(size)
    nodes = range(size)
    subsets = [set(each) for n in range(size + 1) for each in itertools.combinations(nodes, n)]
    for _ in range(40):
        costs = {node: int(rng.integers(1, 6)) for node in nodes}
        needs = {
            k: [j for j in range(k) if rng.random() < 0.4] for k in nodes if rng.random() < 0.7
        }
        wanted = [node for node in nodes if rng.random() < 0.4]
        enough = [x for x in subsets if all(follows_from(x, needs, node) for node in wanted)]
        kept = cheapest_cut(costs, needs, wanted)
        assert kept in enough
        assert sum(map(costs.get, kept)) == min(sum(map(costs.get, x)) for x in enough)


def test_of_equal_cuts_the_one_with_least_to_redo_is_taken():
    assert cheapest_cut(dict.fromkeys("abc", 8), {"c": ["b"], "b": ["a"]}, ["c"]) == {"c"}
