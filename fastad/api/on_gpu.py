"""Running a trace on a GPU."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from typing import Any

from fastad.capture.devices import download, naming_the_line
from fastad.capture.entry import Captured
from fastad.compiler import gpu
from fastad.compiler.stored_types import as_stored, from_stored, stored_type
from fastad.errors import user_location
from fastad.ir.interpreter import interpret
from fastad_kernels.cuda import cupy_device, transfers
from fastad_kernels.cuda.device import Device
from fastad_kernels.cuda.foreign import Foreign
from fastad_kernels.cuda.program import Program
from fastad_kernels.cuda.runner import Loaded


def by_value(captured: Captured) -> list[int]:
    """The positions of the host's scalars, which a launch takes as parameters."""
    shapes = (stored_type(value).shape for value in captured.program.inputs)
    return [k for k, shape in enumerate(shapes) if not shape and k not in captured.gpu_inputs]


class OnGpu:
    """A function from a trace's inputs to its outputs, which stay on the GPU if any input is."""

    def __init__(self, captured: Captured) -> None:
        self.captured, self._lock = captured, threading.RLock()
        self._program: Program | None = None
        self._loaded: dict[Device, Loaded] = {}

    def _load(self, device: Device) -> Loaded:
        with self._lock:
            if self._program is None:
                self._program = gpu.compile_for_gpu(self.captured.program, by_value(self.captured))
            if device not in self._loaded:
                self._loaded[device] = Loaded(self._program, device)
            return self._loaded[device]

    def __call__(self, *inputs: Any) -> tuple:
        captured = self.captured
        arrays = [inputs[k] for k in captured.gpu_inputs]
        with naming_the_line():
            device = cupy_device.device_for(arrays)
        try:
            with device.working(arrays) as kept:
                loaded = self._loaded.get(device) or self._load(device)
                kept.append(loaded)
                return self._results(device, loaded(*self._stored(device, inputs)))
        except MemoryError as error:
            raise MemoryError(
                f"the GPU has too little free memory for this call: {error}\n{user_location()}"
            ) from None

    def _stored(self, device: Device, inputs: Sequence[Any]) -> Iterator[Any]:
        for x, value in zip(inputs, self.captured.program.inputs, strict=True):
            yield transfers.packed(device, x) if type(x) is Foreign else as_stored(x, value.dtype)

    def _results(self, device: Device, outputs: Sequence[Any]) -> tuple:
        results, captured = [], self.captured
        for k, (x, value) in enumerate(zip(outputs, captured.program.outputs, strict=True)):
            if not captured.gpu_inputs:
                x = from_stored(device.to_host(x), value.dtype)
                x = x[()] if k in captured.scalars else x
            elif x.dtype != value.dtype:
                x = device.recast(x, value.dtype, x.shape[: value.ndim])
            results.append(x)
        return tuple(results)

    def interpret(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """Compute on the host, but leave the results where compiled code would."""
        on_host = [download(x) if type(x) is Foreign else x for x in inputs]
        outputs = interpret(self.captured.program, on_host)
        if not (arrays := [inputs[k] for k in self.captured.gpu_inputs]):
            return outputs
        with naming_the_line():
            device = cupy_device.device_for(arrays)
        with device.working(arrays):
            return [transfers.upload(device, x) for x in outputs]
