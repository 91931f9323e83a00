"""Turns a module's text into PTX with Numba-CUDA's NVVM, once for each text and architecture."""

from __future__ import annotations

import functools
import hashlib
import importlib
import re
from pathlib import Path
from typing import Any

import numpy as np

from fastad_kernels import disk_cache
from fastad_kernels.cpu.native import counts

INSTALL = 'pip install "numba-cuda[cu12]" "cupy-cuda12x[ctk]"'
# Kernels use nothing newer, and PTX runs on every later GPU.
OLDEST, NEWEST = (7, 0), (9, 0)
# Part of each key. Change it with the options below.
FORMAT = 1


class Unavailable(RuntimeError):
    """The GPU cannot be used. The message says what is missing."""


@functools.cache
def _libdevice() -> bytes:
    # Numba-CUDA's own search also insists on NVRTC, which is large and is not needed here.
    return Path(importlib.import_module("cuda.pathfinder").find_bitcode_lib("device")).read_bytes()


@functools.cache
def _nvvm() -> Any:
    # numba-cuda still looks for this alias, which NumPy 2.5 dropped.
    vars(np).setdefault("row_stack", np.vstack)
    try:
        importlib.import_module("numba_cuda")
        module = importlib.import_module("numba.cuda.cudadrv.nvvm")
        module.NVVM()
        _libdevice()
    except Exception as error:
        raise Unavailable(f"compiling for a GPU needs Numba-CUDA and NVVM: {INSTALL}") from error
    return module


def is_installed() -> bool:
    try:
        _nvvm()
    except Unavailable:
        return False
    return True


@functools.cache
def can_target(capability: tuple[int, int]) -> bool:
    major, minor = capability
    is_known = _nvvm().NVVM().check_options([f"-arch=compute_{major}{minor}".encode()])
    return is_known and capability >= OLDEST and 0 <= minor < 10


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


def _key(about: tuple, text: str) -> str:
    return "cuda" + hashlib.sha256(f"{FORMAT, about}{text}".encode()).hexdigest()[:40]


def to_ptx(text: str, capability: tuple[int, int]) -> str:
    nvvm = _nvvm()
    versions = ", ".join(f"i32 {number}" for number in nvvm.NVVM().get_ir_version())
    text = _with_libdevice(text)
    text += f"!nvvmir.version = !{{!999999999}}\n!999999999 = !{{{versions}}}\n"
    key = _key((nvvm.NVVM().get_version(), capability), text)
    if (stored := disk_cache.load(key)) is not None:
        counts["disk_hits"] += 1
        return stored.decode()
    # Fusing the user's own products and sums would change which branches are taken.
    unit = nvvm.CompilationUnit({"arch": "compute_{}{}".format(*capability), "opt": 3, "fma": 0})
    unit.add_module(nvvm.llvm_replace(text).encode())
    unit.verify()
    unit.lazy_add_module(_libdevice())
    ptx = unit.compile().decode().rstrip("\0")
    disk_cache.store(key, ptx.encode())
    counts["compiles"] += 1
    return ptx


def to_image(text: str, capability: tuple[int, int]) -> bytes:
    """Return what a driver loads: machine code if possible, and otherwise PTX.

    A driver refuses PTX from a toolkit newer than itself, but takes its machine code.
    """
    if capability < OLDEST:
        raise Unavailable(
            "this GPU has compute capability {}.{}, but fastad needs {}.{} or later".format(
                *capability, *OLDEST
            )
        )
    ptx = to_ptx(text, min(capability, NEWEST))
    if not can_target(capability):
        return ptx.encode()
    try:
        linker = importlib.import_module("cuda.bindings.nvjitlink")
        key = _key(("machine code", linker.version(), capability), ptx)
        if (image := disk_cache.load(key)) is None:
            image = _assemble(linker, ptx.encode(), capability)
            disk_cache.store(key, image)
    except Exception:
        # The linker is missing or older than NVVM. The driver will say if the PTX is at fault.
        return ptx.encode()
    return image


def _assemble(linker: Any, ptx: bytes, capability: tuple[int, int]) -> bytes:
    handle = linker.create(1, ["-arch=sm_{}{}".format(*capability)])
    try:
        linker.add_data(handle, linker.InputType.PTX, ptx, len(ptx), "fastad.ptx")
        linker.complete(handle)
        image = bytearray(linker.get_linked_cubin_size(handle))
        linker.get_linked_cubin(handle, image)
        return bytes(image)
    finally:
        linker.destroy(handle)


def split(ptx: str) -> list[str]:
    """Return a whole module for each kernel of one."""
    entry = re.compile(r"(?ms)^\.visible \.entry .*?^\}\n")
    shared = re.sub(r"(?m)^\s*// \.globl.*\n", "", entry.sub("", ptx)).rstrip()
    return [f"{shared}\n\n{kernel}" for kernel in entry.findall(ptx)]
