"""Compiles and links LLVM text with Numba's code generator, once for each distinct text.

Numba's typing and its dispatchers are left out: a kernel needs neither, and loading them would
double the time to a first result.
"""

from __future__ import annotations

import functools
import hashlib
import os
from collections import Counter
from typing import Any

import llvmlite
import numba
from llvmlite import binding
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock

from fastad_kernels import disk_cache

# Part of each key. Change it with the layout of an entry, or with how text is optimised.
FORMAT = 1

# The engine keeps machine code for the life of the process, so its addresses stay good.
_addresses: dict[str, dict[str, int]] = {}
_seen: set[str] = set()
counts: Counter[str] = Counter()

if hasattr(os, "register_at_fork"):
    # A child must not inherit LLVM in the middle of another thread's compile.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _Library(JITCodeLibrary):
    """Numba would optimise three times over, and try to vectorise what is vectors already."""

    level = 2

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        pass

    def _optimize_final_module(self) -> None:
        options = binding.create_pipeline_tuning_options(speed_level=self.level)
        options.loop_vectorization = options.slp_vectorization = False
        builder = binding.create_pass_builder(self.codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


@functools.cache
def _codegen() -> Any:
    with global_compiler_lock:
        return JITCPUCodegen("fastad")


@functools.cache
def vector_bytes() -> int:
    """The width of the vector registers that Numba will compile for."""
    features = _codegen().magic_tuple()[2].split(",")
    return 64 if "+avx512vl" in features else 32 if "+avx" in features else 16


def build(text: str, key: str, level: int = 2) -> Any:
    """Return a finished library, in which each public function's name ends with the key."""
    with global_compiler_lock:
        library, module = _Library(_codegen(), key), binding.parse_assembly(text)
        module.triple, module.data_layout = (
            binding.get_process_triple(),
            str(_codegen().target_data),
        )
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.name += key
        library.level = level
        library.enable_object_caching()
        library.add_llvm_module(module)
        library.finalize()
    return library


def _from_disk(key: str) -> Any:
    if (stored := disk_cache.load(key)) is None:
        return None
    end = 8 + int.from_bytes(stored[:8], "little")
    return _codegen().unserialize_library((key, "object", (stored[8:end], stored[end:])))


def _to_disk(key: str, library: Any) -> None:
    code, bitcode = library.serialize_using_object_code()[2]
    disk_cache.store(key, len(code).to_bytes(8, "little") + code + bitcode)


def compile_text(
    text: str, names: list[str], is_kernel: bool = True, level: int = 2
) -> dict[str, int]:
    """Return the addresses of some functions of a module. Only kernels are counted."""
    versions = FORMAT, numba.__version__, llvmlite.__version__, _codegen().magic_tuple()
    key = hashlib.sha256(f"{versions}{text}".encode()).hexdigest()[:40]
    with global_compiler_lock:
        source = "disk_hits"
        if key not in _addresses:
            if (library := _from_disk(key)) is None:
                library, source = build(text, key, level), "compiles"
                _to_disk(key, library)
            _addresses[key] = {name: library.get_pointer_to_function(name + key) for name in names}
        if is_kernel and key not in _seen:
            _seen.add(key)
            counts[source] += 1
    return _addresses[key]


def reset_counts() -> None:
    """Code that was loaded before counts as found in the cache, the next time it is needed."""
    with global_compiler_lock:
        _seen.clear()
        counts.clear()
