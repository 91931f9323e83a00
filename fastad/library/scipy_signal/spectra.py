"""Power spectra, frequency responses and the analytic signal."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import scipy.signal

from fastad.library.on_demand import (
    constant_call,
    differentiates,
    floats,
    rank,
    reals,
    require,
)
from fastad.library.operands import as_array
from fastad.library.scipy_signal.filters import detrend as remove_trend


@differentiates(scipy.signal.hilbert)
def hilbert(x: Any, N: Any = None, axis: Any = -1) -> Any:
    spectrum = np.fft.fft(np.moveaxis(reals(x), axis, -1), N)
    k = np.arange(count := operator.index(spectrum.shape[-1]))
    gain = np.where((k == 0) | (2 * k == count), 1.0, 2.0 * (2 * k < count))
    return np.moveaxis(np.fft.ifft(spectrum * gain), -1, axis)


@differentiates(scipy.signal.freqz)
def freqz(b: Any, a: Any = 1, worN: Any = 512, whole: Any = False, *, fs: Any = 2 * np.pi) -> Any:
    require(worN is not None)
    is_count = not rank(worN) and as_array(worN).dtype.kind in "iu"
    count = operator.index(worN) if is_count else None
    w = (
        np.atleast_1d(reals(worN))
        if count is None
        else floats(np.arange(count)) * fs / (count * (1 if whole else 2))
    )
    b, a = (np.atleast_1d(floats(x)) for x in (b, a))
    require(b.ndim == a.ndim == 1)
    delay = np.exp(-2j * np.pi * w / fs)
    return w, np.polyval(b[::-1], delay) / np.polyval(a[::-1], delay)


@differentiates(scipy.signal.freqs)
def freqs(b: Any, a: Any, worN: Any) -> Any:
    require(rank(worN))
    w = reals(worN)
    return w, np.polyval(floats(b), 1j * w) / np.polyval(floats(a), 1j * w)


@differentiates(scipy.signal.welch)
def welch(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = 256,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    *,
    scaling: Any = "density",
    axis: Any = -1,
) -> Any:
    x = np.moveaxis(reals(x), axis, -1)
    require(isinstance(window, str | tuple) and scaling in ("density", "spectrum"))
    width = min(operator.index(nperseg or 256), operator.index(x.shape[-1]))
    step, size = (
        width - (width // 2 if noverlap is None else noverlap),
        operator.index(nfft or width),
    )
    require(step > 0 and size >= width and not callable(detrend))
    taper = constant_call(scipy.signal.get_window, window, width)
    pieces = np.lib.stride_tricks.sliding_window_view(x, width, -1)[..., ::step, :]
    spectra = np.fft.rfft((remove_trend(pieces, -1, detrend) if detrend else pieces) * taper, size)
    k = np.arange(size // 2 + 1)
    power = np.mean(spectra.real**2 + spectra.imag**2, axis=-2) * np.where(2 * k % size, 2, 1)
    power = power / (fs * (taper @ taper) if scaling == "density" else np.sum(taper) ** 2)
    return floats(k) * fs / size, np.moveaxis(power, -1, axis)


@differentiates(scipy.signal.periodogram)
def periodogram(
    x: Any,
    fs: Any = 1.0,
    window: Any = "boxcar",
    *,
    detrend: Any = "constant",
    scaling: Any = "density",
    axis: Any = -1,
) -> Any:
    size = reals(x).shape[axis]
    return welch(x, fs, window or "boxcar", size, 0, None, detrend, scaling=scaling, axis=axis)
