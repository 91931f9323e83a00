"""Working memory that outlives a call, since fresh pages cost more than most loops over them.

Each of a kernel's allocations has a shelf, which holds at most one idle block. A caller takes the
block with one atomic exchange, so a second caller finds the shelf empty and allocates its own.
A block starts with its capacity.
"""

from __future__ import annotations

import ctypes

from llvmlite import ir

from fastad_kernels.cpu.assembly import Code

SHELVES = 32
MOST_BYTES_KEPT = 256 << 20
_HEADER_BYTES = 16
# The field after the shelves counts the bytes on them.
_KEPT = SHELVES

_state = (ctypes.c_int64 * (SHELVES + 1))()
# A daemon thread may still be in a kernel while the interpreter shuts down.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_state))


def state_address() -> int:
    return ctypes.addressof(_state)


def _write_exchange(module: ir.Module) -> None:
    """Put a block, or nothing, on a shelf, and return what was there."""
    code = Code(module, "workspace_exchange", 3)
    state, shelf, block = code.arguments
    old, change = code.update("xchg", state, shelf, 0), code.words(0)
    with code.when(old != 0):
        code.put(change, 0, -code.get(old))
    with code.when(block != 0):
        size = code.get(block)
        fits = code.get_shared(state, _KEPT) + code.get(change) + size <= MOST_BYTES_KEPT
        shelved = code.words(0)
        with code.when(fits):
            code.put(shelved, 0, code.replace(state, shelf, 0, block))
        code.put(change, 0, code.get(change) + code.get(shelved) * size)
        with code.when(code.get(shelved) == 0):
            code.call("PyMem_RawFree", block)
    code.update("add", state, _KEPT, code.get(change))
    code.give(old)


def _write_grow(module: ir.Module) -> None:
    """Return memory that begins as `old` did, or zero. A state of zero has no shelves."""
    code = Code(module, "workspace_grow", 4)
    state, shelf, old, size = code.arguments
    with code.when((old == 0) & (state != 0)):
        idle = code.call("workspace_exchange", state, shelf, 0)
        with code.when(idle != 0):
            with code.when(code.get(idle) >= size):
                code.give(idle + _HEADER_BYTES)
            code.call("PyMem_RawFree", idle)
    block = (old != 0).select(old - _HEADER_BYTES, 0)
    with code.when(old != 0), code.when(code.get(block) >= size):
        code.give(old)
    block = code.call("PyMem_RawRealloc", block, size + _HEADER_BYTES)
    with code.when(block == 0):
        code.give(0)
    code.put(block, 0, size)
    code.give(block + _HEADER_BYTES)


def _write_release(module: ir.Module) -> None:
    """Give up some memory, or with none, empty the shelf."""
    code = Code(module, "workspace_release", 3)
    state, shelf, memory = code.arguments
    block = code.words((memory != 0).select(memory - _HEADER_BYTES, 0))
    with code.when(state != 0):
        code.put(block, 0, code.call("workspace_exchange", state, shelf, code.get(block)))
    code.call("PyMem_RawFree", code.get(block))
    code.give(0)


def write(module: ir.Module) -> list[str]:
    """Add the functions to a module, and name those that kernels call."""
    for part in (_write_exchange, _write_grow, _write_release):
        part(module)
    return ["workspace_grow", "workspace_release"]
