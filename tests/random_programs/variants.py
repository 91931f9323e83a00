"""The ways in which fastad can run a program. Each is a context manager."""

import contextlib
import functools
from unittest import mock

from llvmlite import binding

import fastad
from fastad.compiler import parallel_scans, pipeline, products
from fastad.compiler.options import Options
from fastad_kernels import storage
from fastad_kernels.cpu import chunks, costs, native, pieces, sums
from fastad_kernels.cuda import cupy_device, grid, plan, runner
from gpu.host_device import HostDevice, needs_coroutines

SWITCHES = [name for name, default in Options._field_defaults.items() if default is True]


@contextlib.contextmanager
def _quick_llvm():
    """Compile kernels without LLVM's optimiser, and free their code afterwards."""
    engines, thorough = [], native.compile_text

    def compile_text(text, names, is_kernel=True, **options):
        if not is_kernel:
            return thorough(text, names, is_kernel, **options)
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
            binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), opt=0, jit=True
        )
        module = binding.parse_assembly(text)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        engines.append(binding.create_mcjit_compiler(module, machine))
        engines[-1].finalize_object()
        return {name: engines[-1].get_function_address(name) for name in names}

    # This sets LLVM up.
    native.vector_bytes()
    try:
        with mock.patch.object(native, "compile_text", compile_text):
            yield
    finally:
        fastad.clear_cache()


@contextlib.contextmanager
def _with_options(**options):
    compile_program = functools.partial(pipeline.compile_program, options=Options(**options))
    with _quick_llvm(), mock.patch.object(pipeline, "compile_program", compile_program):
        yield


@contextlib.contextmanager
def _as_if_large(vector_bytes):
    """Small programs get threads, BLAS, tiles, the arena, recomputation and several functions."""
    before = fastad.get_num_threads()
    fastad.set_num_threads(3)
    try:
        with (
            mock.patch.multiple(chunks, GRAIN=2, WORK_PER_TOTAL=0.01),
            mock.patch.multiple(products, THIN=1, SMALL_FACE=1, SHORTEST_TALL=9),
            mock.patch.multiple(costs, HOT_BYTES=2048, WARM_BYTES=16384),
            mock.patch.multiple(sums, RUN=2, RUN_FOR_ARRAYS=4),
            mock.patch.object(storage, "LARGEST_ON_STACK", 64),
            mock.patch.multiple(pipeline, HUGE_BYTES=1024, HUGE_RATIO=1),
            mock.patch.multiple(pieces, LARGEST_BODY=300, LARGEST_PIECE=100),
            _with_options(vector_bytes=vector_bytes),
        ):
            yield
    finally:
        fastad.set_num_threads(before)


@contextlib.contextmanager
def _on_host_gpu():
    """Small arrays get grids, and their threads stride."""
    device = HostDevice()
    with (
        _quick_llvm(),
        mock.patch.multiple(plan, LONGEST_SERIAL=3, MOST_BLOCKS=2),
        mock.patch.multiple(grid, SHORT=12, IN_REGISTERS=8, LARGEST_LOCAL=64, SHARED_BYTES=256),
        mock.patch.object(parallel_scans, "ROW", 4),
        mock.patch.object(runner, "FIRST_HEAP_BYTES", 1 << 12),
        mock.patch.object(cupy_device, "device_for", lambda arrays: device),
    ):
        yield


VARIANTS = {
    "interpreted": fastad.disable_jit,
    "interpreted without source": fastad.disable_jit,
    "compiled": contextlib.nullcontext,
    "compiled without source": _quick_llvm,
    **{f"{name} off": functools.partial(_with_options, **{name: False}) for name in SWITCHES},
    **{f"as if large, {n}-byte vectors": functools.partial(_as_if_large, n) for n in (16, 32, 64)},
}
(_LACKS_COROUTINES,) = needs_coroutines.args
if not _LACKS_COROUTINES:
    VARIANTS["GPU"] = _on_host_gpu
