"""Where another library's array lies on a GPU, found without touching the GPU or its contents.

CuPy's arrays and PyTorch's tensors are asked directly. Any other object is read as version 3 of
`__cuda_array_interface__` specifies.
"""

from __future__ import annotations

import importlib
import math
import sys
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_INTERFACE = "__cuda_array_interface__"
# How the interface names the default stream, which CUDA's own calls also know as 0.
LEGACY_STREAM = 1


class Refused(Exception):
    """These arrays cannot be used. Its arguments are the cause and a way out."""


class Foreign(NamedTuple):
    """An array on a GPU. Strides count bytes, and `owner` keeps the memory alive."""

    owner: Any
    address: int
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_writeable: bool = True
    # The stream on which its contents may still be in the making.
    stream: int | None = None
    # The GPU's number, if the owner tells it.
    gpu: int | None = None
    # Whether its memory is used again only by work that is queued behind ours.
    is_freed_in_order: bool = False

    @property
    def layout(self) -> tuple:
        return self.dtype, self.shape, self.strides

    @property
    def is_dense(self) -> bool:
        """Whether it is in C order with no gaps."""
        wanted = dense_strides(self.shape, self.dtype)
        if self.strides == wanted or 0 in self.shape:
            return True
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, wanted))  # noqa: B905

    def transpose(self, order: Sequence[int]) -> Foreign:
        shape, strides = (tuple(x[axis] for axis in order) for x in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)


def dense_strides(shape: Sequence[int], dtype: np.dtype) -> tuple[int, ...]:
    return tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def may_be_on_gpu(x: Any) -> bool:
    """Whether an object's kind has the interface. No code of the object's is run."""
    if hasattr(type(x), _INTERFACE):
        return True
    try:
        return not isinstance(x, type) and _INTERFACE in object.__getattribute__(x, "__dict__")
    except AttributeError:
        return False


def is_on_gpu(x: Any) -> bool:
    if not may_be_on_gpu(x):
        return False
    # A tensor that requires grad raises an error of its own when asked for the interface.
    return x.is_cuda if _is_a(x, "torch", "Tensor") else hasattr(x, _INTERFACE)


def _is_a(x: Any, module: str, name: str) -> bool:
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def describe(x: Any) -> Foreign:
    if _is_a(x, "cupy", "ndarray"):
        # It has no stream of its own. It is ready on CuPy's current one, where our work goes too.
        data = x.data
        return Foreign(x, data.ptr, x.dtype, x.shape, x.strides, True, None, data.device_id, True)
    if _is_a(x, "torch", "Tensor"):
        return _tensor(x, sys.modules["torch"])
    interface = getattr(x, _INTERFACE)
    if interface.get("mask") is not None or hasattr(type(x), "iloc"):
        raise Refused(
            f"this {type(x).__name__} has a mask or labels, which a plain array lacks",
            "Pass its values, and any mask as an array of its own.",
        )
    if (stream := interface.get("stream")) == 0:
        raise Refused(
            f"this {type(x).__name__} names the stream 0, which {_INTERFACE} forbids as ambiguous",
            "Have it name 1 for the legacy default stream, 2 for the thread's own, or None.",
        )
    dtype = _bfloat16() if interface["typestr"] == "<V2" else np.dtype(interface["typestr"])
    shape, strides = tuple(map(int, interface["shape"])), interface.get("strides")
    strides = dense_strides(shape, dtype) if strides is None else tuple(map(int, strides))
    if len(strides) != len(shape) or min(shape, default=0) < 0:
        raise Refused(
            f"this {type(x).__name__} claims the shape {shape} and the strides {strides}",
            f"Correct its {_INTERFACE}.",
        )
    address, is_read_only = interface["data"]
    return Foreign(x, int(address or 0), dtype, shape, strides, not is_read_only, stream)


def _tensor(x: Any, torch: Any) -> Foreign:
    """The interface omits a tensor's stream and a pending conjugation, so it will not do."""
    name = str(x.dtype).removeprefix("torch.")
    is_plain = x.is_cuda and x.layout is torch.strided and not x.is_nested
    if not is_plain or (name != "bfloat16" and name not in np.sctypeDict):
        raise Refused(
            f"this tensor of {name} is not a dense array of one of NumPy's dtypes",
            "Convert it first, with .to_dense() or .float().",
        )
    dtype = _bfloat16() if name == "bfloat16" else np.dtype(name)
    real = x.resolve_conj().resolve_neg() if x.is_conj() or x.is_neg() else x
    return Foreign(
        real,
        real.data_ptr(),
        dtype,
        tuple(real.shape),
        tuple(step * dtype.itemsize for step in real.stride()),
        # PyTorch's own derivatives would not know of a write.
        is_writeable=real is x and not x.requires_grad,
        stream=torch.cuda.current_stream(x.device).cuda_stream or LEGACY_STREAM,
        gpu=x.device.index,
        is_freed_in_order=True,
    )


def _bfloat16() -> np.dtype:
    try:
        return np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise Refused("bfloat16 needs ml_dtypes", "Install it: pip install ml_dtypes") from None


def overlap(first: Foreign, second: Foreign) -> bool:
    def footprint(x: Foreign) -> np.ndarray:
        # NumPy compares only addresses, so these arrays are never read.
        interface = {"data": (x.address, True), "typestr": f"|V{x.dtype.itemsize}", "version": 3}
        interface |= {"shape": x.shape, "strides": x.strides}
        return np.asarray(types.SimpleNamespace(__array_interface__=interface))

    if 0 in first.shape or 0 in second.shape:
        return False
    return np.shares_memory(footprint(first), footprint(second))
