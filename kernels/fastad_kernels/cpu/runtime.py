"""A kernel as a Python function: one native call, with results allocated around it."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastad_kernels.cpu import native
from fastad_kernels.cpu.emitter import CpuEmitter
from fastad_kernels.cpu.frame import SERVED, Frame, Handler
from fastad_kernels.language import Call, Kernel
from fastad_kernels.storage import plan_storage

_Service = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64, ctypes.c_void_p)


class _Mailbox(threading.local):
    """What a handler leaves for the caller, who collects it as soon as the kernel returns."""

    error: BaseException | None = None
    results: list[np.ndarray]


_mailbox = _Mailbox()


def _deliver(inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
    _mailbox.results = [array.copy() for array in inputs]


def _collect() -> list[np.ndarray]:
    results, _mailbox.results = _mailbox.results, []
    return results


def _raise() -> None:
    error, _mailbox.error = _mailbox.error, None
    try:
        # With no error on record, a signal arrived before the handler could begin.
        raise KeyboardInterrupt if error is None else error
    finally:
        del error


def _service(handlers: Sequence[Handler]) -> Any:
    def serve(request: int, message: int) -> int:
        try:
            handlers[request](message)
        except BaseException as error:
            _mailbox.error = error
            return 0
        return SERVED

    return _Service(serve)


def _routine_address(name: str) -> int:
    from numba.extending import get_cython_function_address
    from scipy.linalg import cython_blas  # Slow to import, and most programs never need it.

    library = "blas" if name in cython_blas.__pyx_capi__ else "lapack"
    return get_cython_function_address(f"scipy.linalg.cython_{library}", name)


class Executable:
    """A scheduled kernel and its LLVM text. Machine code is made only on `load`."""

    def __init__(self, kernel: Kernel) -> None:
        late = [array for array, shape in kernel.outputs if shape is None]
        if late:
            kernel.body.append(Call("deliver", _deliver, late, []))
        self.kernel, self.storage = kernel, plan_storage(kernel)
        early = [array for array, shape in kernel.outputs if shape is not None]
        frame = Frame([*kernel.inputs, *kernel.constants, *early], self.storage)
        CpuEmitter(frame).run(kernel.body)
        self.text, self._words, self._handlers = frame.finish(), frame.table, frame.handlers

    def _table(self, service: Any) -> np.ndarray:
        table = np.zeros(len(self._words), np.uint64)
        for position, word in enumerate(self._words):
            if word == "service":
                table[position] = ctypes.cast(service, ctypes.c_void_p).value or 0
            elif isinstance(word, str):
                table[position] = _routine_address(word)
            else:
                table[position : position + 1].view(word.dtype)[0] = word
        return table

    def load(self) -> Callable[..., Sequence[np.ndarray]]:
        """Return a function from the inputs to fresh outputs.

        Array inputs must be aligned and in C order, with the kernel's dtypes and shapes.
        """
        run, owner = native.compile_text(self.text)
        service = _service(self._handlers) if self._handlers else None
        names: dict[str, Any] = {
            "run": run,
            "table": self._table(service),
            "kept": (owner, service),
        }
        names |= {"empty": np.empty, "array": np.asarray, "fail": _raise, "collect": _collect}
        lines, passed, results, late = [], ["table"], [], []
        for k, array in enumerate(self.kernel.inputs):
            names[f"input_type{k}"] = array.dtype
            passed.append(f"x{k}" if array.shape else f"array(x{k}, input_type{k})")
        for k, values in enumerate(self.kernel.constants.values()):
            names[f"constant{k}"] = values
            passed.append(f"constant{k}")
        for k, (array, shape) in enumerate(self.kernel.outputs):
            results.append(f"y{k}")
            if shape is None:
                late.append(f"y{k}")
            else:
                names[f"output_type{k}"] = array.dtype
                lines.append(f"y{k} = empty({shape}, output_type{k})")
                passed.append(f"y{k}")
        lines.append(f"if run(({', '.join(passed)},)): fail()")
        if late:
            lines.append(f"{', '.join(late)}, = collect()")
        lines.append(f"return [{', '.join(results)}]")
        parameters = ", ".join(f"x{k}" for k in range(len(self.kernel.inputs)))
        source = "\n    ".join([f"def call({parameters}):", *lines])
        exec(compile(source, "<fastad kernel>", "exec"), names)
        return names["call"]
