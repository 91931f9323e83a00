"""Which device a trace is for, and the outside arrays that lie on a GPU."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastad.capture.guards import Path
from fastad.capture.inputs import outside_array
from fastad.capture.trace import Trace, current
from fastad.capture.tracer import Tracer, is_supported
from fastad.errors import unsupported
from fastad_kernels.cuda import foreign, transfers


@contextmanager
def naming_the_line() -> Iterator[None]:
    try:
        yield
    except foreign.Refused as refusal:
        raise unsupported(*refusal.args) from None


def download(array: foreign.Foreign) -> np.ndarray:
    with naming_the_line():
        return transfers.download(array)


def on_device(device: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """What `jit(function, device=...)` traces. The whole trace goes to the outermost one named."""
    trace = current()
    if trace.is_device_settled:
        return function(*args, **kwargs)
    if trace.device not in (None, device):
        raise unsupported(
            "this function calls one that is for the CPU and one that is for the GPU",
            "Name one device for all of it with fastad.jit, or call the two from plain Python.",
        )
    trace.device, trace.is_device_settled = device, True
    try:
        return function(*args, **kwargs)
    finally:
        trace.is_device_settled = False


def chosen(trace: Trace) -> str:
    if trace.device == "cpu" and trace.gpu_inputs:
        raise unsupported(
            "a function with device='cpu' was given an array that is on a GPU",
            "Copy the array to the host, or leave `device` out.",
        )
    return "cuda" if trace.gpu_inputs else trace.device or "cpu"


def lift_if_on_gpu(trace: Trace, array: Any, path: Path) -> Tracer | None:
    """Return an array on a GPU as an input, for which the guard gives its description."""
    if not foreign.may_be_on_gpu(array):
        return None
    guards, name = trace.guards, trace.guards.constant
    if not foreign.is_on_gpu(array):
        guards.require(f"not {name(foreign.is_on_gpu)}({path})")
        return None
    with naming_the_line():
        found = foreign.describe(array)
    if not is_supported(found.dtype) or not found.dtype.isnative:
        raise unsupported(
            f"an array of {found.dtype} cannot be used on a GPU",
            "Convert it to a numeric dtype in the machine's own byte order.",
        )
    path = guards.fetch(f"{name(foreign.describe)}({path})", path.key)
    guards.require(f"{path}.layout == {name(found.layout)}")
    order, expression = tuple(range(len(found.shape))), path.variable
    if not found.is_dense:
        order = tuple(sorted(order, key=lambda axis: -abs(found.strides[axis])))
        expression += f".transpose({order})"
    given = found.transpose(order)
    value = trace.new_input(np.broadcast_to(np.zeros((), given.dtype), given.shape), expression)
    del trace.examples.values[value]
    trace.examples.remote[value] = functools.partial(download, given)
    trace.gpu_inputs[value] = given
    return outside_array(trace, found, path, value, order, "is_writeable")
