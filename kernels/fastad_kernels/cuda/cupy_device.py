"""An NVIDIA GPU, driven through CuPy.

All work goes on CuPy's current stream, with memory from CuPy's current allocator. Its pool hands
freed memory only to later work on the same stream, so a workspace may be dropped as soon as its
last launch is queued. Other streams are joined by events, for which the host never waits.
"""

from __future__ import annotations

import functools
import importlib
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastad_kernels.cuda import nvvm
from fastad_kernels.cuda.foreign import LEGACY_STREAM, Foreign, Refused, dense_strides
from fastad_kernels.cuda.nvvm import INSTALL, Unavailable

# The status of an allocation that failed, in both the runtime and the driver.
_OUT_OF_MEMORY = 2

_opened: dict[int, CupyDevice] = {}


def _unavailable(reason: str) -> Unavailable:
    return Unavailable(
        f"fastad cannot run on a GPU, because {reason}.\n"
        f"It needs an NVIDIA GPU, a driver for CUDA 12 or later, and: {INSTALL}"
    )


@functools.cache
def _cupy() -> Any:
    try:
        cupy = importlib.import_module("cupy")
    except Exception as error:
        raise _unavailable("CuPy is missing or broken") from error
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except Exception as error:
        raise _unavailable(f"CUDA finds no usable GPU or driver ({error})") from None
    if not count:
        raise _unavailable("CUDA finds no GPU")
    if not nvvm.is_installed():
        raise _unavailable("Numba-CUDA or its NVVM is missing")
    return cupy


def is_available() -> bool:
    try:
        _cupy()
    except Unavailable:
        return False
    return True


def open_gpu(number: int) -> CupyDevice:
    return _opened.get(number) or _opened.setdefault(number, CupyDevice(_cupy(), number))


def device_for(arrays: Sequence[Foreign]) -> CupyDevice:
    """Return the GPU that holds the arrays, or if there are none, CuPy's current one."""
    runtime = _cupy().cuda.runtime
    # An empty array may have no address, and is at home anywhere.
    numbers = {_place_of(x, runtime) for x in arrays if 0 not in x.shape}
    if len(numbers) > 1:
        raise Refused(
            f"the arrays are on different GPUs: {' and '.join(map(str, sorted(numbers)))}",
            "Copy them all to one.",
        )
    return open_gpu(numbers.pop() if numbers else runtime.getDevice())


def _place_of(x: Foreign, runtime: Any) -> int:
    if x.gpu is not None:
        return x.gpu
    attributes = runtime.pointerGetAttributes(x.address)
    if attributes.type == runtime.memoryTypeUnregistered:
        raise Refused(
            f"this {type(x.owner).__name__} claims to be on a GPU, but CUDA does not know of it",
            "Check that it has not been freed, or pass a NumPy array.",
        )
    return attributes.device


def release_finished() -> None:
    for device in list(_opened.values()):
        device.release_finished()


class CupyDevice:
    def __init__(self, cupy: Any, number: int) -> None:
        self.xp, self.number = cupy, number
        # What queued work still uses, each with the event that follows that work.
        self._in_use: dict[Any, list[Any]] = {}
        self._lock = threading.Lock()

    # These load cuBLAS and its kin, which most programs do not need.
    @property
    def linalg(self) -> Any:
        return importlib.import_module("cupyx.scipy.linalg")

    @property
    def fft(self) -> Any:
        return importlib.import_module("cupyx.scipy.fft")

    @contextmanager
    def working(self, arrays: Sequence[Foreign] = ()) -> Iterator[list[Any]]:
        cuda = self.xp.cuda
        with cuda.Device(self.number), _plain_errors():
            self.release_finished()
            ours = cuda.get_current_stream().ptr
            others = {x.stream for x in arrays if x.stream is not None} - {ours or LEGACY_STREAM}
            for stream in others:
                ready = self._event_on(stream)
                cuda.runtime.streamWaitEvent(ours, ready.ptr)
            kept = [x.owner for x in arrays if not x.is_freed_in_order]
            try:
                yield kept
            finally:
                # The arrays' owners may go on to overwrite them, free them, or read the results.
                done = self._event_on(ours)
                for stream in others:
                    cuda.runtime.streamWaitEvent(stream, done.ptr)
                with self._lock:
                    self._in_use[done] = kept

    def _event_on(self, stream: int) -> Any:
        event = self.xp.cuda.Event(disable_timing=True)
        self.xp.cuda.runtime.eventRecord(event.ptr, stream)
        return event

    def release_finished(self) -> None:
        """Stop at the first that is unfinished, so that a long queue does not slow each call."""
        # Freeing an array runs other code, which must not find the lock held.
        finished = []
        with self._lock:
            while self._in_use and (event := next(iter(self._in_use))).done:
                finished.append(self._in_use.pop(event))

    def load(self, text: str, names: Sequence[str]) -> Sequence[Any]:
        cuda = self.xp.cuda
        capability = divmod(int(cuda.Device(self.number).compute_capability), 10)
        module = cuda.Module()
        module.load(nvvm.to_image(text, capability))
        return [module.get_function(name) for name in names]

    def launch(
        self, kernel: Any, grid: tuple[int, int], threads: int, words: Sequence[int]
    ) -> None:
        kernel(grid, (threads,), tuple(map(np.int64, words)))

    def address(self, array: Any) -> int:
        return array.data.ptr

    def view(
        self,
        address: int,
        dtype: np.dtype,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
    ) -> Any:
        if 0 in shape:
            return self.xp.empty(tuple(shape), dtype)
        strides = dense_strides(shape, dtype) if strides is None else tuple(strides)
        reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
        behind, size = -sum(x for x in reaches if x < 0), sum(map(abs, reaches)) + dtype.itemsize
        cuda = self.xp.cuda
        memory = cuda.UnownedMemory(address - behind, size, None, self.number)
        return self.xp.ndarray(tuple(shape), dtype, cuda.MemoryPointer(memory, behind), strides)

    def recast(self, array: Any, dtype: np.dtype, shape: Sequence[int]) -> Any:
        return self.xp.ndarray(tuple(shape), dtype, array.data)

    def to_host(self, array: Any) -> np.ndarray:
        return array.get()

    def to_device(self, array: np.ndarray) -> Any:
        # CuPy reads pinned memory only when the stream gets there, by when it may have changed.
        if array.size and self.xp.cuda.pinned_memory.is_memory_pinned(array.ctypes.data):
            array = array.copy()
        return self.xp.array(array, order="C")

    def finish(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise _unavailable(f"one of CUDA's libraries is missing ({error})") from error
    except RuntimeError as error:
        is_cudas = type(error).__name__ in ("CUDARuntimeError", "CUDADriverError")
        if is_cudas and getattr(error, "status", None) == _OUT_OF_MEMORY:
            raise MemoryError(str(error)) from error
        raise
