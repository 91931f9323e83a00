"""Code on which tracing a loop or a branch only once could easily give another answer."""

import collections
import contextlib
import itertools
import math

import numpy as np
import pytest

import fastad
from oracle import assert_same, plain

PITFALLS = []
WEIGHTS, LONG_TUPLE, TABLE = [0.1 * k for k in range(100)], tuple(range(100)), np.arange(12.0)
without_source = eval("lambda items: items[2]")


def pitfall(function):
    PITFALLS.append(function)
    return function


def positives(x):
    return [item for item in x if item > 0]


@pitfall
def own_functions_named_as_builtins(x):
    def any(items):
        return len(list(items))

    def sum(items):
        return next(items)

    return any(item > 0 for item in x) + sum(2 * item for item in x)


@pitfall
def filled_list_that_grows_after_reversed(x):
    items = [2 * item for item in x]
    backwards, total = reversed(items), 0.0
    items.append(7.0)
    for item in backwards:
        total = total / 2 + item
    return total


@pitfall
def plain_list_that_grows_or_shrinks_after_reversed(x):
    grown, shrunk, total = list(x), list(x), 0.0
    first, second, third = reversed(grown), reversed(shrunk), reversed(grown)
    grown.append(7.0)
    shrunk.pop()
    for item in first:
        total = total / 2 + item
    for item in second:
        total += item
    return total + next(third)


@pitfall
def arrays_compared_by_identity(x):
    a, b = x.copy(), -x
    chosen = a if x[0] > 0 else b
    return 1.0 if chosen is a else 2.0


@pitfall
def objects_compared_by_identity(x):
    a, b = {"k": x[1]}, {"k": x[2]}
    chosen = a if x[0] > 0 else b
    return 1.0 if chosen is a else 2.0


@pitfall
def none_on_the_left(x):
    found = x[1] if x[0] > 0 else None
    return 1.0 if None is found else 2.0


@pitfall
def none_as_a_result(x):
    for item in x:
        if item > 0:
            return item
    return None


@pitfall
def write_under_another_name_late_in_a_loop(x):
    a, b, total, started = x.copy(), -x, 0.0, False
    for item in x:
        total += a[0]
        if started:
            chosen = a if item > 0 else b
            chosen[0] += 1
        started = True
    return total


@pitfall
def swap_of_the_callers_array(x):
    u, v = x, np.zeros(12)
    for _ in range(11):
        v[:] = 0.5 * u + 1
        u, v = v, u
    return u + x


@pitfall
def appended_array_changes_later(x):
    u, states = x.copy(), []
    for item in x:
        u += item
        states.append(u)
    return np.array(states)


@pitfall
def emptiness_of_a_list(x):
    return float(bool(positives(x))), float(positives(x) == []), float(positives(x) != [])


@pitfall
def list_in_a_generator(x):
    def ones(items):
        if items:
            yield 0.5
        for _ in items:
            yield 1.0

    return math.fsum(ones(positives(x)))


@pitfall
def list_in_other_comprehensions(x):
    items = [2 * item for item in x]
    return float(len({object() for _ in items})) + np.fromiter((1 for _ in items), float).sum()


@pitfall
def list_in_code_without_source(x):
    return without_source([*(2 * item for item in x[:0]), *[2 * item for item in x], 7.0])


@pitfall
def list_in_a_pattern(x):
    match [2 * item for item in x]:
        case [_, _]:
            return 2.0
    return 12.0


@pitfall
def list_changed_while_it_is_looped_over(x):
    items, total = [1.0] * 12, 0.0
    for item in items:
        total += item
        items[5] = x[0]
    return total


@pitfall
def list_grown_while_it_is_looped_over(x):
    items, total = [], 0.0
    for _ in range(11):
        items.append(x[0])
        for item in items:
            total += item
            if len(items) == 3:
                items.append(1.0)
    return total


@pitfall
def array_changed_between_pairs(x):
    total = 0.0
    for k, (a, b) in enumerate(itertools.pairwise(x)):
        x[k + 1] = 0.0
        total += a * b
    return total


@pitfall
def set_changed_once(x):
    seen, total = set(), 0.0
    for item in x:
        if "first" not in seen:
            seen.add("first")
            total += 100
        total += item
    return total


@pitfall
def deque_changed(x):
    window, total = collections.deque([0.0], maxlen=3), 0.0
    for item in x:
        window.append(item)
        total += window[0]
    return total


@pitfall
def range_that_may_be_empty(x):
    start, total = int(20 * abs(x[0])), 0.0
    for j in range(start, 5):
        total = x[j]
        break
    return total + x[start:][:3].sum() + x[min(start, 11)]


@pitfall
def bad_index_in_a_loop_that_never_runs(x):
    place, total = int(50 * abs(x[0])) + 12, 0.0
    for j in range(int(x[1]) - 2):
        total += x[place] * j
    return total


@pitfall
def python_int_beside_a_narrow_one(x):
    small = (x > 0).astype(np.uint8)
    k = small[1] + 1 if x[0] > 0 else 0
    return float(k - 1)


@pitfall
def assignment_skipped_by_a_context(x):
    level = 0.0
    with contextlib.suppress(KeyError):
        if x[0] > 0:
            level = x[1]
        level = {}["missing"]
    return level


@pitfall
def handler_that_leaves_a_loop(x):
    level = 0.0
    for _ in range(2):
        try:
            if x[0] > 0:
                level = x[1]
            {}["missing"]
        except KeyError:
            break
        level = 5.0
    return level


@pitfall
def handler_of_a_raise(x):
    total = 0.0
    try:
        for item in x:
            if item > 0.5:
                raise KeyError(item)
            total += item
    except KeyError:
        return -total
    return total


@pitfall
def handler_of_an_unset_variable(x):
    if x[0] > 0:
        late = x[1]
    try:
        return late
    except NameError:
        return 3.0


@pitfall
def outside_names_first_read_in_a_loop(x):
    total = 0.0
    for k, item in enumerate(x):
        if item > 0:
            total += WEIGHTS[k] * TABLE[k] + LONG_TUPLE[k]
    return total + WEIGHTS[3] + TABLE[2] + sum(LONG_TUPLE)


@pitfall
def closures_made_in_a_loop(x):
    readers = []
    for item in x:
        readers.append(lambda: item)  # noqa: B023
    return sum(read() for read in readers)


@pitfall
def iterator_shared_by_two_loops(x):
    items, total = iter(x), 0.0
    for item in items:
        if item > 0:
            break
    for item in items:
        total += item
    return total


@pitfall
def steps_of_either_sign(x):
    total = 0.0
    for item in x:
        for j in range(5, 8, 1 if item > 0 else -1):
            total += x[j]
    return total


@pitfall
def sum_that_may_never_become_an_array(x):
    total = 0
    for k in range(int(5 * x[0])):
        total = total + x[:2] * k
    return 1.0 * total


@pitfall
def draws_in_their_order(x):
    rng, total, order = np.random.default_rng(0), 0.0, np.arange(3)
    for item in x:
        total += item * rng.normal()
    for item in x:
        total += item * rng.normal()
        rng.shuffle(order)
    return total + order[0]


@pitfall
def size_from_draws(x):
    rng, total, count = np.random.default_rng(0), 0.0, 0
    for item in x:
        total += item * rng.normal()
    for _ in x:
        count += int(rng.integers(0, 3))
    return total + len([None] * count) + rng.normal()


@pitfall
def draws_whose_size_changes(x):
    rng, total = np.random.default_rng(0), 0.0
    for k, item in enumerate(x):
        total += item * rng.normal(size=k + 1).sum() + len(rng.choice(["a", "bb"]))
    return total


@pitfall
def long_list_of_an_arrays_items(x):
    items = np.tile(x, 10).tolist()
    total = 0.0
    for t in range(1, len(items)):
        total += items[t] * items[t - 1]
    return total + items[5] + sum(items[-3:]) + max(items)


@pitfall
def long_list_of_items_in_python(x):
    items = np.tile(x, 6).tolist()
    items.insert(1, items.pop())
    return items[1] + items[2]


@pitfall
def variable_set_between_two_jumps(x):
    level = 0.0
    for item in x[:3]:
        if item > 2:
            return 0.0
    if x[0] > 0:
        level = x[1]
        if x[2] > 2:
            return 1.0
    return level


@pitfall
def list_written_at_a_place_that_starts_fixed(x):
    cells, k = [0.0] * 12, 9
    while x[k] > 0 and k > 0:
        cells[k] = x[k]
        k -= 1
    return np.array(cells)


@pitfall
def list_of_lists(x):
    cost = [[0.0] * 11 for _ in range(11)]
    for i in range(1, 11):
        for j in range(1, 11):
            cost[i][j] = x[i] * x[j] + min(cost[i - 1][j], cost[i][j - 1])
    return cost[10][10]


@pitfall
def counter_on_a_class(x):
    class Tally:
        count = 0

    for _ in x:
        Tally.count += 1
    return float(Tally.count)


@pitfall
def counter_behind_a_property(x):
    count = 0

    class Clock:
        @property
        def now(self):
            nonlocal count
            count += 1
            return count

    clock = Clock()
    return sum(item * clock.now for item in x)


@pitfall
def counter_behind_a_view(x):
    tallies = {"a": [0]}.values()
    for _ in x:
        for tally in tallies:
            tally[0] += 1
    return float(sum(tally[0] for tally in tallies))


@pitfall
def counter_in_a_chain_of_dicts(x):
    tally = collections.ChainMap({"a": 0})
    for _ in x:
        tally["a"] += 1
    return float(tally["a"])


@pitfall
def counter_on_a_function(x):
    def tick():
        tick.count = getattr(tick, "count", 0) + 1

    for _ in x:
        tick()
    return float(tick.count)


@pitfall
def counter_in_bytes(x):
    tally = bytearray(1)
    for _ in x:
        tally[0] += 1
    return float(tally[0])


@pitfall
def same_list_appended_each_time(x):
    row, table = [0.0, 1.0], []
    for item in x:
        row[0] = item
        table.append(row)
    return np.array(table)


@pitfall
def same_dict_appended_each_time(x):
    record, table = {"item": 0.0}, []
    for item in x:
        record["item"] = item
        table.append((record, 1.0))
    return sum(each["item"] for each, _ in table)


@pitfall
def record_changed_through_its_list(x):
    table = [({"item": item}, 1.0) for item in x]
    table[3][0]["item"] = 7.0
    return sum(each["item"] for each, _ in table)


@pitfall
def array_in_nested_lists_changes_later(x):
    u = x[:2].copy()
    table = [[u for _ in x] for _ in x]
    u += 1
    return np.array(table)


@pitfall
def appended_array_changes_after_the_loop(x):
    u, states = x.copy(), []
    for _ in x:
        states.append(u)
    u += 1
    return np.array(states)


@pitfall
def last_state_changes_after_the_loop(x):
    u, states = x.copy(), []
    for item in x:
        u = u + item
        states.append(u)
    u[0] = 0.0
    return np.array(states)


@pitfall
def item_read_before_its_array_changes(x):
    u = x.copy()
    first = [u for _ in x][0]  # noqa: RUF015
    u += 1
    return first


@pitfall
def arrays_that_become_one_in_a_loop(x):
    u, v, total = x.copy(), -x, 0.0
    for _ in x:
        total += 0.5 if u is v else 0.1
        v = u
    return total


@pitfall
def none_appended_later(x):
    items = [2 * item for item in x]
    for item in x:
        items.append(item if item > 0 else None)
    return sum(item for item in items if item is not None)


def points():
    signs = np.array([[1] * 12, [-1] * 12, [1, -1] * 6, [-1, 1] * 6])
    return np.random.default_rng(0).uniform(0.1, 1, (4, 12)) * signs


@pytest.mark.parametrize("f", PITFALLS, ids=lambda f: f.__name__)
def test_agrees_with_python(f):
    for x in points():
        given, wanted = x.copy(), x.copy()
        with fastad.disable_jit():
            assert_same(fastad.jit(f)(given), f(wanted))
        assert_same(given, wanted)


USES_OF_A_LIST = [
    *(np.shape, np.size, np.ndim, np.zeros_like, np.diff, np.median, np.sort, np.cumsum, np.std),
    *(np.argmax, np.prod, np.exp, np.flip, np.atleast_2d, np.hstack, np.vstack, np.column_stack),
    *(np.linalg.norm, np.trapezoid, np.ravel, np.diag, np.dstack, np.block, np.gradient, np.roots),
    *(math.fsum, math.prod, sorted, min, tuple, len, all),
    lambda items: np.polyval(items, 0.5),
    lambda items: np.dot(items, items),
    lambda items: np.r_[items, 1.0],
    lambda items: np.append(items, 1.0),
    lambda items: np.concatenate([items, items]),
    lambda items: np.array([items, items[::-1]]),
    lambda items: np.interp(0.3, np.linspace(0, 1, 12), items),
    lambda items: np.ones(12) * items,
    lambda items: math.hypot(*items),
    lambda items: list(itertools.accumulate(items)),
    lambda items: len(list(itertools.chain(items, items))),
    lambda items: sum(itertools.islice(items, 3, None)),
    lambda items: len(list(itertools.combinations(items, 3))),
    lambda items: len(collections.deque(items)),
    lambda items: len(list(map(lambda item: 1, items))),  # noqa: C417
    lambda items: len(dict(enumerate(items))),
    lambda items: (items * 2)[13],
    lambda items: items.index(max(items)),
    lambda items: float(items[3] in items),
]


@pytest.mark.parametrize("use", USES_OF_A_LIST, ids=lambda use: use.__name__)
def test_uses_of_a_filled_list(use):
    def f(x):
        return use([2 * item for item in x])

    x = points()[2]
    with fastad.disable_jit():
        assert_same(fastad.jit(f)(x), plain(f, x))
