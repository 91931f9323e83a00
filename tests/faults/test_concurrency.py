"""Threads and processes that trace, compile and call at the same time all get right answers."""

import ast
import functools
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastad
from fastad.capture import rewriting
from fastad_kernels import disk_cache, expressions, locks

x = np.linspace(0.1, 0.9, 101)
can_fork = pytest.mark.skipif(sys.platform != "linux", reason="it forks")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded")


@pytest.fixture
def hurried():
    """Threads take turns a thousand times as often as they usually do."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(5e-6)
    yield
    sys.setswitchinterval(before)


def at_once(count, work):
    barrier = threading.Barrier(count)

    def run(k):
        barrier.wait()
        return work(k)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


POLYNOMIAL = """
def f(x):
    total = np.zeros(len(x))
    for _ in range({terms}):
        total = total * x + 1
    return total.sum() if x[0] > 0 else {terms}.0
"""


def slope_of_polynomial(x, terms):
    return np.polyval(np.polyder(np.ones(terms)), x)


def test_threads_that_trace_and_compile_at_once(define, hurried):
    shared = fastad.grad(define(POLYNOMIAL.format(terms=20)))

    def work(k):
        np.testing.assert_allclose(shared(x[k % 2 :]), slope_of_polynomial(x[k % 2 :], 20))
        with fastad.disable_jit():
            for terms in range(21 + 3 * k, 24 + 3 * k):
                own = fastad.grad(define(POLYNOMIAL.format(terms=terms)))
                np.testing.assert_allclose(own(x), slope_of_polynomial(x, terms))

    at_once(4, work)


def test_threads_that_read_source_leave_the_warning_filters_as_they_were(monkeypatch):
    parse, filters = ast.parse, list(warnings.filters)
    with monkeypatch.context() as patch:
        patch.setattr(ast, "parse", lambda text: (time.sleep(0.02), parse(text))[1])
        at_once(4, lambda k: rewriting._parse(f"read_at_once = {k}"))
    assert warnings.filters == filters


def test_equal_expressions_are_one_object_on_all_threads(hurried):
    made = at_once(4, lambda _: [expressions.constant(k, expressions.INDEX) for k in range(3000)])
    assert all(each == made[0] for each in made)


@pytest.mark.slow
def test_threads_that_also_change_path_fail_and_clear_the_cache(define, hurried, threads):
    half = fastad.primitive(lambda x: np.asarray(x) / 2)

    def f(x, index):
        return np.sum(np.ones(int(half(index[0]))) * x[index[1]]) + np.sum(x * x)

    shared, large = fastad.grad(f), np.linspace(0, 1, 300_000)

    def work(k):
        rng = np.random.default_rng(k)
        for _ in range(40):
            size, place, action = rng.integers([4, 100, 20])
            point = large if rng.random() < 0.3 else x
            if action == 0:
                fastad.clear_cache()
            elif action == 1:
                threads(int(size) + 1)
            elif action == 2:
                with pytest.raises(IndexError):
                    shared(point, np.array([2 * size, 10**6]))
            elif action == 3:
                own = fastad.grad(define(POLYNOMIAL.format(terms=2 + place)))
                np.testing.assert_allclose(own(x), slope_of_polynomial(x, 2 + place))
            expected = 2 * point + size * (np.arange(len(point)) == place)
            np.testing.assert_allclose(shared(point, np.array([2 * size, place])), expected)

    at_once(8, work)


def test_a_callback_may_wait_for_a_thread_that_compiles():
    @fastad.primitive
    def elsewhere(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(fastad.jit(np.negative), x).result(600)

    np.testing.assert_array_equal(fastad.jit(lambda x: elsewhere(x))(x), -x)


def cubic(x):
    return np.sum(x**3)


def in_a_child(work):
    """Return a forked child's status. It is ended if it hangs."""

    def run():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(work).result()

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join(300)
    child.kill()
    return child.exitcode


@can_fork
def test_a_fork_while_another_thread_holds_each_lock(define):
    fastad.grad(cubic)(x)
    holds = threading.Event()

    def hold():
        with locks.COMPILER, locks.LLVM, locks.SOURCE, locks.TABLES:
            holds.set()
            time.sleep(0.2)

    def work():
        fresh = define("def f(x):\n    return np.sum(x**3)\n")
        np.testing.assert_allclose(fastad.grad(fresh)(x), 3 * x**2)

    threading.Thread(target=hold).start()
    holds.wait()
    assert in_a_child(work) == 0


@can_fork
@pytest.mark.slow
def test_forks_while_other_threads_compile_and_run(define, hurried, threads):
    threads(3)
    stop, large = threading.Event(), np.linspace(0, 1, 300_000)

    def work(terms):
        own = fastad.grad(define(POLYNOMIAL.format(terms=terms)))
        np.testing.assert_allclose(own(x[:terms]), slope_of_polynomial(x[:terms], terms))
        np.testing.assert_allclose(fastad.grad(cubic)(large), 3 * large**2)

    def keep_busy(step):
        while not stop.is_set():
            step()

    sizes = iter(range(10, 10**6))
    work(9)
    with ThreadPoolExecutor(2) as pool:
        steps = lambda: work(next(sizes)), lambda: fastad.grad(cubic)(large)
        busy = [pool.submit(keep_busy, step) for step in steps]
        try:
            assert [in_a_child(functools.partial(work, 40 + k)) for k in range(12)] == [0] * 12
        finally:
            stop.set()
    assert [each.exception() for each in busy] == [None, None]


POOLS = """
import multiprocessing, sys
import numpy as np
import fastad

def loss(x):
    return np.sum(x**3)

@fastad.grad
def decorated(x):
    return np.sum(x**3)

if __name__ == "__main__":
    fastad.set_num_threads(2)
    points = [np.linspace(0, k, 200_000) for k in range(6)]
    decorated(points[0])
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        for f in (fastad.grad(loss), decorated):
            np.testing.assert_allclose(pool.map(f, points), 3 * np.square(points))
    print("done")
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_pools_of_processes(method, start, finish, tmp_path):
    assert finish(start(POOLS, method, FASTAD_CACHE_DIR=str(tmp_path / "cache"))) == ["done"]


AT_EXIT = """
import atexit, itertools, threading
import numpy as np
import fastad

f, has_run = fastad.grad(lambda x: np.sum(np.sin(x))), threading.Barrier(3)

def call(sizes):
    f(np.ones(next(sizes)))
    has_run.wait()
    for size in sizes:
        f(np.ones(size))

fastad.set_num_threads(2)
for sizes in (itertools.repeat(1_000_000), itertools.cycle(range(1, 60))):
    threading.Thread(target=call, args=[sizes], daemon=True).start()
atexit.register(lambda: print(fastad.grad(lambda x: x * x)(3.0)))
has_run.wait()
"""


@pytest.mark.slow
def test_exit_while_daemon_threads_run_and_compile(start, finish, tmp_path):
    for k in range(4):
        assert finish(start(AT_EXIT, FASTAD_CACHE_DIR=str(tmp_path / str(k)))) == ["6.0"]


# Each compiles the same functions, once it is told to, and perhaps meets with an accident.
CACHING = """
import os, resource, signal, sys
import numpy as np
import fastad

gradient = fastad.grad(lambda x: np.sum(x**3))
print("ready", flush=True)
accident = input()
if accident == "full disk":
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
if accident == "killed":
    # The system ends a process at the moment when its file passes the limit.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
for n in (3, 4, 5):
    np.testing.assert_allclose(gradient(np.arange(n, dtype=float)), 3 * np.arange(n) ** 2)
print(fastad.cache_info().compiles)
"""


@pytest.fixture
def caching(start, tmp_path):
    def caching(*accidents):
        variables = {"FASTAD_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
        processes = [start(CACHING, **variables) for _ in accidents]
        assert [x.stdout.readline() for x in processes] == ["ready\n"] * len(processes)
        for process, accident in zip(processes, accidents, strict=True):
            print(accident, file=process.stdin, flush=True)
        return processes

    return caching


def endings(folder):
    return [x.suffix for x in (folder / "code").iterdir()]


@can_fork
@pytest.mark.slow
def test_processes_that_race_on_one_cache(caching, finish, tmp_path):
    assert sum(int(*finish(process)) for process in caching("", "", "", "")) >= 3
    assert set(endings(tmp_path)) == {disk_cache.ENTRY}
    assert finish(*caching("")) == ["0"]


@can_fork
@pytest.mark.slow
def test_a_full_disk_and_a_process_killed_while_writing(caching, finish, tmp_path):
    assert finish(*caching("full disk")) == ["3"]
    assert endings(tmp_path) == []
    finish(*caching("killed"), status=-signal.SIGXFSZ)
    assert endings(tmp_path) == [disk_cache.DRAFT]
    assert finish(*caching("")) == ["3"]
    assert finish(*caching("")) == ["0"]


@can_fork
def test_a_reader_sees_only_whole_entries_while_writers_race_and_are_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTAD_CACHE_DIR", str(tmp_path))
    versions = [bytes([k]) * 200_000 for k in range(3)]
    disk_cache.store("key", versions[0])

    def write(contents):
        while True:
            disk_cache.store("key", contents)

    context = multiprocessing.get_context("fork")
    for contents in versions[1:]:
        writers = [context.Process(target=write, args=[contents], daemon=True) for _ in "ab"]
        try:
            for writer in writers:
                writer.start()
            while (found := disk_cache.load("key")) != contents:
                assert found in versions
            assert all(disk_cache.load("key") == contents for _ in range(30))
        finally:
            for writer in writers:
                os.kill(writer.pid, signal.SIGKILL)
                writer.join()
        assert disk_cache.load("key") == contents
