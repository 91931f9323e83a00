"""The threads that share out a loop's chunks.

Numba's thread layers abort in a forked child or under concurrent callers, so this pool stands on
CPython's portable `PyThread` calls, which need no GIL. A caller who finds it busy runs its chunks
alone. Chunks are cut by the loop's shape, so who runs one never changes a result.

    status = chunk(table, context, index, thread)
"""

from __future__ import annotations

import ctypes
import operator
import os
import platform

import numpy as np
from llvmlite import ir

from fastad_kernels.cpu.assembly import Code
from fastad_kernels.cpu.limits import usable_cores
from fastad_kernels.cpu.memory import declare
from fastad_kernels.vector import Vector

MOST_THREADS = 64
# What `pool_run` returns if no chunk failed, and if a signal's handler raised.
ALL_DONE, SIGNALLED = 1 << 40, -1
# Tens of microseconds: enough to reach the next loop of a kernel without a trip through the OS.
_SPINS = 3000
_NAP_MICROSECONDS, _NAPS_BETWEEN_POLLS = 100, 200

# Fields of the pool. The ticket holds the first and the last chunk that nobody has claimed.
_THREADS, _BUSY, _STARTED, _NAP_LOCK, _TICKET, _JOB, _WORKERS = 0, 1, 2, 3, 16, 17, 32
# Fields of a worker, which has two cache lines to itself.
_LOCK, _SLEEPS, _POOL, _RANK, _WORKER_WORDS = 0, 1, 2, 3, 16
# Fields of a job, and of the record that a thread hands to its chunks.
_CHUNK, _TABLE, _CONTEXT, _FAILED, _DONE = range(5)
BUDGET, _ITS_JOB, _IS_CALLER = range(3)

_state = (ctypes.c_int64 * (_WORKERS + MOST_THREADS * _WORKER_WORDS))()
# Workers may still read it while the interpreter shuts down.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_state))


def _forget_workers() -> None:
    _state[_BUSY:] = [0] * (len(_state) - _BUSY)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)


def _from_environment(name: str) -> int | None:
    # OpenMP takes a list, with one count for each level of nesting.
    text = os.environ.get(name, "").split(",")[0].strip()
    return int(text) if text.isdecimal() and int(text) else None


def _default_count() -> int:
    if text := os.environ.get("FASTAD_NUM_THREADS", "").strip():
        if not text.isdecimal() or not int(text):
            raise ValueError(f"FASTAD_NUM_THREADS must be a positive integer, but is {text!r}")
        return int(text)
    caps = map(_from_environment, ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"))
    return min([usable_cores(), *filter(None, caps)])


def set_num_threads(n: int) -> None:
    """Let compiled loops use up to `n` threads, in the whole process. Results do not change."""
    if isinstance(n, bool):
        raise TypeError("the number of threads must be an integer")
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, but is {n}")
    _state[_THREADS] = min(operator.index(n), 2**31)


def get_num_threads() -> int:
    """Return how many threads compiled loops may use."""
    if not _state[_THREADS]:
        set_num_threads(_default_count())
    return _state[_THREADS]


def state_address() -> int:
    get_num_threads()
    return ctypes.addressof(_state)


def _pause(code: Code) -> None:
    machine, void = platform.machine().lower(), ir.VoidType()
    if machine in ("x86_64", "amd64"):
        code.builder.call(declare(code.module, "llvm.x86.sse2.pause", void), [])
    elif machine in ("aarch64", "arm64"):
        # A barrier, since `yield` takes no time on most cores.
        barrier = declare(code.module, "llvm.aarch64.isb", void, ir.IntType(32))
        code.builder.call(barrier, [ir.IntType(32)(15)])


def _held_lock(code: Code) -> Vector:
    """A lock that serves as a semaphore, or zero if there is no memory for one."""
    lock = code.call("PyThread_allocate_lock")
    with code.when(lock != 0):
        code.call("PyThread_acquire_lock", lock, 0)
    return lock


def _write_poll(module: ir.Module) -> None:
    """Return whether a chunk should stop, because of a signal or of an earlier chunk's failure."""
    code = Code(module, "pool_poll", 2)
    thread, index = code.arguments
    job = code.get(thread, _ITS_JOB)
    with code.when((code.get(thread, _IS_CALLER) != 0) & (code.get_shared(job, _FAILED) >= 0)):
        held = code.call("PyGILState_Ensure", result=np.int32)
        with code.when(code.call("PyErr_CheckSignals", result=np.int32) != 0):
            code.update("min", job, _FAILED, SIGNALLED)
        code.call("PyGILState_Release", held)
    code.give(code.get_shared(job, _FAILED) < index)


def _write_chunk(module: ir.Module) -> None:
    code = Code(module, "pool_chunk", 2)
    thread, index = code.arguments
    job = code.get(thread, _ITS_JOB)
    with code.when(index < code.get_shared(job, _FAILED)):
        chunk, table, context = (code.get(job, field) for field in (_CHUNK, _TABLE, _CONTEXT))
        with code.when(code.call(chunk, table, context, index, thread, result=np.int32) != 0):
            code.update("min", job, _FAILED, index)
    code.give(0)


def _has_work(ticket: Vector) -> Vector:
    return (ticket & 0xFFFFFFFF) < (ticket >> 32)


def _write_take(module: ir.Module) -> None:
    """Run one chunk, and return whether there may be more.

    The caller starts from the front and workers from the back, so that they meet the same data on
    each call. The job is read only after a claim, which keeps it alive.
    """
    code = Code(module, "pool_take", 2)
    pool, thread = code.arguments
    ticket, is_caller = code.get_shared(pool, _TICKET), code.get(thread, _IS_CALLER) != 0
    with code.when(~_has_work(ticket)):
        code.give(0)
    rest = is_caller.select(ticket + 1, ticket - (1 << 32))
    with code.when(code.replace(pool, _TICKET, ticket, rest)):
        job = code.get(pool, _JOB)
        code.put(thread, _ITS_JOB, job)
        code.call("pool_chunk", thread, is_caller.select(ticket & 0xFFFFFFFF, rest >> 32))
        code.update("add", job, _DONE, 1)
    code.give(1)


def _write_worker(module: ir.Module) -> None:
    code = Code(module, "pool_worker", 1)
    (worker,) = code.arguments
    pool, thread, idle = code.get(worker, _POOL), code.words(0, 0, 0), code.words(0)

    def is_wanted() -> Vector:
        is_allowed = code.get(worker, _RANK) < code.get_shared(pool, _THREADS) - 1
        return is_allowed & _has_work(code.get_shared(pool, _TICKET))

    with code.forever():
        code.put(idle, 0, code.get(idle) + 1)
        with code.when(is_wanted()):
            code.call("pool_take", pool, thread)
            code.put(idle, 0, 0)
        _pause(code)
        with code.when(code.get(idle) > _SPINS):
            code.put(idle, 0, 0)
            code.update("xchg", worker, _SLEEPS, 1)
            # Whoever clears the flag decides: a caller who does so will release the lock.
            with code.when(is_wanted()):
                code.put(idle, 0, code.replace(worker, _SLEEPS, 1, 0))
            with code.when(code.get(idle) == 0):
                code.call("PyThread_acquire_lock", code.get(worker, _LOCK), 1)
    code.give(0)


def _write_rouse(module: ir.Module) -> None:
    """Wake or start some workers. If the system has no thread to give, fewer will do."""
    code = Code(module, "pool_rouse", 2)
    pool, wanted = code.arguments
    with code.each(0, wanted) as rank:
        worker = pool + 8 * (_WORKERS + rank * _WORKER_WORDS)
        with code.when(rank >= code.get(pool, _STARTED)):
            with code.when(code.get(worker, _LOCK) == 0):
                code.put(worker, _LOCK, _held_lock(code))
            code.stop_if(code.get(worker, _LOCK) == 0)
            code.put(worker, _POOL, pool)
            code.put(worker, _RANK, rank)
            held = code.call("PyGILState_Ensure", result=np.int32)
            start = code.address_of("pool_worker")
            name = code.call("PyThread_start_new_thread", start, worker, result=np.dtype("l"))
            code.call("PyGILState_Release", held)
            code.stop_if(name == -1)
            code.put(pool, _STARTED, rank + 1)
        with code.when(code.replace(worker, _SLEEPS, 1, 0)):
            code.call("PyThread_release_lock", code.get(worker, _LOCK))
    code.give(0)


def _wait(code: Code, pool: Vector, thread: Vector, count: Vector) -> None:
    with code.each(0, 2**62) as turn:
        code.stop_if(code.get_shared(code.get(thread, _ITS_JOB), _DONE) == count)
        _pause(code)
        with code.when(turn > 4 * _SPINS):
            with code.when(code.get(pool, _NAP_LOCK) == 0):
                code.put(pool, _NAP_LOCK, _held_lock(code))
            with code.when((lock := code.get(pool, _NAP_LOCK)) != 0):
                code.call("PyThread_acquire_lock_timed", lock, _NAP_MICROSECONDS, 0)
            with code.when(turn % _NAPS_BETWEEN_POLLS == 0):
                code.call("pool_poll", thread, 0)
                # Numba code may hold the GIL, which a worker needs to ask whether there is memory.
                held = code.call("PyGILState_Ensure", result=np.int32)
                code.call("PyEval_RestoreThread", code.call("PyEval_SaveThread"))
                code.call("PyGILState_Release", held)


def _write_run(module: ir.Module) -> None:
    """Run chunks, and return the first that failed. `budget` is work left before a poll."""
    code = Code(module, "pool_run", 6)
    pool, chunk, table, context, count, budget = code.arguments
    job = code.words(chunk, table, context, ALL_DONE, 0)
    thread, threads = code.words(code.get(budget), job, 1), code.get_shared(pool, _THREADS)

    def finish() -> None:
        code.put(budget, 0, code.get(thread, BUDGET))
        code.give(code.get_shared(job, _FAILED))

    with code.when((count > 1) & (threads > 1)), code.when(code.replace(pool, _BUSY, 0, 1)):
        code.put(pool, _JOB, job)
        code.update("xchg", pool, _TICKET, count << 32)
        wanted = (count < threads).select(count, threads)
        code.call("pool_rouse", pool, (wanted < MOST_THREADS).select(wanted, MOST_THREADS) - 1)
        with code.forever():
            code.stop_if(code.call("pool_take", pool, thread) == 0)
        _wait(code, pool, thread, count)
        code.update("xchg", pool, _BUSY, 0)
        finish()
    with code.each(0, count) as index:
        code.call("pool_chunk", thread, index)
    finish()


def write(module: ir.Module) -> list[str]:
    """Add the pool's functions to a module, and name those that kernels call."""
    for part in (_write_poll, _write_chunk, _write_take, _write_worker, _write_rouse, _write_run):
        part(module)
    return ["pool_run", "pool_poll"]
