"""Runs NumPy functions on a device, beneath the public interface."""

import numpy as np

from fastad.api import dispatch
from fastad.capture.runs import Run, running
from fastad.compiler.stored_types import as_stored, from_stored
from fastad.ir.interpreter import interpret
from gpu.running import run_on


def run_stored(device, program, arrays):
    """Return the outputs and the planned program. Complex and half arrays are welcome."""
    stored = [as_stored(x, value.dtype) for x, value in zip(arrays, program.inputs, strict=True)]
    outputs, planned = run_on(device, program, stored)
    return [from_stored(x, y.dtype) for x, y in zip(outputs, program.outputs, strict=True)], planned


class Traced:
    """A function's program, and the arrays that it takes for these arguments."""

    def __init__(self, function, *args):
        captured, (arrays, objects) = dispatch.trace_call(dispatch.Family(), function, args, {}, {})
        self.captured, self.program = captured, captured.program
        self.arrays = [np.asarray(x, order="C") for x in arrays]
        self.objects = dict(zip(captured.slots, objects, strict=True))

    def interpreted(self):
        with running(Run(self.objects, {})):
            return self.captured.build_result(interpret(self.program, self.arrays), self.objects)

    def on(self, device):
        with running(Run(self.objects, {})):
            outputs, self.planned = run_stored(device, self.program, self.arrays)
        return self.captured.build_result(outputs, self.objects)
