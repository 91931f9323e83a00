"""Objects, identity, patterns and exceptions behave as in Python, whichever path a call takes."""

import dataclasses
import functools
import typing

import numpy as np
import pytest

import fastad
from oracle import assert_same

X = np.array([0.1, -0.2, 0.6, 0.1, -0.5, 0.4, 1.3, 0.9, -0.7, -1.3, -0.6, 0.05])
POINTS = [X, -X, np.abs(X), -np.abs(X)]
DEFAULT = (1.0, 2.0)
CASES = []


def case(function):
    CASES.append(function)
    return function


class Box:
    def __init__(self, value=0.0):
        self.value = value


class Quiet:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        return kind is KeyError


def positives(x):
    return [item for item in x if item > 0]


@case
def item_after_a_break_is_untouched(x):
    a, b = Box(), Box()
    for box in (a, b):
        box.value = 1.0
        if x[0] > 0:
            break
    return a.value + 2 * b.value


@case
def object_that_is_only_a_key(x):
    graph = {Box(): 1, Box(): 2}
    for item in x:
        for node in graph:
            node.value += item
    return sum(node.value for node in graph)


@case
def objects_behind_a_frozenset_and_a_view(x):
    a, b = Box(), Box()
    members, keys = frozenset([a]), {b: 1}.keys()
    if x[0] > 0:
        for box in [*members, *keys]:
            box.value = 3.0
    return a.value, b.value


@case
def inherited_slots(x):
    class Base:
        __slots__ = ("value",)

    class Derived(Base):
        __slots__ = ()

    box = Derived()
    box.value = 0.0
    if x[0] > 0:
        box.value = 1.0
    return box.value


@case
def cache_filled_in_an_arm(x):
    state = [1.0]
    read = functools.cache(lambda: state[0])
    if x[0] > 0:
        read()
    state[0] = 2.0
    return read()


@case
def one_row_twice(x):
    rows = [[x[1]]] * 2 if x[0] > 0 else [[x[2]]] * 2
    rows[0][0] = 7.0
    return rows[1][0]


@case
def record_changed_after_the_loop_that_appended_it(x):
    records = []
    for item in x:
        record = {"value": item}
        records.append(record)
    record["value"] = 9.0
    return records[-1]["value"]


@case
def entry_changed_for_a_while(x):
    a, b = {"k": x[1]}, {"k": x[2]}
    chosen = a if x[0] > 0 else b
    old, chosen["k"] = chosen["k"], 5.0
    seen = a["k"]
    chosen["k"] = old
    return seen


@case
def attribute_changed_for_a_while(x):
    a, b = Box(x[1]), Box(x[2])
    chosen = a if x[0] > 0 else b
    old, chosen.value = chosen.value, 5.0
    seen = a.value
    chosen.value = old
    return seen


@case
def pushed_and_popped(x):
    a, b = [x[1]], [x[2]]
    chosen = a if x[0] > 0 else b
    chosen.append(1.0)
    total = sum(a)
    chosen.pop()
    return total


@case
def keys_added_in_different_orders(x):
    table = {}
    if x[0] > 0:
        table["a"], table["b"] = x[1], x[2]
    else:
        table["b"], table["a"] = x[3], x[4]
    return list(table.values())


@case
def all_but_the_best(x):
    boxes = [Box(item) for item in x[:3]]
    best = boxes[0]
    for box in boxes:
        if box.value > best.value:
            best = box
    return sum(box.value for box in boxes if box != best)


@case
def chosen_object_as_a_key(x):
    a, b = Box(x[1]), Box(x[2])
    return {a: 1.0, b: 2.0}.get(a if x[0] > 0 else b, 3.0)


@case
def subclass_of_list(x):
    class FromOne(list):
        def __getitem__(self, k):
            return list.__getitem__(self, k - 1)

    items = FromOne([1.0, 2.0, 3.0]) if x[0] > 0 else FromOne([4.0, 5.0, 6.0])
    return sum(items[k % 3 + 1] * x[k] for k in range(12))


@case
def generators_bind_late(x):
    generators = [(item * k for item in x[:2]) for k in range(3)]
    return sum(map(sum, generators))


@case
def filled_list_changed_by_the_loop_over_it(x):
    items, total = [2 * item for item in x], 0.0
    for k, item in enumerate(items):
        if k < 11:
            items[k + 1] += item
        total += item
    return total


@case
def filled_list_as_arguments(x):
    return (lambda a, b, c=1.0, *rest: c)(*[2 * item for item in x])


@case
def filled_list_yielded(x):
    def each(items):
        yield from items

    return sum(1 for _ in each([2 * item for item in x]))


@case
def filled_list_within_a_comparison(x):
    return (positives(x),) == ([],)


@case
def filled_list_within_a_subject(x):
    match 1, positives(x):
        case _, []:
            return 1.0
        case _, [_, _]:
            return 2.0
    return 3.0


@case
def true_and_false_as_patterns(x):
    match float(x[0]) > 0, not x[1] > 0:
        case True, True:
            return 1.0
        case False, False | None:
            return 2.0
    return 3.0


@case
def none_as_a_pattern(x):
    match x[1] if x[0] > 0 else None:
        case None:
            return 1.0
    return 2.0


@case
def chain_of_identities(x):
    a, b = x[1] if x[0] > 0 else None, None
    return 1.0 if a is b is None else 2.0


@case
def infinity_as_a_sentinel(x):
    least = np.inf
    for item in x:
        if 0 < item < least:
            least = item
    return 0.0 if least is np.inf else least


@case
def tuple_as_a_sentinel(x, weights=DEFAULT):
    return x[0] if weights is DEFAULT else x[1]


@case
def error_swallowed_by_a_context(x):
    with Quiet():
        if x[0] > 0:
            raise KeyError
        return 1.0
    return 2.0


@case
def error_translated_by_a_handler(x):
    try:
        try:
            if x[0] > 0:
                raise KeyError
        except KeyError:
            raise RuntimeError from None
        except OSError:
            pass
    except RuntimeError:
        return 1.0
    return 2.0


@case
def error_caught_by_getattr(x):
    class Lazy:
        @property
        def value(self):
            if x[0] > 0:
                raise AttributeError
            return 1.0

    return getattr(Lazy(), "value", 2.0)


@case
def class_variable_of_a_local_dataclass(x):
    @dataclasses.dataclass
    class State:
        scale: typing.ClassVar[int] = 3
        value: float = 0.0

    return State(x[0]).value * State.scale


@case
def attributes_found_by_dir(x):
    box = Box(x[0])
    return [getattr(box, name) for name in dir(box) if not name.startswith("_")]


@pytest.mark.parametrize("f", CASES, ids=lambda f: f.__name__)
def test_agrees_with_python(f):
    traced = fastad.jit(f)
    with fastad.disable_jit():
        for x in POINTS:
            assert_same(traced(x), f(x))


def test_outside_keys_added_in_different_orders():
    def f(x, table):
        if x[0] > 0:
            table["a"], table["b"] = x[1], x[2]
        else:
            table["b"], table["a"] = x[3], x[4]

    traced = fastad.jit(f)
    for x in POINTS:
        given, wanted = {}, {}
        with fastad.disable_jit():
            traced(x, given)
        f(x, wanted)
        assert list(given.items()) == list(wanted.items())


def test_identity_of_an_argument_is_guarded():
    def f(x, bound, weights):
        return x * (bound is np.inf) + (weights is DEFAULT)

    traced, twin = fastad.jit(f), (*DEFAULT,)
    with fastad.disable_jit():
        for arguments in [(np.inf, DEFAULT), (2.0, DEFAULT), (np.inf, twin), (np.inf, DEFAULT)]:
            assert_same(traced(X, *arguments), f(X, *arguments))


def test_members_of_a_frozenset_and_bounds_of_a_range_are_guarded():
    box = Box(1.0)

    def f(x, boxes, span):
        return x * sum(each.value for each in boxes) + (box in boxes) + span.stop

    traced, boxes = fastad.jit(f), frozenset([box])
    with fastad.disable_jit():
        for box.value, span in [(1.0, range(1)), (2.0, range(1)), (2.0, range(0, 5, 7))]:
            assert_same(traced(X, boxes, span), f(X, boxes, span))


def test_assigning_what_is_already_there_is_no_change_under_vmap():
    def f(y, box, data):
        box.value = data
        return y * box.value.sum()

    data = np.ones(2)
    mapped = fastad.vmap(f, (0, None, None))
    with fastad.disable_jit():
        assert_same(mapped(X, Box(data), data), 2 * X)
        with pytest.raises(fastad.UnsupportedError, match="under a vmap"):
            mapped(X, Box(data.copy()), data)
