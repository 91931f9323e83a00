"""A GPU made of the host, which runs the very text that NVVM is given, with its launch plan.

Each thread of a block is a coroutine that runs until it must wait for others, and blocks take
turns. Threads go in rising order on one launch and in falling order on the next, and fresh memory
is filled with rubbish, so that a missing barrier or a missing write shows.
"""

import contextlib
import ctypes
import functools
import re
import sys
import threading
import types

import numpy as np
import pytest
from llvmlite import ir

from fastad_kernels.cpu import native
from fastad_kernels.cpu.assembly import Code
from gpu import host_libraries

THREADS, STACK_BYTES, CONTEXT_BYTES = 256, 1 << 18, 8192
# Words of the state, and then of each thread. A thread waits on a mask of lanes, or on its block.
CURRENT, BLOCK, TILE, COUNT, ENTRY, WORDS, MAIN, FIRST_THREAD = range(8)
WAITING, OFFERED, RECEIVED, PARTNER, CONTEXT, STACK, THREAD_WORDS = range(7)
RUNNABLE, EXITED, ON_BLOCK = 0, -1, -2
RUBBISH = 0x7F

needs_coroutines = pytest.mark.skipif(
    sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "swapcontext"),
    reason="running GPU kernels on the host needs glibc's coroutines",
)

INTRINSICS = """
@state = internal global i64 0
define internal i32 @host.register(i64 %field) {
  %base = load i64, ptr @state
  %words = inttoptr i64 %base to ptr
  %cell = getelementptr i64, ptr %words, i64 %field
  %value = load i32, ptr %cell
  ret i32 %value
}
define internal i32 @host.read.ptx.sreg.tid.x() { %x = call i32 @host.register(i64 0) ret i32 %x }
define internal i32 @host.read.ptx.sreg.ctaid.x() { %x = call i32 @host.register(i64 1) ret i32 %x }
define internal i32 @host.read.ptx.sreg.ctaid.y() { %x = call i32 @host.register(i64 2) ret i32 %x }
@wait = internal global ptr null
define internal i32 @host.meet(i64 %mask, i32 %value, i32 %distance) {
  %function = load ptr, ptr @wait
  %base = load i64, ptr @state
  %offered = zext i32 %value to i64
  %partner = zext i32 %distance to i64
  %received = call i64 %function(i64 %base, i64 %mask, i64 %offered, i64 %partner)
  %result = trunc i64 %received to i32
  ret i32 %result
}
define internal void @host.barrier0() { call i32 @host.meet(i64 -2, i32 0, i32 0) ret void }
define internal void @host.bar.warp.sync(i32 %lanes) {
  %mask = zext i32 %lanes to i64
  call i32 @host.meet(i64 %mask, i32 0, i32 0)
  ret void
}
define internal {i32, i1} @host.shfl.sync.i32(i32 %lanes, i32 %mode, i32 %x, i32 %far, i32 %clamp) {
  %mask = zext i32 %lanes to i64
  %value = call i32 @host.meet(i64 %mask, i32 %x, i32 %far)
  %pair = insertvalue {i32, i1} {i32 0, i1 1}, i32 %value, 0
  ret {i32, i1} %pair
}
"""
ATOMIC = """
define internal TYPE @host.atomic.load.add.fBITS.p0fBITS(ptr %cell, TYPE %x) {
  %old = atomicrmw fadd ptr %cell, TYPE %x monotonic
  ret TYPE %old
}
"""


def _record(state, thread):
    return state + 8 * (FIRST_THREAD + thread * THREAD_WORDS)


def _write_threads(module):
    code = Code(module, "wait", 4)
    state, mask, offered, distance = code.arguments
    own = _record(state, code.get(state, CURRENT))
    for field, word in (WAITING, mask), (OFFERED, offered), (PARTNER, distance):
        code.put(own, field, word)
    code.call("swapcontext", code.get(own, CONTEXT), code.get(state, MAIN))
    code.give(code.get(own, RECEIVED))

    code = Code(module, "begin", 1)
    (state,) = code.arguments
    code.call(code.get(state, ENTRY), state, code.address_of("wait"), code.get(state, WORDS))
    code.put(_record(state, code.get(state, CURRENT)), WAITING, EXITED)
    code.give(0)


def _write_release(module):
    """Wake a thread and all that it waits for, if they have arrived or exited."""
    code = Code(module, "release", 2)
    state, thread = code.arguments
    mask, count = code.get(_record(state, thread), WAITING), code.get(state, COUNT)
    start = (mask == ON_BLOCK).select(0, thread & -32)
    stop = ((mask == ON_BLOCK) | (start + 32 > count)).select(count, start + 32)

    def is_member(other):
        return (mask == ON_BLOCK) | (((mask >> (other & 31)) & 1) == 1)

    with code.when((mask == RUNNABLE) | (mask == EXITED) | ~is_member(thread)):
        code.give(0)
    with code.each(start, stop) as other:
        its = code.get(_record(state, other), WAITING)
        with code.when(is_member(other) & (its != mask) & (its != EXITED)):
            code.give(0)
    with code.each(start, stop) as other:
        record = _record(state, other)
        with code.when(is_member(other) & (code.get(record, WAITING) == mask)):
            partner = other ^ code.get(record, PARTNER)
            offered = code.get(_record(state, partner), OFFERED)
            code.put(record, RECEIVED, is_member(partner).select(offered, -1))
            code.put(record, WAITING, RUNNABLE)
    code.give(1)


def _write_block(module):
    """Run one block, and return whether its threads are stuck."""
    code = Code(module, "block", 2)
    state, falling = code.arguments
    count = code.get(state, COUNT)
    with code.each(0, count) as thread:
        record = _record(state, thread)
        context = code.get(record, CONTEXT)
        code.call("getcontext", context)
        # uc_link, and uc_stack's address and size.
        for field, word in (1, code.get(state, MAIN)), (2, code.get(record, STACK)):
            code.put(context, field, word)
        code.put(context, 4, STACK_BYTES)
        code.call("makecontext", context, code.address_of("begin"), 1, state)
        code.put(record, WAITING, RUNNABLE)
    moves, warps = code.words(0), (count + 31) >> 5

    def in_order(turn, size):
        return (falling != 0).select(size - 1 - turn, turn)

    @contextlib.contextmanager
    def while_any_moves():
        with code.forever():
            before = code.get(moves)
            yield
            code.stop_if(code.get(moves) == before)

    # Each warp, and each thread in it, gets as far ahead of the others as it may.
    with while_any_moves(), code.each(0, warps) as warp, while_any_moves():
        first = in_order(warp, warps) * 32
        lanes = (count - first > 32).select(32, count - first)
        with code.each(0, lanes) as lane, code.forever():
            thread = first + in_order(lane, lanes)
            record = _record(state, thread)
            code.call("release", state, thread)
            code.stop_if(code.get(record, WAITING) != RUNNABLE)
            code.put(state, CURRENT, thread)
            code.call("swapcontext", code.get(state, MAIN), code.get(record, CONTEXT))
            code.put(moves, 0, code.get(moves) + 1)
    with code.each(0, count) as thread:
        its = code.get(_record(state, thread), WAITING)
        with code.when(its != EXITED):
            code.give(1)
    code.give(0)


@functools.cache
def _scheduler():
    module = ir.Module()
    for part in (_write_threads, _write_release, _write_block):
        part(module)
    address = native.compile_text(str(module), ["block"], is_kernel=False, level=0)["block"]
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(address)


def _for_the_host(text, names):
    """Give the intrinsics bodies, and each kernel an entry that takes its words from memory."""
    text = re.sub(r'(?m)^(target|declare .*"llvm\.nvvm|!nvvm|!9\d{8} ).*\n', "", text)
    text = text.replace("llvm.nvvm.", "host.").replace("addrspacecast", "bitcast")
    text = text.replace(" addrspace(3)", "").replace("noalias ", "") + INTRINSICS
    for kind, bits in ("float", "32"), ("double", "64"):
        text += ATOMIC.replace("TYPE", kind).replace("BITS", bits)
    shared = re.findall(r'(?m)^(@"shared[.\d]*") = internal global (\[.*\])', text)
    text += "define void @poison() {\n"
    for name, kind in shared:
        size = f"ptrtoint (ptr getelementptr ({kind}, ptr null, i64 1) to i64)"
        text += f"call void @llvm.memset.p0.i64(ptr {name}, i8 {RUBBISH}, i64 {size}, i1 0)\n"
    text += "ret void\n}\ndeclare void @llvm.memset.p0.i64(ptr, i8, i64, i1)\n"
    for name in names:
        parameters = re.search(rf'define void @"{name}"\((.*)\)', text)[1].split(",")
        kinds = ["ptr" if "*" in each else "i64" for each in parameters if each]
        text += f"define void @enter_{name}(i64 %state, ptr %wait, ptr %words) {{\n"
        text += "store i64 %state, ptr @state\nstore ptr %wait, ptr @wait\n"
        for k, kind in enumerate(kinds):
            text += f"%c{k} = getelementptr i64, ptr %words, i64 {k}\n"
            text += f"%w{k} = load {kind}, ptr %c{k}\n"
        arguments = ", ".join(f"{kind} %w{k}" for k, kind in enumerate(kinds))
        text += f"call void @{name}({arguments}) noinline\nret void\n}}\n"
    return text


class DeviceArray(np.ndarray):
    """What this device holds. It is NumPy's, marked so as to tell it from the host's."""

    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__ | {"stream": None}

    def __getitem__(self, key):
        # As in CuPy, there are no scalars.
        is_whole = isinstance(key, tuple) and not key
        return super().__getitem__(... if is_whole else key)


def _empty(shape, dtype=float):
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = RUBBISH
    return array.view(DeviceArray)


@functools.cache
def _machine():
    """The threads' stacks and state. All devices share them, and take turns."""
    memory = np.empty((THREADS + 1, CONTEXT_BYTES + STACK_BYTES), np.uint8)
    state = np.zeros(FIRST_THREAD + THREADS * THREAD_WORDS, np.int64)
    starts = memory.ctypes.data + np.arange(THREADS + 1) * memory.shape[1]
    records = state[FIRST_THREAD:].reshape(THREADS, THREAD_WORDS)
    records[:, CONTEXT], records[:, STACK] = starts[1:], starts[1:] + CONTEXT_BYTES
    state[MAIN] = starts[0]
    return memory, state


_turn = threading.Lock()


class HostDevice:
    """`tamper` may change a module's text, to plant a fault. The counts are of its whole life."""

    linalg, fft = host_libraries.linalg, host_libraries.fft

    def __init__(self, tamper=lambda text: text):
        self.xp = types.SimpleNamespace(**vars(np) | host_libraries.XP | {"empty": _empty})
        # Unlike NumPy, CuPy does not warn of NaN.
        self.xp.matmul = np.errstate(all="ignore")(np.matmul)
        self.tamper, self.launches, self.waits, self.uploads = tamper, 0, 0, 0

    def working(self, arrays=()):
        return contextlib.nullcontext([])

    def load(self, text, names):
        entries = [f"enter_{name}" for name in names]
        text = _for_the_host(self.tamper(text), names)
        found = native.compile_text(text, [*entries, "poison"], level=0)
        return [(found[entry], ctypes.CFUNCTYPE(None)(found["poison"])) for entry in entries]

    def launch(self, kernel, grid, threads, words):
        with _turn:
            self._launch(kernel, grid, threads, words)

    def _launch(self, kernel, grid, threads, words):
        assert 1 <= threads <= THREADS and grid[0] >= 1 and 1 <= grid[1] < 2**16
        (entry, poison), state, words = kernel, _machine()[1], np.array(words, np.int64)
        state[[COUNT, ENTRY, WORDS]] = threads, entry, words.ctypes.data
        self.launches += 1
        for turn, (block, tile) in enumerate(list(np.ndindex(grid))[:: (-1) ** self.launches]):
            state[[BLOCK, TILE]] = block, tile
            poison()
            is_stuck = _scheduler()(state.ctypes.data, (self.launches + turn) % 2)
            assert not is_stuck, "some threads wait for others that never come"

    def address(self, array):
        return array.ctypes.data

    def view(self, address, dtype, shape, strides=None):
        interface = {"data": (address or 8, False), "typestr": np.dtype(dtype).str, "version": 3}
        interface |= {"shape": tuple(shape), "strides": strides and tuple(strides)}
        return np.asarray(types.SimpleNamespace(__array_interface__=interface)).view(DeviceArray)

    def recast(self, array, dtype, shape):
        return np.ndarray(shape, dtype, array.reshape(-1).view(np.uint8)).view(DeviceArray)

    def to_host(self, array):
        self.waits += 1
        return np.array(array)

    def to_device(self, array):
        self.uploads += 1
        return np.array(array, order="C").view(DeviceArray)

    def finish(self):
        self.waits += 1
