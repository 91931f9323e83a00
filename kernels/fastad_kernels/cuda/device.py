"""What a program needs from a GPU. CuPy provides it, and so does a stand-in for tests."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from fastad_kernels.cuda.foreign import Foreign


class Device(Protocol):
    """All work is queued in order, and only `to_host` and `finish` wait for it.

    The three modules work on its arrays. They offer what CuPy has of `numpy`, `scipy.linalg` and
    `scipy.fft`.
    """

    xp: Any

    @property
    def linalg(self) -> Any: ...

    @property
    def fft(self) -> Any: ...

    def working(self, arrays: Sequence[Foreign] = ()) -> AbstractContextManager[list[Any]]:
        """Make this the current GPU, and queue work in order with all else that uses the arrays.

        They, and whatever is added to the list that it gives, stay alive until that work ends.
        """

    def load(self, text: str, names: Sequence[str]) -> Sequence[Any]:
        """Compile a module of NVVM IR, and return the named kernels."""

    def launch(
        self, kernel: Any, grid: tuple[int, int], threads: int, words: Sequence[int]
    ) -> None:
        """Each parameter of a kernel is one signed 64-bit word."""

    def address(self, array: Any) -> int: ...

    def view(
        self,
        address: int,
        dtype: np.dtype,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
    ) -> Any:
        """An array on memory that someone else keeps alive. Strides count bytes."""

    def recast(self, array: Any, dtype: np.dtype, shape: Sequence[int]) -> Any:
        """Another array on the memory of one in C order, which it keeps alive."""

    def to_host(self, array: Any) -> np.ndarray: ...

    def to_device(self, array: np.ndarray) -> Any: ...

    def finish(self) -> None: ...
