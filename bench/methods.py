"""Every way of getting a gradient, behind one calling convention.

A builder takes the objective, its arguments and the flat indices of the wanted partials. It
returns a function from the parameters to `(value, partials)`, either of which may be None.
Parameters go in and gradients come out as NumPy arrays, as an optimiser needs them; data is
converted to a peer's own array type once. Imports are local, since no environment has every tool.
"""

import types
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench import differences


@dataclass(frozen=True)
class Method:
    label: str
    package: str
    build: Callable
    # The error above which a result counts as wrong. Differences lose digits by their nature.
    tolerance: float = 1e-10
    # The cost is proportional to the number of partials, plus `shared_evaluations`.
    per_parameter: bool = False
    shared_evaluations: int = 0

    @property
    def is_peer(self) -> bool:
        return self.package not in ("fastad", "numba", "numpy")


def _fastad_reverse(f, args, coordinates):
    import fastad

    compiled, data = fastad.value_and_grad(f), args[1:]
    return lambda x: compiled(x, *data)


def _fastad_forward(f, args, coordinates):
    import fastad

    data = args[1:]
    if len(coordinates) == args[0].size:
        jacobian = fastad.jacfwd(f)
        return lambda x: (None, jacobian(x, *data))

    @fastad.jit
    def along(direction, x, *data):
        return fastad.jvp(lambda point: f(point, *data), (x,), (direction,))

    direction = np.zeros_like(args[0])

    def call(x):
        partials = np.empty(len(coordinates))
        for k, coordinate in enumerate(coordinates):
            direction.flat[coordinate] = 1
            value, partials[k] = along(direction, x, *data)
            direction.flat[coordinate] = 0
        return value, partials

    return call


def _numpy_value(f, args, coordinates):
    data = args[1:]
    return lambda x: (f(x, *data), None)


def _njit_value(f, args, coordinates):
    import numba

    return _numpy_value(numba.njit(f, error_model="numpy"), args, coordinates)


def _by_formula(formula):
    def build(f, args, coordinates):
        data = args[1:]
        return lambda x: (None, formula(lambda point: f(point, *data), x, coordinates))

    return build


def _rebound(f, namespace, **others):
    return types.FunctionType(f.__code__, {**f.__globals__, "np": namespace, **others})


def _jax(f, args, coordinates):
    import jax
    from jax.scipy import linalg, special, stats

    jax.config.update("jax_enable_x64", True)
    rebound = _rebound(f, jax.numpy, linalg=linalg, special=special, stats=stats)
    compiled = jax.jit(jax.value_and_grad(rebound))
    data = [jax.numpy.asarray(a) for a in args[1:]]
    return lambda x: tuple(map(np.asarray, compiled(x, *data)))


def _torch(f, args, coordinates):
    import torch

    namespace = types.ModuleType("torch_as_numpy")
    vars(namespace).update(vars(torch), max=torch.amax, __name__="torch_as_numpy")
    compiled = torch.compile(torch.func.grad_and_value(_rebound(f, namespace)), dynamic=False)
    data = [torch.from_numpy(a) for a in args[1:]]

    def call(x):
        gradient, value = compiled(torch.from_numpy(x), *data)
        return value.item(), gradient.numpy()

    return call


def _pytensor(f, args, coordinates):
    import pytensor
    import pytensor.tensor as pt

    inputs = [pt.tensor(shape=a.shape, dtype=str(a.dtype)) for a in args]
    value = _rebound(f, pt)(*inputs)
    outputs = [value, pytensor.grad(value, inputs[0])]
    compiled, data = pytensor.function(inputs, outputs, mode="NUMBA", trust_input=True), args[1:]
    return lambda x: compiled(x, *data)


# Every ratio is another method's time over this one's.
BASELINE = "fastad_reverse"

METHODS = {
    "fastad_reverse": Method("fastad, reverse", "fastad", _fastad_reverse),
    "fastad_forward": Method("fastad, forward", "fastad", _fastad_forward, per_parameter=True),
    "forward_differences": Method(
        "forward differences",
        "numpy",
        _by_formula(differences.forward_differences),
        tolerance=1e-2,
        per_parameter=True,
        shared_evaluations=1,
    ),
    "central_differences": Method(
        "central differences",
        "numpy",
        _by_formula(differences.central_differences),
        tolerance=1e-4,
        per_parameter=True,
    ),
    "complex_step": Method(
        "complex step", "numpy", _by_formula(differences.complex_step), per_parameter=True
    ),
    "jax": Method("JAX", "jax", _jax),
    "torch": Method("torch.compile", "torch", _torch),
    "pytensor": Method("PyTensor", "pytensor", _pytensor),
    "numpy": Method("NumPy, value only", "numpy", _numpy_value),
    "njit": Method("Numba, value only", "numba", _njit_value),
}
