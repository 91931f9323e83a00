"""Turns a module's text into PTX with Numba-CUDA's NVVM, once for each text and architecture."""

from __future__ import annotations

import functools
import hashlib
import importlib
import re
from typing import Any

import numpy as np

from fastad_kernels import disk_cache
from fastad_kernels.cpu.native import counts

INSTALL = 'pip install "numba-cuda[cu12]" cupy-cuda12x'
# Part of each key. Change it with the options below.
FORMAT = 1


class Unavailable(RuntimeError):
    """The GPU cannot be used. The message says what is missing."""


@functools.cache
def _nvvm() -> Any:
    # numba-cuda still looks for this alias, which NumPy 2.5 dropped.
    vars(np).setdefault("row_stack", np.vstack)
    try:
        importlib.import_module("numba_cuda")
        module = importlib.import_module("numba.cuda.cudadrv.nvvm")
        module.NVVM()
    except Exception as error:
        raise Unavailable(f"compiling for a GPU needs Numba-CUDA and NVVM: {INSTALL}") from error
    return module


def is_installed() -> bool:
    try:
        _nvvm()
    except Unavailable:
        return False
    return True


def _with_libdevice(text: str) -> str:
    """NVVM lacks these exact operations, or in the case of `frem` rounds them."""

    def name(match: re.Match) -> str:
        return f"__nv_{match[1]}{'f' * (match[2] == '32')}"

    text = re.sub(r"llvm\.(fabs|floor|ceil|trunc|rint|copysign)\.f(32|64)", name, text)
    for kind, function in ("float", "__nv_fmodf"), ("double", "__nv_fmod"):
        call = rf"call {kind} @{function}({kind} \1, {kind} \2)"
        text = re.sub(rf"frem {kind} (\S+), (\S+)", call, text)
        text += f"declare {kind} @{function}({kind}, {kind})\n"
    return text


def to_ptx(text: str, capability: tuple[int, int]) -> str:
    nvvm = _nvvm()
    versions = ", ".join(f"i32 {number}" for number in nvvm.NVVM().get_ir_version())
    text = _with_libdevice(text)
    text += f"!nvvmir.version = !{{!999999999}}\n!999999999 = !{{{versions}}}\n"
    about = FORMAT, nvvm.NVVM().get_version(), capability
    key = "cuda" + hashlib.sha256(f"{about}{text}".encode()).hexdigest()[:40]
    if (stored := disk_cache.load(key)) is not None:
        counts["disk_hits"] += 1
        return stored.decode()
    # Fusing the user's own products and sums would change which branches are taken.
    architecture = "compute_{}{}".format(*capability)
    ptx = nvvm.compile_ir(text, arch=architecture, opt=3, fma=0).decode().rstrip("\0")
    disk_cache.store(key, ptx.encode())
    counts["compiles"] += 1
    return ptx
