"""Compile a function of Vectors into a loop over arrays, with llvmlite alone."""

import ctypes
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import binding, ir

from fastad_kernels.vector import BOOL, Vector, llvm_type

binding.initialize_native_target()
binding.initialize_native_asmprinter()

INDEX = ir.IntType(64)


def stored(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.uint8) if dtype == BOOL else dtype


class Loop:
    """`function` applied to arrays of `dtypes`, `lanes` elements at a time.

    `baseline` compiles for the architecture's oldest processor, which on x86-64 has no FMA.
    """

    def __init__(
        self, function: Callable[..., Vector], dtypes: Sequence, lanes: int, baseline: bool = False
    ):
        self.dtypes = [np.dtype(dtype) for dtype in dtypes]
        self.lanes = lanes
        host = {
            "cpu": binding.get_host_cpu_name(),
            "features": binding.get_host_cpu_features().flatten(),
        }
        target = binding.Target.from_default_triple()
        self.machine = target.create_target_machine(opt=2, jit=True, **({} if baseline else host))
        self.module = binding.parse_assembly(str(self._emit(function)))
        self.module.triple = self.machine.triple
        self.module.data_layout = str(self.machine.target_data)
        self.module.verify()
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        passes = binding.create_pass_builder(self.machine, options)
        passes.getModulePassManager().run(self.module, passes)
        self.optimised = str(self.module)
        self.engine = binding.create_mcjit_compiler(self.module, self.machine)
        self.engine.finalize_object()
        pointers = [ctypes.c_void_p] * (len(self.dtypes) + 1)
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_int64, *pointers)
        self.native = prototype(self.engine.get_function_address("loop"))

    def _emit(self, function: Callable[..., Vector]) -> ir.Module:
        module = ir.Module()
        pointers = [ir.PointerType()] * (len(self.dtypes) + 1)
        loop = ir.Function(module, ir.FunctionType(ir.VoidType(), [INDEX, *pointers]), "loop")
        count, output, *inputs = loop.args
        entry, body, done = (loop.append_basic_block() for _ in range(3))
        ir.IRBuilder(entry).branch(body)
        ir.IRBuilder(done).ret_void()
        builder = ir.IRBuilder(body)
        index = builder.phi(INDEX)

        def element(pointer: ir.Value, dtype: np.dtype) -> ir.Value:
            return builder.gep(pointer, [index], source_etype=llvm_type(stored(dtype), 1))

        operands = []
        for pointer, dtype in zip(inputs, self.dtypes, strict=True):
            loaded = llvm_type(stored(dtype), self.lanes)
            value = builder.load(element(pointer, dtype), typ=loaded, align=1)
            operands.append(Vector(builder, value, stored(dtype), self.lanes).astype(dtype))
        result = function(*operands)
        self.result_dtype = result.dtype
        value = result.astype(stored(result.dtype)).value
        builder.store(value, element(output, result.dtype), align=1)

        following = builder.add(index, INDEX(self.lanes))
        index.add_incoming(INDEX(0), entry)
        index.add_incoming(following, body)  # Invalid if the function left this block.
        builder.cbranch(builder.icmp_signed("<", following, count), body, done)
        return module

    def __call__(self, *arrays) -> np.ndarray:
        count = len(arrays[0])
        padded = -(-count // self.lanes) * self.lanes
        pairs = zip(arrays, self.dtypes, strict=True)
        inputs = [np.resize(np.asarray(array, dtype), padded) for array, dtype in pairs]
        output = np.empty(padded, self.result_dtype)
        self.native(padded, output.ctypes.data, *(array.ctypes.data for array in inputs))
        return output[:count]


def evaluate(function: Callable[..., Vector], *arrays: np.ndarray, lanes: int) -> np.ndarray:
    return Loop(function, [array.dtype for array in arrays], lanes)(*arrays)


def all_pairs(values: np.ndarray) -> list[np.ndarray]:
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def assert_identical(actual: np.ndarray, expected: np.ndarray, *operands: np.ndarray) -> None:
    """Equal in dtype, value and the sign of zero. Any NaN matches any other."""
    assert actual.dtype == expected.dtype
    same = actual == expected
    if actual.dtype.kind == "f":
        same &= np.signbit(actual) == np.signbit(expected)
        same |= np.isnan(actual) & np.isnan(expected)
    rows = [[array[k] for array in (*operands, actual, expected)] for k in np.flatnonzero(~same)]
    assert not rows, f"{len(rows)} differ; operands, actual, expected: {rows[:5]}"
