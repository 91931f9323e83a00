"""BLAS and LAPACK routines on a device, by the libraries that it offers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastad_kernels.cuda.device import Device


class Address(NamedTuple):
    """What a routine is given in place of an array."""

    address: int
    dtype: np.dtype


ROUTINES: dict[str, Callable[..., None]] = {}


def call(device: Device, name: str, arguments: Sequence[Any]) -> None:
    """The arguments are those of the Fortran routine: letters, numbers and addresses."""
    ROUTINES[name](device, *arguments)
