"""SciPy's transforms are NumPy's, with hints on how to run that do not change the result."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from fastad.capture.table import FUNCTIONS, replaces
from fastad.library.fourier import variants


def _with_hints(function: Callable[..., Any], is_many: bool) -> Callable[..., Any]:
    def call(
        x: Any, *args: Any, overwrite_x: Any = False, workers: Any = None, **options: Any
    ) -> Any:
        for name in {"s", "axes"} & options.keys() if is_many else ():
            # SciPy takes one integer for a sequence of one.
            is_single = options[name] is not None and not np.iterable(options[name])
            options[name] = [options[name]] if is_single else options[name]
        return NotImplemented if "plan" in options else function(x, *args[:3], **options)

    return call


for _name, _function in variants().items():
    replaces(getattr(scipy.fft, _name))(_with_hints(_function, is_many=_name[-1] in "2n"))
replaces(scipy.fft.fftshift)(FUNCTIONS[np.fft.fftshift])
replaces(scipy.fft.ifftshift)(FUNCTIONS[np.fft.ifftshift])
