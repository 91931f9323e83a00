"""Reading and writing another library's array on a GPU, whatever its layout."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastad_kernels.cuda import cupy_device
from fastad_kernels.cuda.device import Device
from fastad_kernels.cuda.foreign import Foreign, describe, may_be_on_gpu


def _words(device: Device, x: Foreign, size: int) -> Any:
    """A view with one more axis, along which each element is cut into words of some bytes."""
    shape, strides = (*x.shape, x.dtype.itemsize // size), (*x.strides, size)
    return device.view(x.address, np.dtype(f"u{size}"), shape, strides)


def _word_size(*arrays: Foreign) -> int:
    """A misaligned access would leave the GPU unusable until the process ends."""
    return math.gcd(8, *(n for x in arrays for n in (x.address, x.dtype.itemsize, *x.strides)))


def packed(device: Device, x: Foreign) -> Any:
    """Return memory with the elements in C order: the array's own, if they lie so already."""
    if x.is_dense and x.address % x.dtype.itemsize == 0:
        return device.view(x.address, np.dtype(np.uint8), [math.prod(x.shape) * x.dtype.itemsize])
    return _words(device, x, _word_size(x)).copy()


def download(x: Foreign) -> np.ndarray:
    device = cupy_device.device_for([x])
    with device.working([x]):
        return device.to_host(packed(device, x)).reshape(-1).view(x.dtype).reshape(x.shape)


def upload(device: Device, array: np.ndarray) -> Any:
    """Copy the bytes, since the device may not know the dtype."""
    words = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return device.recast(device.to_device(words), array.dtype, array.shape)


def assign(target: np.ndarray | Foreign, contents: Any) -> None:
    """Write a program's output to the caller's array. If that is on a GPU, so is the output."""
    if not isinstance(target, Foreign):
        target[...] = download(describe(contents)) if may_be_on_gpu(contents) else contents
        return
    source = describe(contents)
    device, size = cupy_device.device_for([target, source]), _word_size(target, source)
    with device.working([target]):
        _words(device, target, size)[...] = _words(device, source, size)
