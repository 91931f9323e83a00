"""No result is stale, and what merely changes is not traced again."""

import collections
import dataclasses
import enum
import functools
import gc
import math
import sys
import types
import weakref

import numpy as np
import pandas as pd
import pytest

import fastad
from oracle import assert_same

THIS = sys.modules[__name__]
RATE = 2.0
TABLE = np.array([1.0, 2.0])


def follows(f, *changes, x=1.5):
    """Each change alters what plain Python gives, and the compiled function keeps up."""
    compiled, before = fastad.jit(f), f(x)
    assert_same(compiled(x), before)
    for change in changes:
        change()
        assert not np.array_equal(f(x), before)
        before = f(x)
        assert_same(compiled(x), before)


def setting(owner, name, *values):
    return [functools.partial(setattr, owner, name, value) for value in values]


def storing(container, key, *values):
    return [functools.partial(container.__setitem__, key, value) for value in values]


@pytest.fixture
def module(monkeypatch):
    for name in ("RATE", "TABLE", "helper"):
        monkeypatch.setattr(THIS, name, getattr(THIS, name))
    THIS.TABLE = TABLE.copy()
    return THIS


def helper(x):
    return RATE * x


class Link(enum.Enum):
    SCALED = 1

    def apply(self, x):
        return helper(x) * TABLE[0]


def test_global_of_any_type(module):
    values = 3.0, 4.0, 5, True, np.float32(7), np.array([1.0, 2.0]), np.ones(3), math.inf
    follows(lambda x: helper(x), *setting(module, "RATE", *values))


def test_sign_of_zero(module):
    module.RATE = 0.0
    follows(lambda x: np.copysign(x, RATE), *setting(module, "RATE", -0.0, 0.0))


def test_replaced_helper_and_its_code(module):
    def first(x):
        return x + 1

    changes = setting(module, "helper", first, np.sin, math.cos, first)
    follows(lambda x: helper(x), *changes, *setting(first, "__code__", (lambda x: -x).__code__))


def test_global_that_comes_to_shadow_a_builtin(monkeypatch):
    follows(lambda x: abs(x), lambda: monkeypatch.setitem(globals(), "abs", np.negative))


def test_global_that_appears(monkeypatch):
    appear = functools.partial(monkeypatch.setitem, globals(), "LATER")
    follows(lambda x: x * globals().get("LATER", 1.0), lambda: appear(2.0), lambda: appear(3.0))


def test_attribute_of_a_module():
    config = types.ModuleType("config")
    config.rate = 1.0
    follows(lambda x: x * config.rate, *setting(config, "rate", 2.0, 3.0))


def test_what_a_method_of_an_enum_reads(module):
    changes = *setting(module, "RATE", 3.0), *storing(module.TABLE, 0, 5.0)
    follows(lambda x: Link.SCALED.apply(x), *changes)


def test_cell_of_a_nested_helper():
    k = 1.0

    def change():
        nonlocal k
        k += 1

    inner = lambda x: x * k
    follows(lambda x: inner(x), change, change, change)


def test_defaults_and_attributes_of_a_function():
    def f(x, a=1.0, b=np.ones(1), *, c=1.0):  # noqa: B008
        return x * a * b[0] * c * getattr(f, "scale", 1.0)

    follows(
        f,
        *storing(f.__defaults__[1], 0, 2.0),
        *setting(f, "__defaults__", (3.0, np.ones(1))),
        *storing(f.__kwdefaults__, "c", 5.0),
        *setting(f, "scale", 2.0, 4.0),
    )


def test_keywords_of_a_partial():
    f = functools.partial(lambda x, k: x * k, k=1.0)
    follows(f, *storing(f.keywords, "k", 2.0, 3.0))


def test_attributes_and_members_of_classes():
    class Base:
        rate = 1.0

        def f(self, x):
            return x * self.rate * self.extra

        @property
        def extra(self):
            return getattr(self, "optional", 1.0) * getattr(type(self), "shared", 1.0)

    class Derived(Base):
        pass

    model = Derived()
    for f in (lambda x: model.f(x), lambda x: Derived().f(x)):
        follows(
            f,
            *setting(Base, "rate", 2.0),
            *setting(Derived, "rate", 3.0),
            *setting(Base, "optional", 5.0),
            *setting(Base, "shared", 7.0),
            *setting(Derived, "extra", property(lambda self: 11.0)),
            *setting(Derived, "f", lambda self, x: -x),
            functools.partial(delattr, Derived, "f"),
        )
        del Derived.rate, Derived.extra, Base.optional, Base.shared
        Base.rate = 1.0
    changes = *setting(model, "rate", 9.0, 8.0), *setting(model, "f", np.sin)
    follows(lambda x: model.f(x), *changes)


def test_attribute_deep_inside():
    leaf = types.SimpleNamespace(k=1.0)
    root = types.SimpleNamespace(parts=[{"leaf": (leaf,)}])
    other = (types.SimpleNamespace(k=7.0),)
    changes = *setting(leaf, "k", 2.0, 3.0), *storing(root.parts[0], "leaf", other)
    follows(lambda x: x * root.parts[0]["leaf"][0].k, *changes)


@pytest.mark.parametrize("size", [3, 100])
@pytest.mark.parametrize("kind", [float, int, np.float64, np.int64])
def test_items_and_length_of_a_list(size, kind):
    items = [kind(k) for k in range(size)]
    changes = *storing(items, 1, kind(5), kind(6), 0.5), lambda: items.append(4), items.pop
    follows(lambda x: x * sum(items) + np.array(items)[1] + items[1], *changes)


@pytest.mark.parametrize("kind", [list, tuple])
def test_table_of_nested_sequences(kind):
    rows = [kind([k / 2, k + 1.0]) for k in range(50)]
    changes = storing(rows, 7, kind([9.0, 1.0]), kind([2, 3]), [4.0, 4.0], kind([1.0, 1.0]))
    follows(lambda x: sum(x * a / b for a, b in rows) + np.array(rows)[7].sum(), *changes)
    follows(lambda x: x * len(rows[7]), *storing(rows, 7, kind([1.0])))


def test_builtins_see_the_rows_of_a_table():
    rows = [[k / 2, k + 1.0] for k in range(50)]
    f = lambda rows: (max(rows), len(sum(rows, [])), np.sum(rows, axis=0))  # noqa: RUF017
    assert_same(fastad.jit(f)(rows), f(rows))
    with pytest.raises(TypeError):
        fastad.jit(lambda rows: sum(rows))(rows)


def test_keys_and_their_order():
    d = {"a": 1.0, "b": 2.0}
    f = lambda x: x * next(iter(d.values())) + d.get("c", 0.0)
    follows(f, *storing(d, "c", 5.0), lambda: d.update(a=d.pop("a")))


def test_members_of_a_set_a_counter_and_a_deque():
    names, counts, queue = {"a"}, collections.Counter("aab"), collections.deque([1.0])
    f = lambda x: x * ("b" in names) + counts["a"] + counts["z"] + sum(queue)
    follows(f, lambda: names.add("b"), lambda: counts.update("az"), lambda: queue.append(2.0))


USES = {
    "folded": lambda x, data: x * np.log(data).mean(),
    "unlisted": lambda x, data: x * np.percentile(data, 90),
    "branch": lambda x, data: x if data[1] > 4 else -x,
    "size": lambda x, data: np.sum(np.ones(int(data[1])) * x),
    "mask": lambda x, data: x * data[data > 2].size,
    "list": lambda x, data: x * data.tolist()[1],
    "key": lambda x, data: x * {2.0: 1, 5.0: 2}[data[1]],
    "text": lambda x, data: x * float(f"{data[1]:.1f}"),
}


@pytest.mark.parametrize("name", USES)
def test_captured_array_edited_in_place(name):
    data, use = np.array([1.0, 2.0, 3.0]), USES[name]
    follows(lambda x: use(x, data), *storing(data, 1, 5.0, 2.0))


def test_read_only_array_edited_through_its_base():
    base = np.ones(4)
    view = base[::2]
    view.flags.writeable = False
    follows(lambda x: x * view.sum(), *storing(base, 2, 5.0))


def test_data_frame_edited_in_place():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    f = lambda x: x * frame["a"].sum() + frame.b.values[0] + frame.to_numpy().max() + len(frame)
    follows(f, *storing(frame.loc, (0, "a"), 9.0), *storing(frame, "b", [0, 1]))


def test_environment_variable(monkeypatch):
    import os

    change = functools.partial(monkeypatch.setenv, "FASTAD_TEST_SCALE")
    f = lambda x: x * float(os.environ.get("FASTAD_TEST_SCALE", "1"))
    follows(f, lambda: change("2"), lambda: change("3"))


def test_file_read_by_the_function(tmp_path):
    file = tmp_path / "data.txt"
    file.write_text("1 2")

    def f(x):
        with open(file) as stream:
            return x * np.loadtxt(file).sum() + len(stream.read())

    follows(f, lambda: file.write_text("3 4"), lambda: file.write_text("3 4 5"))


def test_identity_of_arguments():
    f = fastad.jit(lambda a, b: 1.0 if a is b else 2.0)
    x, y = np.ones(2), np.ones(2)
    assert [f(x, y), f(x, x), f(y, x)] == [2.0, 1.0, 2.0]


def test_object_that_is_compared_or_looked_up_by_identity():
    class Thing:
        pass

    known, other = Thing(), Thing()
    table = {known: 2.0}
    for f in (
        lambda a: table.get(a, 1.0),
        lambda a: 1.0 + (a == known),
        lambda a: 1.0 + (a in [known]),
    ):
        assert [fastad.jit(f)(a) for a in (other, known, other)] == [1.0, 2.0, 1.0]


def test_order_of_a_set():
    members = set(range(100))
    members -= set(range(100)) - {7, 8, 64}
    assert fastad.jit(lambda: list(members))() == list(members)


def test_equal_arguments_of_different_types():
    f = lambda k: (np.ones(2, np.int8) * k).dtype.name
    for k in (1, 1.0, True, np.int64(1), np.float32(1), 1):
        assert fastad.jit(f)(k) == f(k)
        assert fastad.jit(lambda d: f(*d))({k: 0}) == f(k)


def test_printed_text_that_is_also_a_key(capsys):
    weights = {"w1": 2.0, "w2": 3.0}

    def f(x, k):
        name = f"w{k}"
        print(name)
        return x * weights.get(name, 0.0)

    assert [fastad.jit(f)(1.0, k) for k in (0, 1, 2, 3)] == [0.0, 2.0, 3.0, 0.0]
    assert capsys.readouterr().out.split() == ["w0", "w1", "w2", "w3"]


INTEGER_USES = {
    "size": lambda x, n: np.ones(n) * x[0],
    "range": lambda x, n: sum(x[k] for k in range(n)),
    "power": lambda x, n: x**n + 2**n,
    "axis": lambda x, n: x.reshape(1, 2, 3, 1).sum(axis=n),
    "list index": lambda x, n: [x, -x, 2 * x, 3 * x][n],
    "list slice": lambda x, n: sum([1.0, 2.0, 3.0][:n]),
    "repetition": lambda x, n: len([0] * n) + len("ab" * n),
    "membership": lambda x, n: n in (1, 3),
    "key": lambda x, n: {"w1": 1.0, "w2": 2.0, "w3": 3.0}[f"w{n}"] + {1: 1, 2: 4, 3: 9}[n],
    "text": lambda x, n: len(str(10**n)) + ("%d" % n == "2"),  # noqa: UP031
    "factorial": lambda x, n: x / math.factorial(n),
    "bits": lambda x, n: (1 << n) + n.bit_length(),
    "grid": lambda x, n: np.linspace(0, x[1], n) + np.arange(n) + np.eye(n),
    "reshape": lambda x, n: x.reshape(n, -1).T,
}


@pytest.mark.parametrize("name", INTEGER_USES)
def test_changing_integer_works_wherever_python_takes_one(name):
    f, x = INTEGER_USES[name], np.arange(6.0)
    for n in (1, 2, 3, 1):
        assert_same(fastad.jit(f)(x, n), f(x, n))


def traces_after_settling(call):
    for k in range(3):
        call(k)
    before = fastad.cache_info().traces
    for k in range(3, 12):
        call(k)
    return fastad.cache_info().traces - before


@dataclasses.dataclass
class Schedule:
    step: int
    rate: float

    def scale(self, x):
        return x * self.rate / (1 + self.step)


DATA = np.arange(100.0)
CHANGING = {
    "float": lambda k: (lambda x, c: x * c, k / 3),
    "float in a closure": lambda k: (lambda x: x * math.exp(k / 7),),
    "float default": lambda k: (lambda x, c=k / 3: x * c,),
    "partial": lambda k: (functools.partial(lambda x, c: x * c, c=k / 3),),
    "step counter": lambda k: (lambda x, t: x / (1 - 0.9 ** (t + 1)) * np.sqrt(t), k),
    "index": lambda k: (lambda x, i: x * DATA[i] * DATA[-i - 1], k),
    "NumPy index": lambda k: (lambda x, i: x * DATA[i], np.int64(k)),
    "batch": lambda k: (lambda x, i: np.mean(x * DATA[4 * i : 4 * i + 4]), k),
    "list of indices": lambda k: (lambda x, i: np.sum(x * DATA[i]), [k, k + 1]),
    "long list of indices": lambda k: (lambda x, i: np.sum(x * DATA[i]), list(range(k, k + 50))),
    "long tuple": lambda k: (lambda x, t: x * t[40], tuple(DATA + k)),
    "fresh object": lambda k: (Schedule(k, k / 3).scale,),
    "fresh array": lambda k: (lambda x, a: x * a.sum(), DATA + k),
    "fresh lambda as an argument": lambda k: (lambda x, g: g(x), lambda x: x * k),
    "same branch": lambda k: (lambda x, t: x * t if t < 100 else x, k),
    "NaN": lambda k: (lambda x, d: np.fmax(x, d["c"]), {"c": float("nan")}),
}


@pytest.mark.parametrize("name", CHANGING)
def test_what_keeps_changing_is_not_traced_again(name):
    def call(k):
        f, *args = CHANGING[name](k)
        assert_same(fastad.value_and_grad(f)(1.5, *args)[0], f(1.5, *args))

    assert traces_after_settling(call) == 0


def test_index_into_a_list_of_floats_is_not_traced_again(route):
    rates = [1 / (k + 1) for k in range(20)]

    def call(k):
        assert fastad.jit(lambda x, k: x * rates[k])(2.0, k) == 2 * rates[k]

    assert traces_after_settling(call) == (0 if route == "source" else 9)


def test_attribute_read_in_a_loop_is_one_input():
    from fastad.capture.entry import capture

    schedule = Schedule(0, 1.0)
    f = lambda s: sum(s.rate for _ in range(50))
    captured, _ = capture(f, (schedule,), {}, {}, {})
    assert len(captured.program.inputs) == 1


def test_endless_retracing_draws_a_warning_with_the_line():
    f = fastad.jit(lambda n: np.ones(n).sum())
    with pytest.warns(fastad.PerformanceWarning, match=r"np\.ones\(n\)"):
        assert [f(n) for n in range(60)] == list(range(60))


def test_cache_keeps_no_argument_alive():
    data, schedule = np.ones(3), Schedule(1, 2.0)
    references = weakref.ref(data), weakref.ref(schedule)
    fastad.grad(lambda x, d, s: s.scale(x) * np.percentile(d, 5) if x > 0 else x)(
        1.0, data, schedule
    )
    del data, schedule
    gc.collect()
    assert [reference() for reference in references] == [None, None]
