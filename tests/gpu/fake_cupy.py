"""As much of CuPy as `CupyDevice` calls, with two GPUs made of the host's stand-in.

Nothing on a stream runs until the host waits for it, and then only what it was told to follow. So
work that lacks an event reads rubbish. Freed memory is spoiled by the next work on its stream.
"""

import collections
import itertools
import math
import threading
import types

import numpy as np

from gpu.host_device import RUBBISH, HostDevice

UNREGISTERED, ON_DEVICE = 0, 2


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class OutOfMemoryError(MemoryError):
    pass


class _Current(threading.local):
    gpu, stream = 0, 0


class Machine:
    """The streams and memory of two GPUs. `cupy` is the module that drives them."""

    def __init__(self):
        self.current, self.host, self.waits = _Current(), HostDevice(), 0
        self.queues = collections.defaultdict(collections.deque)
        self.blocks, self.events, self.pinned = [], {}, set()
        self.bytes_in_use, self.most_bytes = 0, 1 << 30
        self.cupy = _module(self)

    def key(self, stream=None):
        """Each GPU has a default stream of its own, which is both 0 and 1."""
        return self.current.gpu, (self.current.stream if stream is None else stream) or 1

    def enqueue(self, work, stream=None):
        self.queues[self.key(stream)].append(work)

    def mark(self, stream):
        """Return a stream's key, and a list that is filled when it has got this far."""
        reached = []
        self.enqueue(lambda: reached.append(True), stream)
        return self.key(stream), reached

    def run_until(self, key, reached):
        while not reached:
            self.queues[key].popleft()()

    def wait(self, stream=None):
        self.waits += 1
        self.run_until(*self.mark(stream))

    def allocate(self, size):
        self.blocks.append((np.full(max(size, 1), RUBBISH, np.uint8), self.current.gpu))
        return self.blocks[-1][0]

    def attributes(self, address):
        for block, gpu in self.blocks:
            if 0 <= address - block.ctypes.data < block.size:
                return types.SimpleNamespace(type=ON_DEVICE, device=gpu)
        return types.SimpleNamespace(type=UNREGISTERED, device=-2)


def _module(machine):
    current, handles = machine.current, itertools.count(100)

    class Device:
        compute_capability = "86"

        def __init__(self, device=None):
            self.id = device

        def __enter__(self):
            self._before, current.gpu = current.gpu, self.id

        def __exit__(self, *exception):
            current.gpu = self._before

    class Event:
        def __init__(self, block=False, disable_timing=False, interprocess=False):
            self.ptr = next(handles)

        def __del__(self):
            machine.events.pop(self.ptr, None)

        @property
        def done(self):
            return bool(machine.events[self.ptr][1])

    def event_record(event, stream):
        machine.events[event] = machine.mark(stream)

    def stream_wait_event(stream, event, flags=0):
        mark = machine.events[event]
        machine.enqueue(lambda: machine.run_until(*mark), stream)

    class Module:
        def load(self, cubin):
            self._text, self._gpu = cubin.decode(), current.gpu

        def get_function(self, name):
            (kernel,) = machine.host.load(self._text, [name])

            def function(grid, block, args):
                assert current.gpu == self._gpu and {type(x) for x in args} <= {np.int64}
                machine.enqueue(lambda: machine.host.launch(kernel, grid, *block, args))

            return function

    class UnownedMemory:
        def __init__(self, ptr, size, owner, device_id=-1):
            self.ptr, self.size, self.device_id = ptr, size, device_id

    class PooledMemory:
        size = 0

        def __init__(self, size):
            if machine.bytes_in_use + size > machine.most_bytes:
                raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
            self.block, self.size, self.key = machine.allocate(size), size, machine.key()
            self.ptr, self.device_id = self.block.ctypes.data, current.gpu
            machine.bytes_in_use += size

        def __del__(self):
            if self.size:
                machine.bytes_in_use -= self.size
                machine.queues[self.key].append(lambda block=self.block: block.fill(RUBBISH))

    class MemoryPointer:
        def __init__(self, mem, offset):
            self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    class ndarray:
        def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
            self.shape, self.dtype = tuple(shape), np.dtype(dtype)
            self.nbytes = math.prod(shape) * self.dtype.itemsize
            self.data = memptr or MemoryPointer(PooledMemory(self.nbytes), 0)
            word = np.dtype(f"V{self.dtype.itemsize}")
            self._values = machine.host.view(self.data.ptr, word, shape, strides).view(self.dtype)
            self.strides, memory = self._values.strides, self.data.mem
            low, high = np.lib.array_utils.byte_bounds(self._values)
            assert not self.nbytes or memory.ptr <= low < high <= memory.ptr + memory.size

        @property
        def __cuda_array_interface__(self):
            return self._values.__array_interface__ | {"stream": current.stream or 1}

        def __getitem__(self, key):
            assert key == ()
            return self

        def __setitem__(self, key, source):
            assert current.gpu == self.data.device_id
            machine.enqueue(lambda a=self._values[key], b=source._values: np.copyto(a, b))

        def copy(self):
            new = ndarray(self.shape, self.dtype)
            new[...] = self
            return new

        def get(self):
            assert current.gpu == self.data.device_id
            machine.wait()
            return np.array(self._values)

    def empty(shape, dtype=float):
        return ndarray(shape if isinstance(shape, tuple) else (shape,), dtype)

    def zeros(shape, dtype=float):
        return array(np.zeros(shape, dtype))

    def array(obj, dtype=None, *, order="K"):
        new = ndarray(obj.shape, obj.dtype)
        staged = obj if obj.ctypes.data in machine.pinned else obj.copy()
        machine.enqueue(lambda values=new._values: np.copyto(values, staged))
        return new

    space = types.SimpleNamespace
    runtime = space(
        getDeviceCount=lambda: 2,
        getDevice=lambda: current.gpu,
        pointerGetAttributes=lambda ptr: machine.attributes(ptr),
        memoryTypeUnregistered=UNREGISTERED,
        eventRecord=event_record,
        streamWaitEvent=stream_wait_event,
        CUDARuntimeError=CUDARuntimeError,
    )
    cuda = space(
        **{x.__name__: x for x in (Device, Event, Module, UnownedMemory, MemoryPointer)},
        get_current_stream=lambda: space(ptr=current.stream, synchronize=machine.wait),
        pinned_memory=space(is_memory_pinned=lambda data: data in machine.pinned),
        runtime=runtime,
    )
    return space(cuda=cuda, ndarray=ndarray, empty=empty, zeros=zeros, array=array)
