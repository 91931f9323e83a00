"""Past a limit a function is refused, with its line and a way out. Below, costs are linear."""

import re
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import fastad
from fastad.api import dispatch
from fastad.capture import limits
from fastad.compiler import pipeline

pytestmark = pytest.mark.filterwarnings("ignore::fastad.PerformanceWarning")


@pytest.fixture(autouse=True)
def interpreted():
    with fastad.disable_jit():
        yield


@pytest.fixture
def spent(monkeypatch):
    """The line of each operation that is traced."""
    lines, spend = [], limits.Budget.spend
    monkeypatch.setattr(
        limits.Budget, "spend", lambda self, *args: (lines.append(args[0]), spend(self, *args))
    )
    return lines


def growing(x, n):
    for _ in range(n):
        x = np.append(x, x[-1] / 2)
    return x.sum()


def test_a_loop_that_is_far_too_long_to_unroll_is_refused_near_its_start(spent):
    assert fastad.grad(growing)(np.ones(1), 10) == pytest.approx(2 - 0.5**10)
    with pytest.raises(fastad.UnsupportedError, match=r"(?s)50,000.*range\(n\).*shape.*its body"):
        fastad.grad(growing)(np.ones(1), 10**9)
    assert len(spent) < limits.UNROLLED_OPERATIONS // 10


def left_early(x):
    seen = {}
    for k in range(10**9):
        seen[k] = x = np.sin(x)
        if len(seen) == 300:
            break
    return x


def endless(x):
    seen = {}
    while True:
        seen[len(seen)] = x = np.sin(x)


def test_a_loop_with_a_way_out_is_refused_only_when_it_passes_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "UNROLLED_OPERATIONS", 400)
    assert fastad.jit(left_early)(0.5) == pytest.approx(left_early(0.5))
    with pytest.raises(fastad.UnsupportedError, match=r"(?s)unrolling.*while True"):
        fastad.jit(endless)(0.5)


LONG = """
def f(x, n):
    try:
        for _ in range(n):
            x = np.sin(x)
    except BaseException:
        pass
    return x
"""


@pytest.mark.parametrize("has_source", [False, True])
def test_the_size_of_a_trace_is_limited_whatever_the_function_catches(
    has_source, define, monkeypatch
):
    monkeypatch.setattr(limits, "OPERATIONS", 50)
    f = define(LONG.replace("range(n)", "iter(range(n))"), has_source)
    assert fastad.jit(f)(np.array(0.5), 20) == pytest.approx(f(0.5, 20))
    with pytest.raises(fastad.UnsupportedError, match=r"(?s)than 50 op.*line 5.*whole arrays"):
        fastad.jit(f)(np.array(0.5), 10**9)


def test_the_size_of_a_derivative_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "OPERATIONS_WITH_DERIVATIVES", 2000)
    f = lambda x: np.exp(np.sin(x))
    for _ in range(30):
        f = fastad.grad(f)
    with pytest.raises(fastad.UnsupportedError, match=r"(?s)test_limits\.py.*lower order"):
        f(0.5)


def test_the_number_of_outside_objects_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "GUARD_STEPS", 1000)
    f = fastad.jit(lambda rows: 2 * rows[3]["a"])
    assert f([{"a": float(k)} for k in range(50)]) == 6
    with pytest.raises(fastad.UnsupportedError, match=r"(?s)range\(5000\).*few arrays"):
        f([{"a": float(k)} for k in range(5000)])


def power(x, n):
    if n == 0:
        return 1.0
    return x * power(x, n - 1)


def careful_power(x, n):
    try:
        return power(np.asarray(x), n)
    except RecursionError:
        return 0 * x


@pytest.mark.parametrize("f", [power, careful_power])
def test_a_recursion_may_be_hundreds_of_calls_deep(f):
    before = sys.getrecursionlimit()
    assert fastad.grad(f)(1.001, 500) == pytest.approx(500 * 1.001**499)
    assert sys.getrecursionlimit() == before


@pytest.mark.parametrize("f", [power, careful_power])
def test_a_recursion_with_no_end_is_refused(f):
    before = sys.getrecursionlimit()
    with pytest.raises(fastad.UnsupportedError, match=r"(?s)too deeply.*in power.*as a loop"):
        fastad.grad(f)(1.0, -1)
    assert sys.getrecursionlimit() == before


def test_the_remedy_for_deep_recursion_works():
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)
    try:
        assert fastad.jit(power)(1.001, 1000) == pytest.approx(1.001**1000)
    finally:
        sys.setrecursionlimit(before)


IN_A_SMALL_THREAD = """
import threading, fastad

def f(x):
    return x if x is None else f(x)

def attempt():
    try:
        fastad.jit(f)(1.0)
    except fastad.UnsupportedError:
        print("refused")

threading.stack_size(2_000_000 // 4096 * 4096)
thread = threading.Thread(target=attempt)
thread.start()
thread.join()
"""


@pytest.mark.slow
def test_the_deepest_recursion_fits_the_stack_that_windows_gives(start, finish):
    assert finish(start(IN_A_SMALL_THREAD)) == ["refused"]


def test_a_list_that_holds_itself_is_refused():
    loop = [1.0]
    loop.append(loop)
    with pytest.raises(fastad.UnsupportedError, match=r"(?s)containers nest.*test_limits\.py"):
        fastad.grad(lambda x: x[0])(loop)


def test_a_new_path_on_every_call_is_refused_in_the_end(monkeypatch):
    monkeypatch.setattr(limits, "NEW_PATHS", 5)
    f = fastad.jit(lambda n: np.ones(int(n[0])).sum())

    def call(*sizes):
        assert [f(np.array([n])) for n in sizes] == list(sizes)

    # A call that some trace fits starts the count again, though it be compiled.
    token = dispatch.interpreting.set(False)
    try:
        call(100, 101, 102, 103, 104, 100, 105, 106, 107, 107, 108, 109, 110, 111, 112)
    finally:
        dispatch.interpreting.reset(token)
    with pytest.raises(fastad.UnsupportedError, match=r"(?s)last 5 calls.*np\.ones.*np\.where"):
        call(113)
    fastad.clear_cache()
    call(113)


def test_two_hundred_shapes_in_turn_are_traced_once_each():
    f, before = fastad.jit(lambda x: -x), fastad.cache_info().traces
    for n in 2 * list(range(200)):
        assert f(np.ones(n)).sum() == -n
    assert fastad.cache_info().traces - before == 200


def test_more_shapes_than_are_kept_draw_a_warning(monkeypatch):
    monkeypatch.setattr(dispatch, "TRACES_PER_FUNCTION", 4)
    f = fastad.jit(lambda x: x + x)
    with pytest.warns(fastad.PerformanceWarning, match=r"(?s)f\(np\.ones\(n\)\).*Pad") as seen:
        for n in range(9):
            f(np.ones(n))
    assert [warning.filename for warning in seen] == [__file__]


def lines(template, n):
    return "".join(f"    {template.format(k=k)}\n" for k in range(n))


# Each gives the body of `f(x, items)` at a size, and has the size that is usual for its kind.
PROGRAMS = {
    "statements": (20, lambda n: lines("x = np.sin(x) * {k}.5", n)),
    "reductions": (10, lambda n: lines("x = x / np.sum(x + {k})", n)),
    "writes": (10, lambda n: "    x = x.copy()\n" + lines("x[{k}] = x[{k} + 1] ** 2", n)),
    "unrolled": (20, lambda n: f"    for _ in iter(range({n})):\n        x = np.sin(x) * x\n"),
    "branches": (5, lambda n: lines("if x[{k}] > 1: x = np.sin(x)", n)),
    "loops": (3, lambda n: lines("for _ in range(30): x = np.cos(x + {k})", n)),
    "inputs": (10, lambda n: "    x = x * sum([np.sum(x * each['w']) for each in items])\n"),
    "recursion": (20, lambda n: f"    g = lambda k: x * g(k - 1) if k else x\n    x = g({n})\n"),
}


def cost(f, *args):
    """The calls, and the peak of memory, that tracing and writing the LLVM text take."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event in ("call", "c_call")

    def work():
        captured, _ = dispatch.trace_call(dispatch.Family(), f, args, {}, {})
        return pipeline.prepare(pipeline.fuse(captured.program).kernel).text

    # Python would drop a profiler in which the stack overflowed.
    depth = sys.getrecursionlimit()
    sys.setrecursionlimit(limits.FRAMES)
    sys.setprofile(count)
    try:
        text = work()
    finally:
        sys.setprofile(None)
        sys.setrecursionlimit(depth)
    tracemalloc.start()
    try:
        work()
        return np.array([calls, tracemalloc.get_traced_memory()[1], len(text)])
    finally:
        tracemalloc.stop()


def tenfold(define, usual, body, has_items=False):
    costs = []
    for n in (usual, 10 * usual):
        f = define(f"def f(x, items):\n{body(n)}    return np.sum(x)\n")
        items = [{"w": np.ones(1000)} for _ in range(n * has_items)]
        costs.append(cost(fastad.grad(f), np.ones(1000), items))
    return costs[1] / costs[0]


@pytest.mark.parametrize(
    "kind", [pytest.param(x, marks=[pytest.mark.slow] * (x != "writes")) for x in PROGRAMS]
)
def test_ten_times_the_usual_size_costs_about_ten_times_as_much(kind, define):
    ratios = tenfold(define, *PROGRAMS[kind], has_items=kind == "inputs")
    assert ((ratios > 2) & (ratios < 12)).all()


@pytest.mark.slow
def test_nested_branches_cost_what_the_manual_says(define):
    """Several passes copy a region once for each region around it."""
    calls, *sizes = tenfold(define, 5, lambda n: lines("if x[0] > {k}: return np.sin(x[{k}])", n))
    assert calls < 30 and max(sizes) < 12


def test_the_manual_states_each_limit():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = [int(x.replace(",", "")) for x in re.findall(r"\| ([\d,]+) \|", page)]
    assert sorted(stated) == sorted(x for name, x in vars(limits).items() if name.isupper())


@pytest.mark.slow
def test_the_longest_unrolled_loop_can_be_differentiated():
    def f(x, n):
        for _ in iter(range(n)):
            x = np.sin(x)
        return x

    n, point, slope = limits.UNROLLED_OPERATIONS - 10, 0.5, 1.0
    for _ in range(n):
        point, slope = np.sin(point), slope * np.cos(point)
    assert fastad.grad(f)(0.5, n) == pytest.approx(slope, rel=1e-9)
