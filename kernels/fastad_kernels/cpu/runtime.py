"""A kernel as a Python function: one native call, which also allocates the results."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from fastad_kernels.cpu import launcher, native, pieces, support
from fastad_kernels.cpu.emitter import CpuEmitter
from fastad_kernels.cpu.frame import NAME, Handler, KernelFrame, Unit
from fastad_kernels.language import Call, Kernel
from fastad_kernels.storage import find_privates, plan_storage


class _Mailbox(threading.local):
    """What a handler leaves for the caller, who collects it as soon as the kernel returns."""

    results: list[np.ndarray]


_mailbox = _Mailbox()


def _deliver(inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
    _mailbox.results = [array.copy() for array in inputs]


class Executable:
    """A scheduled kernel and its LLVM text. Machine code is made only on `load`.

    `working_bytes` is what a call holds on one thread, but for arrays that are sized at run time.
    """

    def __init__(self, kernel: Kernel) -> None:
        late = [array for array, shape in kernel.outputs if shape is None]
        if late:
            kernel.body.append(Call("deliver", _deliver, late, []))
        early = [array for array, shape in kernel.outputs if shape is not None]
        arguments = [*kernel.inputs, *kernel.constants, *early]
        pieces.split(kernel.body)
        find_privates(kernel.body, arguments)
        storage = plan_storage(kernel.body, set(arguments))
        self.kernel, self._unit = kernel, Unit()
        frame = KernelFrame(self._unit, storage)
        frame.take_arguments(arguments)
        CpuEmitter(frame).run(kernel.body)
        self.text = frame.finish()
        self.working_bytes = storage.bytes + self._unit.largest_group_bytes

    def link(self) -> tuple[int, np.ndarray, tuple[Handler, ...]]:
        """Return the code's address, its table, and the handlers, which the table points to.

        The code takes a row of addresses: the table's, then those of the inputs, the constants and
        the outputs. It returns zero, or else leaves an exception set in Python.
        """
        table, handlers = np.zeros(len(self._unit.table), np.uint64), tuple(self._unit.handlers)
        for position, word in enumerate(self._unit.table):
            if isinstance(word, str):
                table[position] = id(handlers) if word == "handlers" else support.address(word)
            else:
                table[position : position + 1].view(word.dtype)[0] = word
        return native.compile_text(self.text, [NAME])[NAME], table, handlers

    def load(self, scalars: Collection[int] = ()) -> Callable[..., Sequence[Any]]:
        """Return a function from the inputs to fresh outputs.

        Array inputs must be aligned and in C order, with the kernel's dtypes and shapes. Outputs
        with no axes come back as NumPy scalars if their positions are in `scalars`.
        """
        kernel, (entry, table, handlers) = self.kernel, self.link()
        run = launcher.launcher(
            support.address("launch"),
            entry,
            table,
            [None if array.shape else array.dtype for array in kernel.inputs],
            list(kernel.constants.values()),
            [
                launcher.Result(array.dtype, shape, not shape and k in scalars)
                for k, (array, shape) in enumerate(kernel.outputs)
                if shape is not None
            ],
            handlers,
        )
        is_late = [shape is None for _, shape in kernel.outputs]

        def with_late_results(*inputs: Any) -> tuple:
            sources = iter(run(*inputs)), iter(_mailbox.results)
            _mailbox.results = []
            return tuple(next(sources[late]) for late in is_late)

        return with_late_results if any(is_late) else run
