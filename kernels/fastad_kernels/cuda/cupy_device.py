"""An NVIDIA GPU, driven through CuPy."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastad_kernels.cuda import nvvm
from fastad_kernels.cuda.nvvm import INSTALL, Unavailable


@functools.cache
def open_gpu(number: int) -> CupyDevice:
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        raise Unavailable(f"running on a GPU needs CuPy: {INSTALL}") from error
    if not cupy.is_available():
        raise Unavailable("running on a GPU needs an NVIDIA GPU and its driver")
    return CupyDevice(cupy, number)


class CupyDevice:
    def __init__(self, cupy: Any, number: int) -> None:
        self.xp, self.number = cupy, number
        self.linalg = importlib.import_module("cupyx.scipy.linalg")
        self.fft = importlib.import_module("cupyx.scipy.fft")

    def load(self, text: str, names: Sequence[str]) -> Sequence[Any]:
        capability = divmod(int(self.xp.cuda.Device(self.number).compute_capability), 10)
        module = self.xp.cuda.function.Module()
        module.load(nvvm.to_ptx(text, capability).encode())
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
        cuda = self.xp.cuda
        memory = cuda.MemoryPointer(cuda.UnownedMemory(address, 0, None, self.number), 0)
        return self.xp.ndarray(tuple(shape), dtype, memory, strides and tuple(strides))

    def to_host(self, array: Any) -> np.ndarray:
        return array.get()

    def to_device(self, array: np.ndarray) -> Any:
        return self.xp.asarray(array, order="C")
