"""SciPy's transforms are NumPy's, with hints on how to run that do not change the result."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from fastad.capture.table import FUNCTIONS, replaces
from fastad.library.fourier import variants


def _as_sequence(option: Any) -> Any:
    """SciPy takes one integer for a sequence of one."""
    return option if option is None or np.iterable(option) else [option]


def _with_hints(function: Callable[..., Any], is_many: bool) -> Callable[..., Any]:
    def call(
        x: Any,
        *args: Any,
        overwrite_x: Any = False,
        workers: Any = None,
        plan: Any = None,
        **options: Any,
    ) -> Any:
        if plan is not None:
            return NotImplemented
        if not is_many:
            return function(x, *args[:3], **options)
        options |= {name: _as_sequence(options[name]) for name in {"s", "axes"} & options.keys()}
        return function(x, *map(_as_sequence, args[:2]), *args[2:3], **options)

    return call


for _name, _function in variants().items():
    replaces(getattr(scipy.fft, _name))(_with_hints(_function, is_many=_name[-1] in "2n"))
replaces(scipy.fft.fftshift)(FUNCTIONS[np.fft.fftshift])
replaces(scipy.fft.ifftshift)(FUNCTIONS[np.fft.ifftshift])
