"""Takes a program's steps on the host: allocating, launching, and following loops and branches.

It waits for the device only to learn something: a count, a condition or a size that the program
computes, or whether a check has failed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastad_kernels import language
from fastad_kernels.cuda.device import Device
from fastad_kernels.cuda.emitter import (
    DETAILS,
    FAILURE,
    HEAP_ADDRESS,
    HEAP_BYTES,
    HEAP_IS_FULL,
    HEAP_USED,
    STATUS,
)
from fastad_kernels.cuda.program import Program
from fastad_kernels.cuda.statements import Launch
from fastad_kernels.expressions import Affine, Array, Constant, Expr, Load, Variable, affine
from fastad_kernels.language import Matrix, Statement
from fastad_kernels.storage import Slot

FIRST_HEAP_BYTES = 4 << 20


class _HeapIsFull(Exception):
    """Its argument is how many bytes had been asked for."""


class Loaded:
    """A program on a device, as a function from inputs to fresh outputs there.

    Inputs are the device's arrays, in C order and with the kernel's dtypes and shapes, or scalars
    of the host. An output has its array's dtype.
    """

    def __init__(self, program: Program, device: Device) -> None:
        self.program, self.device, self.heap_bytes = program, device, FIRST_HEAP_BYTES
        kernels = device.load(program.text, program.names) if program.names else []
        self.kernels = dict(zip(program.launches, kernels, strict=True))
        self.constants = {key: device.to_device(x) for key, x in program.kernel.constants.items()}
        if self.constants:
            # A later call may be on another stream.
            device.finish()

    def __call__(self, *inputs: Any) -> tuple:
        calls_made = 0
        while True:
            run = _Run(self, inputs, calls_made)
            try:
                return run.outputs()
            except _HeapIsFull as full:
                # The inputs are as they were, so the program can start again with more room.
                self.heap_bytes = max(4 * self.heap_bytes, 2 * full.args[0])
                calls_made = max(calls_made, run.calls_made)
            except MemoryError:
                self.heap_bytes = FIRST_HEAP_BYTES
                raise
            finally:
                # An exception's traceback holds the run, and must not hold its memory.
                run.memory.clear()


class _Run:
    def __init__(self, loaded: Loaded, inputs: Sequence[Any], calls_to_skip: int) -> None:
        self.loaded, self.program, self.device = loaded, loaded.program, loaded.device
        self.inputs, self.calls_to_skip, self.calls_made = inputs, calls_to_skip, 0
        self.memory: dict[Array | Slot | str, Any] = {}
        self.addresses: dict[Array, int] = {}
        self.indices: dict[Variable, int] = {}
        self.scalars: dict[Array, np.ndarray] = {}
        self.is_checked = True

    def outputs(self) -> tuple:
        kernel = self.program.kernel
        self._place()
        self.run(kernel.body)
        self.check()
        return tuple(
            self.view(array).copy() if shape is None else self.memory[array]
            for array, shape in kernel.outputs
        )

    # Memory

    def hold(self, array: Array, memory: Any) -> None:
        self.memory[array], self.addresses[array] = memory, self.device.address(memory)

    def allocate(self, size: int) -> Any:
        if size >= 2**62:
            raise MemoryError("there is not enough memory on the GPU for this function's arrays")
        return self.device.xp.empty(max(size, 1), np.uint8)

    def _place(self) -> None:
        kernel, unit, device = self.program.kernel, self.program.unit, self.device
        for array, given in zip(kernel.inputs, self.inputs, strict=True):
            if array in unit.by_value:
                self.scalars[array] = np.asarray(given, array.dtype)
            elif type(given) is np.ndarray or np.isscalar(given):
                self.hold(array, device.to_device(np.asarray(given, array.dtype)))
            else:
                self.hold(array, given)
        for array, values in self.loaded.constants.items():
            self.hold(array, values)
        for array, shape in kernel.outputs:
            if shape is not None:
                self.hold(array, device.xp.empty(shape, array.dtype))
        for array, slot in self.program.storage.slots.items():
            if slot not in self.memory:
                self.memory[slot] = self.allocate(slot.bytes)
            self.hold(array, self.memory[slot])
        if unit.small:
            size = unit.arena.bytes
            self.hold(
                unit.arena, device.xp.zeros(size, np.uint8) if unit.growing else self.allocate(size)
            )
            self.addresses |= {x: self.addresses[unit.arena] + k for x, k in unit.small.items()}
        if unit.can_fail:
            self._place_status()

    def _place_status(self) -> None:
        unit, device = self.program.unit, self.device
        longest = max((len(dtypes) for _, dtypes in unit.failures), default=0)
        if not unit.uses_heap:
            self.hold(STATUS, device.xp.zeros(DETAILS + longest, np.int64))
            return
        words = np.zeros(DETAILS + longest, np.int64)
        self.memory["heap"] = heap = self.allocate(self.loaded.heap_bytes)
        words[[HEAP_BYTES, HEAP_ADDRESS]] = heap.nbytes, device.address(heap)
        self.hold(STATUS, device.to_device(words))

    def reserve(self, array: Array) -> None:
        size = array.dtype.itemsize * math.prod(self.value(axis.extent) for axis in array.axes)
        old = self.memory.get(array)
        if old is None or old.nbytes < size:
            new = self.allocate(size)
            if old is not None and array.growable:
                new[: old.nbytes] = old
            self.hold(array, new)

    def view(self, array: Array) -> Any:
        shape = [self.value(extent) for extent in array.shape]
        return self.device.view(self.addresses[array], array.dtype, shape)

    def matrix(self, matrix: Matrix, rows: int, columns: int) -> Any:
        size, pitch = matrix.array.dtype.itemsize, self.value(matrix.pitch)
        strides = (pitch * size, size) if matrix.by_rows else (size, pitch * size)
        address = self.addresses[matrix.array] + size * self.value(matrix.offset)
        return self.device.view(address, matrix.array.dtype, (rows, columns), strides)

    # Values

    def check(self) -> None:
        """Raise what a launch has failed with, if one has."""
        if self.is_checked:
            return
        self.is_checked, words = True, self.device.to_host(self.memory[STATUS])
        if words[FAILURE] == HEAP_IS_FULL:
            raise _HeapIsFull(int(words[HEAP_USED]))
        if words[FAILURE]:
            fail, dtypes = self.program.unit.failures[words[FAILURE] - 1]
            fail([words[k : k + 1].view(dtype)[0] for k, dtype in enumerate(dtypes, DETAILS)])

    def value(self, x: Expr) -> Any:
        if isinstance(x, Affine):
            return x.offset + sum(self.value(term) * k for term, k in x.terms.items())
        if isinstance(x, Constant):
            return x.value.item()
        if isinstance(x, Variable):
            return self.indices[x]
        load = x if isinstance(x, Load) else self.program.computed[x][()]
        if load.array in self.scalars:
            return self.scalars[load.array].item()
        self.check()
        offset = load.dtype.itemsize * self.value(load.array.offset(load.indices))
        cell = self.device.view(self._address_of(load.array) + offset, load.dtype, ())
        return self.device.to_host(cell).item()

    def _address_of(self, array: Array) -> int:
        cells = self.program.unit.growing.get(array)
        return self.addresses[array] if cells is None else self.value(cells[(affine(0),)])

    # Steps

    def run(self, body: Sequence[Statement]) -> None:
        for statement in body:
            match statement:
                case Launch():
                    self.launch(statement)
                case language.For(variable, inner, start, stop):
                    order = range(self.value(start), self.value(stop))
                    for self.indices[variable] in order[:: -1 if statement.reverse else 1]:
                        self.run(inner)
                case language.While(test, condition, inner):
                    while self.run(test) or self.value(condition):  # type: ignore[func-returns-value]
                        self.run(inner)
                case language.If(condition, then, otherwise):
                    self.run(then if self.value(condition) else otherwise)
                case language.Reserve(array):
                    self.reserve(array)
                case language.Exchange(first, second):
                    held = self.memory[first]
                    self.hold(first, self.memory[second])
                    self.hold(second, held)
                case language.Call() | language.MatrixProduct():
                    self.library(statement)

    def launch(self, launch: Launch) -> None:
        words = []
        for key in self.program.parameters[launch]:
            if isinstance(key, Variable):
                words.append(self.indices[key])
            elif key in self.scalars:
                words.append(
                    int.from_bytes(
                        self.scalars[key].tobytes().ljust(8, b"\0"), "little", signed=True
                    )
                )
            else:
                # A tape has no memory until it first grows.
                words.append(self.addresses.get(key, 0) if key.growable else self.addresses[key])
        grid = launch.blocks, launch.tiles
        self.device.launch(self.loaded.kernels[launch], grid, launch.threads, words)
        self.is_checked = not self.program.unit.can_fail

    def library(self, statement: Statement) -> None:
        if isinstance(statement, language.MatrixProduct):
            rows, columns, inner = map(self.value, statement.extents)
            left, right = (
                self.matrix(statement.left, rows, inner),
                self.matrix(statement.right, inner, columns),
            )
            self.device.xp.matmul(left, right, out=self.matrix(statement.out, rows, columns))
            return
        # What a failed launch leaves behind is not fit to be worked on.
        self.check()
        assert isinstance(statement, language.Call) and statement.on_device
        is_effect = not any(array.bytes for array in statement.outputs)
        self.calls_made += is_effect
        if not is_effect or self.calls_made > self.calls_to_skip:
            inputs, outputs = ([*map(self.view, x)] for x in (statement.inputs, statement.outputs))
            statement.on_device(self.device, inputs, outputs)
