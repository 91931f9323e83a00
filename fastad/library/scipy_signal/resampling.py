"""Changing a signal's rate of sampling."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import scipy.signal

from fastad.library.on_demand import differentiates, floats, reals, require
from fastad.library.scipy_signal.filters import sosfiltfilt
from fastad.library.stencils import correlated, extended


@differentiates(scipy.signal.resample)
def resample(x: Any, num: Any, *, axis: Any = 0) -> Any:
    x, num = np.moveaxis(reals(x), axis, -1), operator.index(num)
    size = operator.index(x.shape[-1])
    shorter = min(size, num)
    require(shorter > 0)
    gain = np.full(shorter // 2 + 1, num / size)
    if shorter % 2 == 0 and num != size:
        # The highest frequency of the shorter signal stands for a pair in the longer.
        gain[-1] *= 2 if num < size else 0.5
    return np.moveaxis(np.fft.irfft(np.fft.rfft(x)[..., : len(gain)] * gain, num), -1, axis)


@differentiates(scipy.signal.decimate)
def decimate(x: Any, q: Any, n: Any = None, ftype: Any = "iir", axis: Any = -1) -> Any:
    x, q = np.moveaxis(reals(x), axis, 0), operator.index(q)
    require(isinstance(ftype, str) and ftype in ("iir", "fir") and q > 0)
    order = (8 if ftype == "iir" else 20 * q) if n is None else operator.index(n)
    if ftype == "iir":
        sections = scipy.signal.cheby1(order, 0.05, 0.8 / q, output="sos")
        smooth = sosfiltfilt(sections, x, 0, padlen=3 * (order + 1))
    else:
        weights = floats(scipy.signal.firwin(order + 1, 1 / q, window="hamming"))
        smooth = correlated(extended(x, order - order // 2, order // 2, "constant"), weights)
    return np.moveaxis(smooth[::q], 0, axis)
