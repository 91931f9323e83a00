"""Ctrl-C and a lack of memory raise in the caller, who can then carry on."""

import math
import subprocess
import sys

import numpy as np
import pytest

import fastad
from fastad_kernels.cpu import frame, limits

# It runs in a process of its own, so that a loop which ignores the signal can be ended.
ENDLESS = """
import _thread, gc, math, signal, sys, threading
import numpy as np
import fastad

def cheap(x, limit):
    count = 0.0
    while count < limit:
        count += 1.0
        x = 0.5 * x + 1.0
    return x

def whole_arrays(x, limit):
    u, count = np.linspace(0, x, 200_000), 0.0
    while count < limit:
        u, count = np.sin(np.exp(u)), count + 1.0
    return u[0]

def matrices(x, limit):
    A, count = x * np.eye(400), 0.0
    while count < limit:
        A, count = np.linalg.inv(A @ A.T) @ A, count + 1.0
    return A[0, 0]

def nested(x, limit):
    count = 0.0
    while count < limit:
        count += 1.0
        for i in range(50):
            for j in range(50):
                x = math.cos(x + i * j)
    return x

def counted(x, limit):
    for _ in range(int(limit)):
        x = math.cos(x)
    return x

def independent(x, limit):
    total = 0.0
    for i in range(int(limit)):
        total += math.cos(x * i)
    return total

def pairs(x, limit):
    u, count = np.linspace(0, x, 3000), 0.0
    while count < limit:
        u, count = np.sum(np.sin(u[:, None] - u), axis=1), count + 1.0
    return u[0]

def calls_python(x, limit):
    count = 0.0
    while count < limit:
        x, count = halve(x), count + 1.0
    return x

def interrupted(f, limit, error=KeyboardInterrupt):
    # Python drops an interrupt that arrives in a finaliser, and compiling leaves many to run.
    gc.collect()
    try:
        threading.Timer(0.1, _thread.interrupt_main).start()
        f(0.5, np.array(limit))
    except error:
        return True

def expire(number, frame):
    raise TimeoutError

halve = fastad.primitive(lambda x: x / 2, result_like=1.0)
signal.signal(signal.SIGINT, signal.default_int_handler)
for f in (cheap, whole_arrays, matrices, nested, counted, independent, pairs, calls_python):
    compiled = fastad.jit(f)
    before = compiled(0.5, np.array(2.0))
    assert interrupted(compiled, 1e18)
    assert compiled(0.5, np.array(2.0)) == before
    print(f.__name__, flush=True)

gradient = fastad.grad(counted)
before = gradient(0.5, np.array(2.0))
assert interrupted(gradient, 1e8)
assert gradient(0.5, np.array(2.0)) == before
print("gradient", flush=True)

signal.signal(signal.SIGINT, expire)
assert interrupted(fastad.jit(cheap), 1e18, TimeoutError)
print("another exception", flush=True)

seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(fastad.jit(cheap)(0.0, np.array(1.0))))
(timer := threading.Timer(0.02, _thread.interrupt_main)).start()
assert fastad.jit(cheap)(0.5, np.array(1e8)) == 2.0
timer.join()
assert seen == [1.0]
print("a handler that returns", flush=True)
"""

LIMITED = """
import math, resource
import numpy as np
import fastad

def f(x, limit):
    count = 0.0
    while count < limit:
        x, count = math.cos(x), count + 1.0
    return x

gradient = fastad.grad(f)
before = gradient(0.5, np.array(1e6))
with open("/proc/self/statm") as sizes:
    room = int(sizes.read().split()[0]) * resource.getpagesize() + (100 << 20)
resource.setrlimit(resource.RLIMIT_AS, (room, resource.getrlimit(resource.RLIMIT_AS)[1]))
for _ in range(3):
    try:
        gradient(0.5, np.array(1e8))
    except MemoryError as error:
        print(error)
    assert gradient(0.5, np.array(1e6)) == before
"""


def run_script(text, folder):
    script = folder / "script.py"
    script.write_text(text)
    command = [sys.executable, str(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


def test_signal_stops_a_loop(tmp_path):
    assert run_script(ENDLESS, tmp_path)[-1] == "a handler that returns"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_refused_allocation_raises_and_frees_the_tape(tmp_path):
    assert ["fastad.checkpoint" in line for line in run_script(LIMITED, tmp_path)] == [True] * 3


def settle(u, steps):
    count = 0.0
    while count < steps:
        u, count = np.cos(u), count + 1.0
    return u


def growing(u, steps):
    return np.sum(settle(u, steps))


def in_stretches(u, steps):
    for _ in range(100):
        u = fastad.checkpoint(settle)(u, steps / 100)
    return np.sum(u)


def known_in_advance(u, steps):
    for _ in range(steps):
        u = np.cos(u)
    return np.sum(u)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(frame, "UNCHECKED_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "available_bytes", lambda: 8 << 20)
    fastad.clear_cache()
    yield
    fastad.clear_cache()


@pytest.mark.parametrize(("f", "kind"), [(growing, np.array), (known_in_advance, int)])
def test_tape_that_outgrows_memory_raises(f, kind, little_memory):
    u = np.full(1000, 0.5)
    with pytest.raises(MemoryError, match=r"fastad\.checkpoint"):
        fastad.grad(f)(u, kind(10_000))
    np.testing.assert_allclose(fastad.grad(f)(u, kind(1)), -math.sin(0.5))


def test_checkpoint_fits_where_the_tape_does_not(little_memory):
    value, _ = fastad.value_and_grad(in_stretches)(np.full(1000, 0.5), np.array(10_000))
    assert value == pytest.approx(growing(np.full(1000, 0.5), 1000), rel=1e-14)


def test_impossible_tape_raises(little_memory):
    with pytest.raises(MemoryError):
        fastad.grad(known_in_advance)(np.zeros(1000), 10**17)


def test_container_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_GROUP", tmp_path)
    (tmp_path / "memory.current").write_text("900\n")
    (tmp_path / "memory.stat").write_text("anon 850\ninactive_file 50\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert limits.available_bytes() == 150
    (tmp_path / "memory.max").write_text("max\n")
    assert limits.available_bytes() > 1 << 20


def test_older_container_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_GROUP", tmp_path)
    (group := tmp_path / "memory").mkdir()
    (group / "memory.limit_in_bytes").write_text("1000\n")
    (group / "memory.usage_in_bytes").write_text("900\n")
    (group / "memory.stat").write_text("inactive_file 0\ntotal_inactive_file 50\n")
    assert limits.available_bytes() == 150
