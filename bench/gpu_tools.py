"""fastad, PyTorch and JAX on a GPU, each on an objective's own text and on the same memory.

A builder takes the device, the function and the device's arrays.
"""

import gc
import importlib.util
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import fastad
from bench import peers


class Runner(NamedTuple):
    """`call` queues the value and the gradient, and `fetch` copies one of them to the host."""

    call: Callable[[], Any]
    fetch: Callable[[Any], np.ndarray]
    # Only a tool with a stream of its own need wait, before an event can mark the end of its work.
    wait: Callable[[Any], Any] = lambda results: None


def with_fastad(device, f, arrays) -> Runner:
    compiled = fastad.jit(fastad.value_and_grad(f), device="cuda")
    return Runner(lambda: compiled(*arrays), device.to_host)


def with_torch(device, f, arrays) -> Runner:
    torch, f, _ = peers.for_torch(f, ())
    # Each function is compiled once for each dtype, which must not count as recompiling.
    torch.compiler.reset()
    compiled = torch.compile(torch.func.grad_and_value(f), dynamic=False)
    tensors = [torch.from_dlpack(a) for a in arrays]
    return Runner(lambda: compiled(*tensors)[::-1], lambda x: x.cpu().numpy())


def with_jax(device, f, arrays) -> Runner:
    # It would otherwise take most of the memory for good, and multiply float32 with fewer digits.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
    jax, f, _ = peers.for_jax(f, ())
    compiled, shared = jax.jit(jax.value_and_grad(f)), [jax.numpy.from_dlpack(a) for a in arrays]
    return Runner(lambda: compiled(*shared), np.asarray, jax.block_until_ready)


TOOLS = {"fastad": with_fastad, "torch": with_torch, "jax": with_jax}


def installed() -> list[str]:
    return [name for name in TOOLS if importlib.util.find_spec(name)]


def release_memory(device) -> None:
    """Each tool has its own pool, whose idle memory the others cannot use."""
    gc.collect()
    if pool := getattr(device.xp, "get_default_memory_pool", None):
        pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
