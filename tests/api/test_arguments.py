"""What may go in, and what comes out."""

import collections
import copy
import dataclasses
import enum
import functools
import inspect
import pickle
import types
import typing

import numpy as np
import pandas as pd
import pytest

import fastad
from oracle import assert_same
from refusals import refused

pytestmark = pytest.mark.usefixtures("interpreted")

X = np.array([1.0, 2.0, 3.0])
Pair = collections.namedtuple("Pair", "w b")


class Typed(typing.NamedTuple):
    w: np.ndarray
    b: float = 0.0

    def loss(self):
        return np.sum(self.w**2) * self.b


@dataclasses.dataclass
class Plain:
    w: np.ndarray
    b: float = 1.0


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    w: np.ndarray
    b: float


class Mode(enum.IntEnum):
    FAST = 1


@dataclasses.dataclass
class Derived(Plain):
    name: str = "layer"
    mode: Mode = Mode.FAST
    activation: typing.Callable = np.tanh
    history: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        assert self.b > 0

    @functools.cached_property
    def squares(self):
        return self.w**2


RECORDS = [Pair, Typed, Plain, Frozen, Derived]


def loss(p):
    return np.sum(p.w**2) * p.b


def assert_record(record, kind, w, b):
    assert type(record) is kind
    assert_same((record.w, record.b), (w, b))


@pytest.mark.parametrize("kind", RECORDS)
def test_derivatives_and_results_are_instances_of_the_real_class(kind):
    p = kind(X, 2.0)
    assert_record(fastad.grad(loss)(p), kind, 4 * X, 14.0)
    assert_record(fastad.jacfwd(loss)(p), kind, 4 * X, 14.0)
    assert_record(fastad.vjp(loss, p)[1](1.0)[0], kind, 4 * X, 14.0)
    assert_record(fastad.hvp(loss)(p, kind(np.ones(3), 1.0)), kind, 4 + 2 * X, 12.0)
    assert_record(fastad.hessian(loss)(p).w, kind, 4 * np.eye(3), 2 * X)
    assert_record(fastad.jit(lambda x: kind(2 * x, x[0]))(X), kind, 2 * X, 1.0)
    assert_record(fastad.jvp(lambda x: kind(x * x, x[0]), (X,), (X,))[1], kind, 2 * X * X, 1.0)
    assert_record(fastad.vmap(lambda x: kind(x * X, 2.0))(X), kind, np.outer(X, X), np.full(3, 2.0))


@pytest.mark.parametrize("kind", RECORDS)
def test_record_that_is_passed_through_is_fresh(kind):
    p = kind(X.copy(), 2.0)
    result = fastad.jit(lambda p: p)(p)
    assert_record(result, kind, X, 2.0)
    assert not np.shares_memory(result.w, p.w)


def test_helpers_of_records():
    def f(p, t):
        p, t = dataclasses.replace(p, b=p.b**2), t._replace(b=3.0)
        return loss(Plain(**dataclasses.asdict(p))) + Typed(**t._asdict()).loss()

    gp, gt = fastad.grad(f, (0, 1))(Frozen(X, 2.0), Typed(X))
    assert_record(gp, Frozen, 8 * X, 56.0)
    assert_record(gt, Typed, 6 * X, 0.0)


def test_labels_in_a_record_are_kept():
    gradient = fastad.grad(lambda p: np.sum(p.activation(p.w)))(Derived(X, name="other"))
    assert (gradient.name, gradient.mode, gradient.activation) == ("other", Mode.FAST, np.tanh)


def test_cached_property_keeps_its_derivative():
    p = Derived(X)
    assert_same(p.squares, X * X)
    assert_same(fastad.grad(lambda p: p.squares.sum())(p).w, 2 * X)


def test_attribute_derived_from_the_fields_does_not_lose_its_derivative_quietly():
    @dataclasses.dataclass
    class Scale:
        log: float

        def __post_init__(self):
            self.value = np.exp(self.log)

    assert fastad.jvp(lambda x, s: x * s.value, (2.0, Scale(0.0)), (3.0, None)) == (2.0, 3.0)
    with refused("Scale.value is not a field", "s.value"):
        fastad.grad(lambda s: s.value)(Scale(0.0))


@pytest.mark.parametrize(
    "kind", [dict, collections.OrderedDict, functools.partial(collections.defaultdict, float)]
)
def test_gradient_has_the_structure_of_nested_containers(kind):
    tree = kind(z=[1.0, (X, None)], a=kind(k=np.float32(2), unused=np.ones((2, 0))))
    gradient = fastad.grad(lambda t: t["z"][0] * t["a"]["k"] * t["z"][1][0].sum())(tree)
    assert type(gradient) is type(gradient["a"]) is type(tree)
    assert list(gradient) == ["z", "a"]
    assert type(gradient["z"]) is list
    assert gradient["z"][1][1] is None
    assert_same(gradient, {"z": [12.0, np.full(3, 2.0)], "a": [np.float32(6), np.ones((2, 0))]})


@pytest.mark.parametrize("size", [3, 100])
@pytest.mark.parametrize("kind", [float, int, np.float64])
@pytest.mark.parametrize("container", [list, tuple])
def test_gradient_of_a_flat_sequence_is_one(size, kind, container):
    for start in (0, 1):
        numbers = container(map(kind, range(start, start + size)))
        gradient = fastad.grad(lambda x: np.sum(np.asarray(x) ** 2) + x[0])(numbers)
        assert type(gradient) is container
        assert list(gradient) == [2 * x + (k == 0) for k, x in enumerate(numbers)]


@pytest.mark.parametrize(
    "x", [2.0, 2, np.float64(2), np.float32(2), np.array(2.0), np.array([[2]], np.float32)]
)
def test_gradient_has_the_shape_and_dtype_of_its_argument(x):
    gradient = fastad.grad(lambda x: np.sum(x * x * np.float64(1.5)))(x)
    assert isinstance(gradient, np.ndarray if isinstance(x, np.ndarray) else np.generic)
    assert_same(gradient, x * 3.0)


def unaligned(a):
    raw = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    raw[...] = a
    return raw


def read_only(a):
    a.flags.writeable = False
    return a


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "permuted": lambda a: np.ascontiguousarray(a.transpose(1, 2, 0)).transpose(2, 0, 1),
    "reversed": lambda a: a[::-1, :, ::-1],
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "broadcast": lambda a: np.broadcast_to(a[0], a.shape),
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "swapped Fortran": lambda a: np.asfortranarray(a.astype(a.dtype.newbyteorder())),
    "unaligned": unaligned,
    "read-only": read_only,
    "record field": lambda a: np.rec.fromarrays([a > 0, a], names="flag,x")["x"],
}


def weighted(a):
    return np.sum(a.reshape(-1) ** 2 * np.arange(a.size))


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_layout_after_a_dense_call(name):
    dense, f = np.arange(24.0).reshape(2, 3, 4), fastad.value_and_grad(weighted)
    for a in (dense, LAYOUTS[name](dense.copy()), dense):
        assert_same(f(a), (weighted(a), 2 * a * dense))


def test_memory_map_and_structured_array(tmp_path):
    mapped = np.memmap(tmp_path / "data", float, "w+", shape=3)
    mapped[:] = X
    table = np.array([(1, 2.0), (3, 4.0)], [("n", "i2"), ("x", ">f8")])
    gradient = fastad.grad(lambda m, t: m @ m * (t["x"] @ t["n"]))(mapped, table)
    assert type(gradient) is np.ndarray
    assert_same(gradient, 28 * X)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make", [lambda a: np.ma.masked_equal(a, 2), np.matrix])
def test_array_with_other_rules_is_refused_after_a_plain_one(make):
    f = fastad.jit(lambda a: np.sum(a * a))
    f(np.outer(X, X))
    with refused("does not follow the rules", ""):
        f(make(np.outer(X, X)))


def test_mask_made_inside_is_not_dropped():
    f = lambda a: np.sum(np.ma.masked_equal(a, 2) * a) + np.ma.masked_less(a, 2).mean()
    assert fastad.jit(f)(X) == f(X)
    with refused("no derivative rule", "masked"):
        fastad.grad(f)(X)


def test_data_frame_is_read_from():
    frame = pd.DataFrame({"a": X, "b": X**2, "name": list("uvu")})

    def f(w, frame):
        numbers = frame[["a", "b"]]
        products = numbers @ w + numbers.dot(w) + np.dot(numbers, w) + numbers.values @ w
        return np.sum(products * (frame["name"] == "u")) / frame.shape[0]

    assert_same(fastad.grad(f)(np.ones(2), frame), np.array([16.0, 40.0]) / 3)


def test_results_share_no_memory():
    captured = np.ones(3)

    def f(x):
        y = x * 2
        return x, x[::-1], captured, y, y, np.zeros(3), [{1}]

    first, second = fastad.jit(f)(X), fastad.jit(f)(X)
    arrays = [X, captured, *first[:-1], *second[:-1]]
    assert all(type(a) is np.ndarray and a.flags.writeable for a in arrays)
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])
    assert first[-1] == second[-1]
    assert first[-1][0] is not second[-1][0]


def test_results_that_are_not_numbers():
    def f(x):
        made = collections.defaultdict(list, a=[x]), collections.Counter("aab")
        return None, f"at {x}", Mode.FAST, np.sin, types.SimpleNamespace(x=x), x > 0, *made

    for x in (1.0, -1.0):
        assert fastad.jit(f)(x) == f(x)
    assert fastad.jit(f)(1.0)[-2].default_factory is list


def test_returned_closure_has_the_values_of_its_call():
    make = fastad.jit(lambda a: lambda x: np.sum(a * x) + X[0])
    first, second = make(2.0), make(3.0)
    assert (first(X), second(X), fastad.grad(second)(1.0)) == (13.0, 19.0, 3.0)


def test_result_that_cannot_be_rebuilt_is_refused():
    with refused("generator", ""):
        fastad.jit(lambda x: (v for v in x))(X)


def test_keywords_flags_and_strings():
    def f(x, *rest, kind="square", flip=False, self=1.0, **more):
        y = x**2 if kind == "square" else x**3
        return (-y if flip else y) * self + sum(rest) + more.get("f", 0.0) * x

    g = fastad.grad(f)
    results = g(2.0), g(2.0, 1.0, kind="cube"), g(2.0, flip=True, self=2.0), g(2.0, f=1.0)
    assert results == (4.0, 12.0, -8.0, 5.0)


@pytest.mark.parametrize(
    ("f", "x", "cause"),
    [
        (lambda x: x, X, r"shape \(3,\)"),
        (lambda x: x[:1], X, r"shape \(1,\)"),
        (lambda x: (x[0], x[1]), X, "tuple"),
        (lambda x: None, X, "NoneType"),
        (np.sum, np.arange(3), "int64"),
        (np.sum, X > 0, "bool"),
        (lambda p: p["w"][0], {"w": X, "i": np.arange(2)}, "int64"),
        (lambda x: 1.0, "text", "str"),
        (lambda x: 1.0, True, "bool"),
        (lambda p: p.w, types.SimpleNamespace(w=1.0), "SimpleNamespace"),
        (lambda p: p[0].w, [types.SimpleNamespace(w=1.0)], "SimpleNamespace"),
    ],
)
def test_what_has_no_gradient_raises_type_error(f, x, cause):
    with pytest.raises(TypeError, match=rf"(?s){cause}.*test_arguments\.py"):
        fastad.grad(f)(x)


@pytest.mark.parametrize("x", [X.astype(str), X.astype(object)])
def test_unsupported_dtype_is_named(x):
    with pytest.raises((TypeError, fastad.UnsupportedError), match=r"<U|object"):
        fastad.grad(lambda x: np.sum(abs(x)))(x)


@fastad.jit(device=None)
def documented(x, k=2.0):
    """Scale."""
    return x * k


def test_compiled_function_looks_like_its_original():
    assert (documented.__name__, documented.__doc__) == ("documented", "Scale.")
    assert str(inspect.signature(documented)) == "(x, k=2.0)"
    assert pickle.loads(pickle.dumps(documented)) is documented
    for duplicate in (copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))):
        assert duplicate(fastad.grad(documented, 1))(3.0, 2.0) == 3.0


def test_bad_options():
    with pytest.raises(TypeError, match="expected a function"):
        fastad.grad(X)
    with pytest.raises(TypeError, match="argnums=1"):
        fastad.grad(np.sin, 1)(1.0)
    with pytest.raises(ValueError, match="twice"):
        fastad.grad(np.sin, (0, -1))(1.0)
    with pytest.raises(TypeError, match="pair"):
        fastad.grad(np.sin, has_aux=True)(1.0)
    with pytest.raises(ValueError, match="unknown device"):
        fastad.jit(device="abacus")
