"""Every way of getting a derivative, behind one calling convention.

A builder takes the objective, its arguments and the flat indices of the wanted partials. It
returns a function from the parameters to `(value, partials)`, either of which may be None. For a
Jacobian or a Hessian, `build_transformed` takes the transform's name in place of the indices.
Parameters go in and gradients come out as NumPy arrays, as an optimiser needs them; data is
converted to a peer's own array type once. Imports are local, since no environment has every tool.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench import differences, peers


@dataclass(frozen=True)
class Method:
    label: str
    package: str
    build: Callable
    build_transformed: Callable | None = None
    # The error above which a result counts as wrong. Differences lose digits by their nature.
    tolerance: float = 1e-10
    # The cost is proportional to the number of partials, plus `shared_evaluations`.
    per_parameter: bool = False
    shared_evaluations: int = 0
    # The limit on the threads of fastad and of BLAS. None leaves the defaults.
    threads: int | None = None
    # The time to a first result is reported, so the process starts with nothing else running.
    starts_alone: bool = False

    @property
    def is_peer(self) -> bool:
        return self.package not in ("fastad", "numba", "numpy")


def _fastad_reverse(f, args, coordinates):
    import fastad

    compiled, data = fastad.value_and_grad(f), args[1:]
    return lambda x: compiled(x, *data)


def _fastad_transformed(f, args, transform):
    import fastad

    compiled, data = getattr(fastad, transform)(f), args[1:]
    return lambda x: (None, compiled(x, *data))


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


# Every ratio is another method's time over this one's.
BASELINE = "fastad"
PEERS = ("jax", "torch", "pytensor")

METHODS = {
    "fastad": Method("fastad", "fastad", _fastad_reverse, _fastad_transformed, starts_alone=True),
    # These two follow the baseline, and so find its code on disk.
    "two_threads": Method(
        "fastad, 2 threads", "fastad", _fastad_reverse, threads=2, starts_alone=True
    ),
    "one_thread": Method("fastad, 1 thread", "fastad", _fastad_reverse, threads=1),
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
    "jax": Method("JAX", "jax", peers.jax_gradient, peers.jax_transformed, starts_alone=True),
    "torch": Method("torch.compile", "torch", peers.torch_gradient, peers.torch_transformed),
    "pytensor": Method("PyTensor", "pytensor", peers.pytensor_gradient, peers.pytensor_transformed),
    "numpy": Method("NumPy, value only", "numpy", _numpy_value),
    "njit": Method("Numba, value only", "numba", _njit_value, starts_alone=True),
}
