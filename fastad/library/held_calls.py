"""Callbacks whose differentiated numbers are held constant, wherever in the arguments they lie."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.callbacks import call_back
from fastad.capture.dependence import may_be_differentiated
from fastad.capture.mirrors import StandIn
from fastad.capture.opaque import Opaque
from fastad.capture.series import made_here
from fastad.capture.templates import Template
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import FLOAT
from fastad.library.operands import held_constant


class Call:
    """A call whose arguments can be built with other numbers in place of the differentiated."""

    def __init__(self, function: Any, args: Any, kwargs: dict[str, Any]) -> None:
        template = Template((StandIn(function, vars), args, kwargs), exact=True)
        self.build, self.slots = template.build, template.slots
        self.operands = [Tracer(value, Kind.ARRAY) for value in template.values]
        # What is left out, such as an object that came from a refused call, keeps its dependence.
        self.moving = [
            k
            for k, tracer in enumerate(template.tracers)
            if tracer is not None and tracer.dtype.kind == "f"
            if may_be_differentiated(template.values[k])
        ]

    def pool(self) -> Any:
        return np.concatenate([self.operands[k].ravel().astype(FLOAT) for k in self.moving])

    def emit(self, name: str, runner: Callable[..., Any], remembers: bool = False) -> Any:
        arrays = [held_constant(x) if k in self.moving else x for k, x in enumerate(self.operands)]
        function = StandIn(functools.partial(runner, self.build, self.moving), vars)
        objects = {slot: Opaque(slot) for slot in self.slots}
        return made_here(call_back(name, function, (arrays, objects), {}, remembers))


def run(build: Any, moving: list[int], arrays: list[np.ndarray], objects: dict) -> Any:
    function, args, kwargs = build([array.copy() for array in arrays], objects)
    return function(*args, **kwargs)


def held(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call back with the numbers held constant, for whatever in the result has no derivative."""
    return Call(function, args, kwargs).emit(name, run)


def held_write(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return Call(function, args, kwargs).emit(name, run, remembers=True)
