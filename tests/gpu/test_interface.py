"""The public interface on a GPU, held to plain NumPy and to derivatives worked on paper."""

import dataclasses
import logging
import pickle
import re
import types
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import fastad
from fastad_kernels.cuda import foreign, transfers
from gpu.host_device import needs_coroutines

random = np.random.default_rng(0)
X, W = random.normal(size=(70, 3)), random.normal(size=3)
V = random.normal(size=70)


def loss(w, x):
    return np.sum(np.sin(x @ w))


def slope(w, x):
    return np.cos(x @ w) @ x


def double(x):
    return x + x


def fetch(array):
    assert foreign.is_on_gpu(array), f"a {type(array).__name__} has left the GPU"
    return transfers.download(foreign.describe(array))


def exported(array, **changes):
    """Another library's array, of which nothing is known but the interface."""
    interface = array.__cuda_array_interface__ | changes
    return types.SimpleNamespace(__cuda_array_interface__=interface, memory=array)


def here(text):
    return rf"(?s){text}.*{re.escape(__file__)}"


def test_numpy_goes_in_and_comes_out(device):
    value, gradient = fastad.value_and_grad(fastad.jit(loss, device="cuda"))(W, X)
    assert (type(value), type(gradient)) == (np.float64, np.ndarray)
    assert_allclose(value, loss(W, X))
    assert_allclose(gradient, slope(W, X))


def test_results_stay_with_the_arguments(device):
    for x in device.to_device(X), exported(device.to_device(X)):
        value, gradient = fastad.value_and_grad(loss)(W, x)
        assert_allclose(fetch(value), loss(W, X), strict=True)
        assert_allclose(fetch(gradient), slope(W, X))


@needs_coroutines
def test_a_call_that_fits_neither_copies_nor_waits(host):
    step = fastad.jit(lambda w, x, rate, k: w - rate * k * fastad.grad(loss)(w, x))
    w, x, wanted = host.to_device(W), exported(host.to_device(X)), W
    for k in range(5):
        if k == 2:
            before = host.waits, host.uploads, fastad.cache_info()
        w, wanted = step(w, x, 0.01 / (k + 1), k), wanted - 0.01 / (k + 1) * k * slope(wanted, X)
    assert (host.waits, host.uploads, fastad.cache_info()) == before
    assert_allclose(fetch(w), wanted)


@needs_coroutines
def test_tracing_copies_only_what_python_needs(host):
    f = fastad.jit(lambda x, names, k: x * len(names[int(k[0])]))
    x, names = host.to_device(V), {0: "a", 1: "abc"}
    fastad.explain(f, x, names, host.to_device(np.array([1])))
    assert host.waits == 1
    for k in 1, 0, 1:
        assert_array_equal(fetch(f(x, names, host.to_device(np.array([k])))), V * len(names[k]))


def test_one_function_serves_both_devices(device):
    f = fastad.jit(double)
    for _ in range(2):
        assert type(f(V)) is np.ndarray
        assert_array_equal(fetch(f(device.to_device(V))), 2 * V)


@dataclasses.dataclass
class Model:
    weights: dict
    shift: float


DATA = None


def test_arrays_in_containers_closures_and_globals(device, monkeypatch):
    scales = [device.to_device(V)]
    f = fastad.grad(lambda m: np.sum(scales[0] * (DATA @ m.weights["w"] + m.shift)))
    for factor in 1, 2:
        monkeypatch.setitem(globals(), "DATA", device.to_device(factor * X))
        gradient = f(Model({"w": W}, 0.5))
        assert_allclose(fetch(gradient.weights["w"]), factor * V @ X)
        assert_allclose(fetch(gradient.shift), V.sum())


@pytest.mark.parametrize(
    "cut",
    [
        lambda x: x.T,
        lambda x: x[::-2, 1:],
        lambda x: x[:0],
        lambda x: x[3, 1, ...],
        lambda x: x[:, None, 1],
    ],
)
def test_any_layout_is_read_and_written(device, cut):
    def bump(x):
        before = x + 0
        x += 1
        return before

    x, wanted = device.to_device(X), X.copy()
    assert_array_equal(fetch(fastad.jit(bump)(exported(cut(x)))), bump(cut(wanted)), strict=True)
    assert_array_equal(fetch(x), wanted)


@needs_coroutines
def test_a_transposed_array_is_not_packed(host, monkeypatch):
    x, given = host.to_device(X).T, []
    launch = host.launch
    monkeypatch.setattr(host, "launch", lambda *args: given.extend(args[3]) or launch(*args))
    assert_array_equal(fetch(fastad.jit(double)(x)), 2 * X.T)
    assert host.address(x) in given


def test_a_misaligned_array(device):
    memory = device.to_device(np.frombuffer(b"\0" + V.tobytes(), np.uint8))
    address = device.address(memory) + 1
    x = exported(memory, data=(address, False), typestr="<f8", shape=V.shape)
    assert_array_equal(fetch(fastad.jit(double)(x)), 2 * V)


def _add_into(out, x):
    out += x


@pytest.mark.parametrize("on_gpu", [(), (0,), (1,)])
def test_writes_reach_the_host_or_the_gpu(device, on_gpu):
    out, x = (device.to_device(V) if k in on_gpu else V.copy() for k in range(2))
    for _ in range(2):
        fastad.jit(_add_into, device="cuda")(out, x)
    assert_allclose(fetch(out) if 0 in on_gpu else out, 3 * V)


def test_writes_that_cannot_be_made(device):
    x, f = device.to_device(np.append(V, V)), fastad.jit(_add_into)
    f(x[:70], x[70:])
    with pytest.raises(fastad.UnsupportedError, match=here("overlaps")):
        f(x[:70], x[1:71])
    with pytest.raises(ValueError, match="read-only"):
        f(exported(x[:70], data=(device.address(x), True)), x[70:])
    assert_array_equal(fetch(x), np.append(2 * V, V))


@pytest.mark.parametrize(
    "dtype", [np.complex128, np.complex64, np.float16, ml_dtypes.bfloat16, np.int8, np.bool_]
)
def test_dtypes(device, dtype):
    values = (10 * V + 1j * V[::-1] if np.dtype(dtype).kind == "c" else 10 * V).astype(dtype)
    f = lambda x, y: (x[::-1] + y, x[3])
    wanted = f(values, values[5])
    for got, expected in zip(fastad.jit(f, device="cuda")(values, values[5]), wanted, strict=True):
        assert type(got) is type(expected)
        assert_array_equal(got, expected, strict=True)
    got = fastad.jit(f)(transfers.upload(device, values), values[5])
    for each, expected in zip(got, wanted, strict=True):
        assert_array_equal(fetch(each), expected, strict=True)


def test_a_result_whose_size_depends_on_the_data(device):
    f = fastad.jit(lambda x: x[x.real > 0])
    for values in V + 1j, -abs(V) + 1j:
        assert_array_equal(fetch(f(device.to_device(values))), values[values.real > 0], strict=True)


TRANSFORMS = {
    "grad": fastad.grad,
    "jit": fastad.jit,
    "hessian": fastad.hessian,
    "vmap": fastad.vmap,
    "checkpoint": fastad.checkpoint,
    "caller": lambda f: fastad.jit(lambda x: f(x) + 1),
    "pickled": lambda f: pickle.loads(pickle.dumps(fastad.grad(f))),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_a_transform_keeps_the_device(transform):
    for device, wanted in ("cuda", "cuda"), ("cpu", "cpu"), (None, "cpu"):
        assert fastad.explain(transform(fastad.jit(device=device)(np.sum)), W).device == wanted


def test_the_outermost_device_wins():
    on_cpu, on_gpu = (fastad.jit(double, device=name) for name in ("cpu", "cuda"))
    assert_array_equal(fastad.jit(on_gpu, device="cpu")(W), 2 * W)
    assert fastad.explain(fastad.jit(on_cpu, device="cuda"), W).device == "cuda"
    with pytest.raises(fastad.UnsupportedError, match=here("one that is for the GPU")):
        fastad.jit(lambda x: on_cpu(x) + on_gpu(x))(W)


def test_the_cpu_refuses_an_array_on_a_gpu(device):
    with pytest.raises(fastad.UnsupportedError, match=here("device='cpu'")):
        fastad.jit(double, device="cpu")(device.to_device(V))


@needs_coroutines
def test_a_pullback_keeps_the_device(host):
    _, pullback = fastad.vjp(fastad.jit(np.sin, device="cuda"), V)
    before = host.launches
    (pulled,) = pullback(V)
    assert type(pulled) is np.ndarray and host.launches > before
    assert_allclose(pulled, np.cos(V) * V)


@needs_coroutines
def test_a_pullback_with_nothing_stored_keeps_the_device(host):
    _, pullback = fastad.vjp(double, host.to_device(V))
    before = host.launches
    assert_array_equal(pullback(V)[0], 2 * V)
    assert host.launches > before


def test_print_under_vmap_and_logging(device, capsys, caplog):
    logger = logging.getLogger(__name__)

    def f(x):
        print(x)
        return x + 1

    def g(x):
        logger.warning("sum %.1f", x.sum())
        return fastad.vmap(f)(x)

    for values in np.arange(70.0), -np.arange(1.0, 71):
        assert_array_equal(fetch(fastad.jit(g)(device.to_device(values))), values + 1)
        assert capsys.readouterr().out.split() == list(map(str, values))
    assert caplog.messages == ["sum 2415.0", "sum -2485.0"]


def test_linear_functions_ignore_later_edits(device):
    x, cube = device.to_device(V), lambda x: x * x * x
    (_, pullback), (_, push) = fastad.vjp(cube, x), fastad.linearize(cube, x)
    x[...] = 0
    assert_allclose(fetch(pullback(V)[0]), 3 * V**3)
    assert_allclose(fetch(push(device.to_device(V))), 3 * V**3)


def test_check_grads(device):
    fastad.check_grads(loss, (exported(device.to_device(W)), device.to_device(X)))
    wrong = lambda w: np.sum(w * fastad.stop_gradient(w))
    with pytest.raises(AssertionError, match="wrong derivative"):
        fastad.check_grads(wrong, (device.to_device(W),))


@needs_coroutines
def test_check_grads_checks_the_gpus_code(host):
    host.tamper = lambda text: text.replace("fadd", "fsub")
    with pytest.raises(AssertionError, match="differs from plain Python"):
        fastad.check_grads(fastad.jit(lambda x: x + 1, device="cuda"), (W,))


def test_disable_jit_leaves_results_where_they_would_be(device):
    def f(z):
        z *= 2
        return z[::2], z.sum()

    z = device.to_device(V + 1j)
    with fastad.disable_jit():
        part, total = fastad.jit(f)(z)
        assert type(fastad.jit(f, device="cuda")(V + 1j)[1]) is np.complex128
    assert_array_equal(fetch(z), 2 * (V + 1j))
    assert_array_equal(fetch(part), 2 * (V + 1j)[::2])
    assert_allclose(fetch(total), 2 * (V + 1j).sum())


def test_print_and_raise(device, capsys):
    def f(x):
        print(f"largest {x.max():.3f}")
        if x[0] > 100:
            raise KeyError(x[0])
        return double(x)

    for values in V, -V:
        assert_array_equal(fetch(fastad.jit(f)(device.to_device(values))), 2 * values)
        assert capsys.readouterr().out == f"largest {values.max():.3f}\n"
    with pytest.raises(KeyError, match="200"):
        fastad.jit(f)(device.to_device(np.full(70, 200.0)))


def test_an_operation_with_no_gpu_form(device):
    def f(x):
        return scipy.special.struve(0, x)

    with pytest.raises(fastad.UnsupportedError, match=r"(?s)no form for the GPU.*struve\(0, x\)"):
        fastad.jit(f)(device.to_device(V))


def test_errors_leave_the_device_usable(device):
    f, x = fastad.jit(lambda x, k: x[k]), device.to_device(V)
    for _ in range(2):
        with pytest.raises(IndexError, match=here("index 70 is out of bounds")):
            f(x, device.to_device(np.arange(1, 71)))
        with pytest.raises(MemoryError, match=here("memory")):
            fastad.jit(lambda x: np.arange(2**46) * x[0])(x)
        assert_array_equal(fetch(f(x, device.to_device(np.arange(70)))), V)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"stream": 0}, "stream 0"),
        ({"mask": object()}, "mask"),
        ({"typestr": ">f8"}, ">f8"),
        ({"typestr": "<M8[s]"}, "datetime64"),
        ({"strides": (8, 8)}, "strides"),
    ],
)
def test_arrays_that_are_refused_even_where_a_trace_exists(device, changes, cause):
    f, x = fastad.jit(double), device.to_device(V)
    f(x)
    with pytest.raises(fastad.UnsupportedError, match=here(cause)):
        f(exported(x, **changes))


def test_a_callback_that_changes_an_input_is_noticed(device):
    class Log:
        def __init__(self):
            self.scale, self.spoils = device.to_device(W), False

        def __str__(self):
            self.scale = self.scale + 1 if self.spoils else self.scale
            return "log"

    log = Log()
    note = fastad.primitive(lambda log: None if str(log) else 0)
    f = fastad.jit(lambda w, log: (note(log), w * log.scale)[1])
    for _ in range(3):
        assert_array_equal(fetch(f(W, log)), W * W)
    log.spoils = True
    with pytest.raises(fastad.UnsupportedError, match="changed a variable or an array"):
        f(W, log)


def test_concurrent_callers(device):
    f, x = fastad.grad(lambda w, x: loss(w, x) + 1), device.to_device(X)
    with ThreadPoolExecutor(4) as pool:
        for k, got in enumerate(pool.map(lambda k: fetch(f(k * W, x)), range(24))):
            assert_allclose(got, slope(k * W, X))
