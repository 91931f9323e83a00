"""The task graph: one task for each chunk of rows, and a tree of sums above them."""

from __future__ import annotations

import copy
import functools
import operator
import threading
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

import fastad
from fastad.dask import parameters
from fastad.dask.alignment import aligned
from fastad.dask.shipping import Parcel

FAN_IN = 8


class _Kernel:
    """The compiled function. Threads that meet a new shape together wait for one to compile it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._compiled = function, fastad.value_and_grad(function)
        self._lock = threading.Lock()
        self._seen: set[tuple] = set()

    def __call__(self, params: Any, *chunks: np.ndarray) -> Any:
        layouts = tuple((x.shape, x.strides, x.dtype) for x in chunks)
        if layouts not in self._seen:
            with self._lock:
                if layouts not in self._seen:
                    result = self._compiled(params, *chunks)
                    self._seen.add(layouts)
                    return result
        return self._compiled(params, *chunks)

    def __reduce__(self) -> Any:
        return _Kernel, (self._function,)


def _settled(chunk: Any) -> Any:
    """Return a chunk that is the same wherever, and however often, its task runs."""
    if not isinstance(chunk, np.ndarray):
        raise TypeError(f"the chunks must be NumPy arrays, but one is a {type(chunk).__name__}")
    # A move between workers packs a strided chunk and may misalign it. Each would cost a trace.
    order: Any = "F" if chunk.flags.fnc else "C"
    chunk = chunk.view() if chunk.flags.forc and chunk.flags.aligned else chunk.copy(order)
    chunk.flags.writeable = False
    return chunk


def _evaluate(call: tuple[Parcel, list[Any]], *chunks: Any) -> list[Any]:
    parcel, leaves = call
    kernel, structure = parcel.open()
    # Copies, since the tasks of a worker share the leaves and the function may write to them.
    params = parameters.join(structure, map(copy.deepcopy, leaves))
    value, gradient = kernel(params, *map(_settled, chunks))
    return [value, *parameters.split(gradient)[1]]


def _add(*parts: list[Any]) -> list[Any]:
    with np.errstate(all="ignore"):
        return [functools.reduce(operator.add, terms) for terms in zip(*parts, strict=True)]


def _total(call: tuple[Parcel, list[Any]], arrays: list[Any]) -> Delayed:
    token = uuid.uuid4().hex
    shared = DataNode(f"fastad-parameters-{token}", call)
    level = []
    for row in range(arrays[0].numblocks[0]):
        chunks = [TaskRef((x.name, row, *[0] * (x.ndim - 1))) for x in arrays]
        level.append(Task((f"fastad-chunk-{token}", row), _evaluate, shared.ref(), *chunks))
    tasks = [shared, *level]
    # The tree depends on the number of chunks alone, so where they run changes no bit.
    while len(level) > 1:
        groups = [level[k : k + FAN_IN] for k in range(0, len(level), FAN_IN)]
        level = [
            Task((f"fastad-sum-{token}", len(tasks) + k), _add, *(x.ref() for x in group))
            for k, group in enumerate(groups)
        ]
        tasks += level
    name = f"fastad-{token}"
    graph = HighLevelGraph.from_collections(name, {x.key: x for x in tasks}, arrays)
    return Delayed(level[0].key, graph, layer=name)


class _Summed:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._kernel = _Kernel(function)

    def __call__(self, params: Any, /, *arrays: Any) -> tuple[Any, Any]:
        structure, leaves = parameters.split(params)
        total = _total((Parcel((self._kernel, structure)), leaves), aligned(arrays))
        value, *gradient = total.compute()
        return value, parameters.join(structure, gradient)

    def __repr__(self) -> str:
        return f"<fastad.dask.value_and_grad of {self._kernel._function!r}>"


def value_and_grad(f: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    """Return `g(params, *arrays)`: the sum of `f(params, *chunks)` over chunks of rows, and its
    gradient with respect to `params`.

    It runs on the current Dask scheduler, and only the two sums leave the workers.
    """
    return _Summed(f)
