"""Compiles and links LLVM text for Numba's target, once for each distinct text.

Numba's typing and its dispatchers are left out: a kernel needs neither, and loading them would
double the time to a first result. So is its engine, which never frees code. Each text is linked by
an engine of its own, which goes when no function needs it.
"""

from __future__ import annotations

import _thread
import functools
import hashlib
import os
import threading
import weakref
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

import llvmlite
import numba
from llvmlite import binding
from llvmlite.binding.newpassmanagers import NewPassManager
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock

from fastad_kernels import disk_cache, locks

# Part of each key. Change it with the layout of an entry, or with how text is optimised.
FORMAT = 2
# This many kernels stay loaded even if no function holds them.
RECENT_KERNELS = 256

T = TypeVar("T")


class _Lease:
    """A module stays loaded for as long as this lives."""

    is_counted = False


class Address(int):
    """The address of a function, which is good for as long as this object lives."""

    lease: _Lease


_engines: dict[str, tuple[weakref.ref[_Lease], binding.ExecutionEngine]] = {}
_recent: OrderedDict[str, _Lease] = OrderedDict()
_permanent: set[_Lease] = set()
counts: Counter[str] = Counter()

if hasattr(os, "register_at_fork"):
    # A child must not inherit LLVM in the middle of one of Numba's own compiles either.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def _sheltered(work: Callable[[], T]) -> T:
    """Do some work with LLVM on a thread of its own, where no signal's handler can raise.

    An exception inside llvmlite can leave its lock held, or an object with two owners. This way
    Ctrl-C also reaches the caller at once, while the work goes on to its end and is cached.
    """
    results: list[T] = []
    errors: list[BaseException] = []
    done = threading.Lock()

    def run() -> None:
        try:
            with locks.LLVM:
                results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            done.release()

    def start() -> None:
        try:
            # Python waits for it on exit, and so does not unload LLVM under it.
            threading.Thread(target=run, name="fastad compiler", daemon=False).start()
        except RuntimeError:
            run()

    done.acquire()
    try:
        # An exception inside `Thread.start` can leave the locks of `threading` held too.
        _thread.start_new_thread(start, ())
    except RuntimeError:
        # The system has no thread to give, or Python is shutting down.
        with locks.LLVM:
            return work()
    done.acquire()
    if errors:
        raise errors.pop()
    return results[0]


@functools.cache
def _codegen() -> Any:
    return JITCPUCodegen("fastad")


@functools.cache
def vector_bytes() -> int:
    """The width of the vector registers that Numba will compile for."""
    features = _sheltered(lambda: _codegen().magic_tuple())[2].split(",")
    return 64 if "+avx512vl" in features else 32 if "+avx" in features else 16


def _object_code(text: str, level: int) -> bytes:
    """Numba would optimise three times over, and try to vectorise what is vectors already."""
    machine = _codegen()._tm
    # A context keeps every constant that it has seen.
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple = binding.get_process_triple()
        module.data_layout = str(_codegen().target_data)
        options = binding.create_pipeline_tuning_options(speed_level=level)
        options.loop_vectorization = options.slp_vectorization = False
        with binding.create_pass_builder(machine, options) as builder:
            passes = builder.getModulePassManager()
            passes.run(module, builder)
            # Its own `close` frees nothing.
            NewPassManager._dispose(passes)
            passes.detach()
        module.verify()
        return machine.emit_object(module)


def _link(object_code: bytes) -> binding.ExecutionEngine:
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    engine = binding.create_mcjit_compiler(
        binding.parse_assembly(""), machine, numba.config.USE_LLVMLITE_MEMORY_MANAGER
    )
    if numba.config.ENABLE_PROFILING:
        engine.enable_jit_events()
    engine.add_object_file(binding.ObjectFileRef.from_data(object_code))
    return engine


def _free_unused() -> None:
    for key in [key for key, (lease, _) in _engines.items() if lease() is None]:
        _engines.pop(key)[1].close()


def _load(text: str, names: list[str], is_kernel: bool, level: int) -> dict[str, Address]:
    versions = FORMAT, numba.__version__, llvmlite.__version__, _codegen().magic_tuple(), level
    key, source = hashlib.sha256(f"{versions}{text}".encode()).hexdigest()[:40], "disk_hits"
    if (lease := _engines[key][0]() if key in _engines else None) is None:
        _free_unused()
        if (object_code := disk_cache.load(key)) is None:
            object_code, source = _object_code(text, level), "compiles"
            disk_cache.store(key, object_code)
        lease = _Lease()
        _engines[key] = weakref.ref(lease), _link(object_code)
    if is_kernel:
        _recent[key] = _recent.pop(key, lease)
        while len(_recent) > RECENT_KERNELS:
            _recent.popitem(last=False)
        counts[source] += not lease.is_counted
        lease.is_counted = True
    else:
        _permanent.add(lease)
    addresses = {name: Address(_engines[key][1].get_function_address(name)) for name in names}
    for address in addresses.values():
        address.lease = lease
    return addresses


def compile_text(
    text: str, names: list[str], is_kernel: bool = True, level: int = 2
) -> dict[str, Address]:
    """Return the addresses of some functions of a module. Only kernels are counted and freed."""
    return _sheltered(lambda: _load(text, names, is_kernel, level))


def reset_counts() -> None:
    """Code that was loaded before counts as found in the cache, the next time it is needed."""
    with locks.LLVM:
        for reference, _ in _engines.values():
            if (lease := reference()) is not None:
                lease.is_counted = False
        counts.clear()
