"""An exception can arrive between any two steps of a trace or a compile, and harms no later call.

`tests/compiler/test_interruption.py` stops compiled loops.
"""

import contextlib
import itertools
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastad
from fastad.capture import rewriting
from fastad_kernels.cpu import native

x = np.linspace(0.1, 0.9, 5)


def interrupted_at(step, is_wanted, f, *args):
    """Raise where a signal's handler can: on entering a function, or on return from one in C."""
    steps = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and is_wanted(frame) and next(steps) == step:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        f(*args)
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(None)
    return None if next(steps) <= step else "dropped by a finaliser"


def in_a_context(frame):
    return frame.f_globals is vars(contextlib) or frame.f_code.co_name in ("__enter__", "__exit__")


def assert_unharmed(error):
    """A shell keeps the last traceback, and so frees its frames in the middle of a later trace."""
    errors = [error]
    del error

    @fastad.primitive
    def forget():
        errors.clear()
        return 2.0

    slope = fastad.grad(lambda x: np.sum(np.sin(x) * forget() * x))(x)
    assert type(slope) is np.ndarray
    np.testing.assert_allclose(slope, 2 * (np.sin(x) + x * np.cos(x)))


def small(x):
    return np.sum(np.sin(x)) if x[0] > 0 else 0.0


def looping(x):
    total = 0.0
    for k in range(20):
        total = 0.5 * total + (x[k % 5] if total < 1 else 0.1)
    return total


def sweep(f, steps, is_wanted):
    expected = fastad.grad(f)(x)
    for count, step in enumerate(steps):
        fastad.clear_cache()
        errors = [interrupted_at(step, is_wanted, fastad.grad(f), x)]
        if errors[0] is None:
            return count
        assert_unharmed(errors.pop())
        np.testing.assert_array_equal(fastad.grad(f)(x), expected)


def test_ctrl_c_on_entering_or_leaving_a_context_of_a_trace():
    with fastad.disable_jit():
        assert sweep(small, itertools.chain(range(30), itertools.count(30, 41)), in_a_context) > 35


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_anywhere_in_a_trace():
    with fastad.disable_jit():
        assert sweep(small, itertools.count(), in_a_context) > 300
        assert sweep(looping, itertools.count(0, 397), lambda frame: True) > 50


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_anywhere_in_a_compile():
    def near_a_lock(frame):
        return frame.f_globals.get("__name__") in (
            "threading",
            native.__name__,
            "fastad.api.dispatch",
            "fastad.capture.recovery",
            "fastad_kernels.locks",
        )

    assert sweep(small, itertools.count(), near_a_lock) > 30
    assert sweep(small, itertools.count(0, 2999), lambda frame: True) > 10
    with ThreadPoolExecutor(1) as other:
        np.testing.assert_allclose(other.submit(fastad.jit(np.cbrt), x).result(600), np.cbrt(x))


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal to one thread")
def test_ctrl_c_does_not_wait_for_llvm_whose_work_is_kept(monkeypatch, tmp_path):
    f = fastad.jit(lambda x: np.sum(x[1:] * x[:-1] - x[2]))
    fastad.jit(np.negative)(x)
    monkeypatch.setenv("FASTAD_CACHE_DIR", str(tmp_path))
    caught, object_code, compiled = threading.Event(), native._object_code, []

    def slowly(*args):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        compiled.append(caught.wait(600))
        return object_code(*args)

    monkeypatch.setattr(native, "_object_code", slowly)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            f(x)
    finally:
        caught.set()
        signal.signal(signal.SIGINT, handler)
    assert f(x) == pytest.approx(f.__wrapped__(x))
    assert compiled == [True]


def stoppable(x):
    try:
        for _ in range(3):
            x = np.sin(x)
    except KeyboardInterrupt:
        pass
    return x


def test_a_handler_that_catches_ctrl_c_while_tracing_is_not_compiled_in():
    def in_the_loop(frame):
        return frame.f_code.co_name == "bind_all"

    with fastad.disable_jit():
        assert isinstance(interrupted_at(1, in_the_loop, fastad.jit(stoppable), x), BaseException)
        np.testing.assert_allclose(fastad.jit(stoppable)(x), stoppable(x))


def test_nor_is_one_in_code_without_source(monkeypatch):
    monkeypatch.setattr(rewriting, "use_source", False)
    fastad.clear_cache()
    pending = [signal.SIGINT]

    def press_ctrl_c(frame, event, argument):
        if frame.f_code.co_name == "bind_all" and pending:
            signal.raise_signal(pending.pop())

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with fastad.disable_jit():
            sys.setprofile(press_ctrl_c)
            with pytest.raises(KeyboardInterrupt):
                fastad.jit(stoppable)(x)
            np.testing.assert_allclose(fastad.jit(stoppable)(x), stoppable(x))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, handler)


class Unusual(BaseException):
    pass


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, StopIteration, Unusual])
def test_any_exception_from_a_callback_reaches_the_caller_and_frees_its_locks(error):
    lock, raised = threading.Lock(), error("from the callback")

    @fastad.primitive(result_like=1.0)
    def fussy(total):
        if total > 100:
            raise raised
        return 1.0

    def f(x):
        total = 0.0
        for k in range(20):
            total += x[k % 5] * fussy(fastad.stop_gradient(total))
        return total

    def locked(x):
        with lock:
            return f(x)

    for gradient in map(fastad.grad, (f, locked)):
        for _ in range(2):
            with pytest.raises(error) as caught:
                gradient(100 * x)
            assert caught.value is raised and not lock.locked()
            np.testing.assert_array_equal(gradient(x), 4)
