"""The ways in which Python code reaches other code and data. Plain Python is the oracle."""

import abc
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import math
import numbers
import operator
import types
import typing
from math import exp as imported_exp

import numba
import numpy as np
import numpy.typing as npt
import pytest

import fastad
from oracle import assert_same, slope

X = np.array([0.5, -1.25, 2.0])
WEIGHTS = np.array([1.0, 2.0, 3.0])
WEIGHTS_ID = id(WEIGHTS)
Number = int | float


def filled(x, scale=2.0, *, shift=WEIGHTS):
    """Works only if NumPy's and math's functions are replaced, so it shows that it was traced."""
    out = np.zeros(3)
    out[0] = math.sin(x[0]) * scale
    out[1:] = np.array([x[1] * x[2], imported_exp(x[2])])
    return np.sum(out * shift)


def passing_through(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return f(*args, **kwargs)

    return wrapper


class Base(abc.ABC):
    rate = 0.5

    def __init__(self, weights):
        self.weights, self.__hidden = weights, 3.0

    @abc.abstractmethod
    def name(self): ...

    def loss(self, x):
        return filled(x * self.weights) * self.rate * self.__hidden


class Model(Base):
    def name(self):
        return "model"

    def loss(self, x):
        return super().loss(x) + self.total

    def __call__(self, x):
        return self.loss(x)

    @property
    def total(self):
        return math.fsum(self.weights)

    @functools.cached_property
    def squares(self):
        return self.weights**2

    @classmethod
    def of(cls, weights):
        return cls(weights)

    @staticmethod
    def static(x):
        return filled(x)

    @fastad.jit
    def compiled(self, x):
        return self.loss(x)

    doubled = functools.partialmethod(lambda self, k, x: k * self.loss(x), 2.0)


class Slotted:
    __slots__ = ("unset", "weights")

    def __init__(self, weights):
        self.weights = weights


class Vector:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def __add__(self, other):
        return Vector(self.a + other.a, self.b + other.b)

    def __rmul__(self, k):
        return Vector(k * self.a, k * self.b)

    def __abs__(self):
        return math.hypot(self.a, self.b)

    def __len__(self):
        return 2

    def __iter__(self):
        yield from (self.a, self.b)


class Logarithm:
    """A descriptor that stores the logarithm of what it is given."""

    def __get__(self, instance, owner):
        return instance.stored

    def __set__(self, instance, value):
        instance.stored = np.log(value)


class Described:
    value = Logarithm()

    def __init__(self, value):
        self.value = value


class Options(typing.TypedDict):
    k: float


def local_subclass(x):
    class Doubled(Model):
        def loss(self, x):
            return 2 * super().loss(x)

    return Doubled(x).loss(x)


class Forwarding:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


class Settings(dict):
    __getattr__ = dict.__getitem__


class Link(enum.Enum):
    LOG, SQUARE = 1, 2

    def apply(self, x):
        return np.exp(x) if self is Link.LOG else x**2


T = typing.TypeVar("T")


class Box(typing.Generic[T]):
    def __init__(self, item):
        self.item = item


@dataclasses.dataclass(frozen=True)
class Key:
    name: str


@functools.singledispatch
def by_type(x):
    return 0.0


by_type.register(np.ndarray, filled)
by_type.register(float, lambda x: 3 * x)


@contextlib.contextmanager
def scaled(x):
    yield np.array([x[2], x[1], x[0]])


@functools.lru_cache
def table(n):
    return np.arange(n) + 1.0


@numba.njit
def already_compiled(x):
    return np.sum(x * x)


def recursive(x, depth=3):
    return filled(x) if depth == 0 else recursive(np.sin(x), depth - 1)


def importing(x):
    import math as m

    import numpy.linalg
    from numpy import array

    return numpy.sum(array([m.cos(x[0]), x[1]]))


def annotated(x):
    def inner(a: npt.NDArray[np.float64], k: float | None = None, *b: list[float]) -> np.ndarray:
        return a * a

    return filled(inner(x))


def local_class(x):
    @dataclasses.dataclass
    class Pair:
        a: float
        b: float

        def product(self):
            return math.sin(self.a) * self.b

    return Pair(x[0], x[1]).product()


def local_state(x):
    total, parts, named = 0.0, [], collections.defaultdict(list)

    def add(v):
        nonlocal total
        total += v * v
        parts.append(total)
        named["all"].append(v)

    for v in x:
        add(v)
    return sum(parts) * named["all"][1]


def matching(x):
    match {"kind": "pair", "items": [Vector(x[0], x[1]), x[2]]}:
        case {"kind": str(), "items": [Vector(a=a), last]}:
            return a * last
    return 0.0


def with_context(x):
    with scaled(x) as y, contextlib.nullcontext(2.0) as k:
        return k * filled(y)


MODEL, SLOTTED, ORIGIN = Model(WEIGHTS), Slotted(WEIGHTS), Vector(1.0, 2.0)
SPACE = types.SimpleNamespace(w=WEIGHTS, f=filled, xp=np)
FORWARDING, SETTINGS, BOX = Forwarding(MODEL), Settings(w=WEIGHTS, k=2.0), Box(WEIGHTS)
FUNCTIONS = {"sin": math.sin, "own": filled, "steps": [np.tanh, np.array]}
BY_KEY = {Model: 2.0, filled: 3.0, Key("a"): 5.0, (Link.LOG, 1): 7.0, np.sin: 11.0}
QUEUE = collections.deque([1.0, 2.0])

CASES = {
    "helper": lambda x: filled(x, shift=x),
    "decorated": passing_through(passing_through(filled)),
    "partial": functools.partial(filled, scale=3.0),
    "partial of a library function": functools.partial(np.dot, WEIGHTS),
    "library function": np.sum,
    "bound method": MODEL.loss,
    "callable object": MODEL,
    "compiled method": MODEL.compiled,
    "unbound method": lambda x: Model.loss(MODEL, x),
    "static method": lambda x: MODEL.static(x) * Model.static(-x),
    "class method": lambda x: Model.of(x).loss(x) + MODEL.of(x).total,
    "partial method": lambda x: MODEL.doubled(x),
    "cached property": lambda x: MODEL.squares @ Model(x).squares,
    "slots": lambda x: SLOTTED.weights @ Slotted(x).weights + hasattr(SLOTTED, "unset"),
    "operators": lambda x: abs(x[0] * ORIGIN + Vector(x[1], x[2])) + sum(Vector(*x[:2])),
    "descriptor": lambda x: Described(x * x).value.sum(),
    "typed dict": lambda x: Options(k=x[0])["k"] ** 2,
    "local subclass": local_subclass,
    "id": lambda x: {id(x): x[0], id(MODEL): x[1]}[id(x)] * (id(WEIGHTS) == WEIGHTS_ID),
    "getattr hook": lambda x: FORWARDING.loss(x),
    "dict subclass": lambda x: SETTINGS.w @ x * SETTINGS["k"],
    "namespace": lambda x: SPACE.f(SPACE.xp.array([*x]) * SPACE.w),
    "new namespace": lambda x: types.SimpleNamespace(a=x).a @ x,
    "generic class": lambda x: BOX.item @ Box[float](x).item,
    "enum": lambda x: np.sum(Link.LOG.apply(x) * Link["SQUARE"].apply(x)) * Link(2).value,
    "functions in containers": lambda x: FUNCTIONS["own"](
        FUNCTIONS["steps"][1]([*map(FUNCTIONS["sin"], x)])
    ),
    "objects as keys": lambda x: (
        x[0] * sum(BY_KEY[k] for k in (Model, filled, Key("a"), (Link.LOG, 1), np.sin))
    ),
    "array method": lambda x: WEIGHTS.dot(x),
    "bound array method": WEIGHTS.dot,
    "single dispatch": lambda x: by_type(x) + by_type(x[0]) + by_type("text"),
    "context manager": with_context,
    "memoised table": lambda x: table(3) @ x,
    "numba function": lambda x: already_compiled(x),
    "recursion": recursive,
    "local imports": importing,
    "annotations": annotated,
    "local class": local_class,
    "local state": local_state,
    "match": matching,
    "comprehensions": lambda x: sum({k: math.cos(v) for k, v in enumerate(x)}.values()),
    "reduce": lambda x: functools.reduce(operator.mul, itertools.accumulate(x)),
    "itertools": lambda x: sum(a * b for a, b in itertools.combinations(x, 2)),
    "sorted": lambda x: sorted(x, key=abs)[1] * max(x, key=lambda v: -v),
    "getters": lambda x: operator.itemgetter(1)(x) * operator.attrgetter("rate")(MODEL),
    "copies": lambda x: copy.deepcopy(MODEL).loss(copy.copy(x)) + copy.copy(MODEL).rate,
    "vars": lambda x: vars(MODEL)["weights"] @ x,
    "globals": lambda x: globals()["filled"](x) * globals().get("WEIGHTS")[1],
    "eval": lambda x: eval("math.sin(x[0]) * WEIGHTS[2]"),
    "deque": lambda x: sum(k * v for k, v in zip(QUEUE, x, strict=False)) * len(QUEUE),
    "two lambdas on a line": lambda x: (lambda v: v[0] ** 2)(x) * (lambda v: v[1] ** 3)(x),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    f = CASES[name]
    for x in (X, X[::-1] * 0.7):
        value, gradient = fastad.value_and_grad(f)(x)
        assert_same(value, f(x))
        expected = [slope(f, x, direction) for direction in np.eye(3)]
        np.testing.assert_allclose(gradient, expected, rtol=1e-7, atol=1e-8)


def what_it_is(x):
    kinds = (
        int,
        float,
        Number,
        np.ndarray,
        np.generic,
        np.floating,
        numbers.Real,
        list,
        dict,
        tuple,
    )
    kinds += (collections.abc.Iterable, collections.abc.Mapping, Base, Model, Link, str)
    names = ("__len__", "__iter__", "shape", "dtype", "ndim", "real", "keys", "weights")
    return (
        [isinstance(x, kind) for kind in kinds],
        [type(x) is kind for kind in (float, np.ndarray, np.float64, list, dict, Model)],
        [hasattr(x, name) for name in names],
        getattr(x, "shape", None),
        callable(x),
        [issubclass(type(x), kind) for kind in kinds],
        type(x).__name__,
    )


@pytest.mark.parametrize(
    "x",
    [
        1.5,
        2,
        np.float64(1),
        np.float32(1),
        np.array(1.0),
        X,
        [1.0],
        (1.0,),
        {"a": 1.0},
        MODEL,
        Link.LOG,
        QUEUE,
        SETTINGS.copy(),
        None,
        "text",
    ],
    ids=lambda x: type(x).__name__,
)
def test_introspection_answers_for_the_real_object(x):
    assert fastad.jit(what_it_is)(x) == what_it_is(x)


@pytest.mark.parametrize("route", ["source"], indirect=True)
def test_identity_of_classes():
    f = lambda x: (x.__class__ is np.ndarray, x.dtype.type is np.float64, x[0].__class__.__name__)
    assert fastad.jit(f)(X) == f(X)


SCRIPT = """
import math
import numpy as np
from dataclasses import dataclass

RATE = 2.0

class Line:
    def __init__(self, slope):
        self.slope = slope
    def __call__(self, x):
        return math.exp(self.slope * x)

LINE = Line(0.5)

def f(x):
    out = np.zeros(2)
    out[0] = LINE(x) if x > 0 else -x
    out[1] = RATE * Line(x)(2.0)
    return out.sum()
"""


def test_code_from_exec_is_traced_and_guarded():
    names = {}
    exec(SCRIPT, names)
    g = fastad.grad(names["f"])
    assert g(1.0) == pytest.approx(0.5 * math.exp(0.5) + 4 * math.exp(2))
    assert g(-1.0) == pytest.approx(-1 + 4 * math.exp(-2))
    names["RATE"], names["LINE"].slope = 0.0, 3.0
    assert g(1.0) == pytest.approx(3 * math.exp(3))


def test_source_edited_after_import_is_not_used(tmp_path):
    file, names = tmp_path / "edited.py", {}
    exec(compile("def f(x, k):\n    return x[k] * 2\n", str(file), "exec"), names)
    file.write_text("def f(x, k):\n    return x[k] * 3\n")
    assert fastad.jit(names["f"])(X, 2) == 4.0


def test_modules_are_left_unpatched():
    seen = []
    look = fastad.primitive(lambda: seen.append(type(np.zeros(2))))
    fastad.jit(lambda x: (look(), np.zeros(2) + x))(1.0)
    assert seen == [np.ndarray]
