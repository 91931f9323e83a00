"""Fourier transforms. ONNX keeps the real and imaginary parts along a last axis."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fastad.onnx.operators.windows import layout, windows_along
from fastad.onnx.table import Int, Tensor, operator


@operator("DFT")
def transform(
    x: Tensor, length: Int | None = None, axis: Int | None = None, *, inverse: int, onesided: int
) -> Tensor:
    axis = normalize_axis_index(-2 if axis is None else axis, x.ndim)
    # Small terms are differences of large ones, and would be lost in single precision.
    x = x.astype(float)
    signal = x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]
    if inverse and onesided:
        return np.fft.irfft(signal, length, axis)[..., None]
    function = np.fft.ifft if inverse else np.fft.rfft if onesided else np.fft.fft
    spectrum = function(signal, length, axis)
    return np.stack([spectrum.real, spectrum.imag], -1)


@operator("STFT")
def short_time_transform(
    x: Tensor, step: Int, window: Tensor = None, length: Int | None = None, *, onesided: int
) -> Tensor:
    width = length or (x.shape[1] if window is None else len(window))
    (times,) = layout(x.shape[1:2], [width], [step], None, None)
    frames = windows_along(x, 1, times).swapaxes(1, 2)
    frames = frames if window is None else frames * window[:, None]
    return transform(frames, inverse=0, onesided=onesided)
