"""JAX, PyTorch and PyTensor on an objective's own text, with `np` bound to their namespaces.

Each has a builder for gradients and one for the other transforms, as `methods` describes.
"""

import importlib
import types

import numpy as np


def _rebound(f, namespace, **others):
    return types.FunctionType(f.__code__, {**f.__globals__, "np": namespace, **others})


def _hvp(tool, f):
    """Forward over reverse, from the `jvp` and `grad` that JAX and PyTorch spell alike."""
    return lambda x, v, *data: tool.jvp(lambda point: tool.grad(f)(point, *data), (x,), (v,))[1]


def for_jax(f, args):
    import jax

    jax.config.update("jax_enable_x64", True)
    # An import that the objective does not need would count against JAX's first result.
    needed = {"linalg", "special", "stats"} & set(f.__code__.co_names)
    modules = {name: importlib.import_module(f"jax.scipy.{name}") for name in needed}
    return jax, _rebound(f, jax.numpy, **modules), [jax.numpy.asarray(a) for a in args[1:]]


def jax_gradient(f, args, coordinates):
    jax, f, data = for_jax(f, args)
    compiled = jax.jit(jax.value_and_grad(f))
    return lambda x: tuple(map(np.asarray, compiled(x, *data)))


def jax_transformed(f, args, transform):
    jax, f, data = for_jax(f, args)
    compiled = jax.jit(_hvp(jax, f) if transform == "hvp" else getattr(jax, transform)(f))
    return lambda x: (None, np.asarray(compiled(x, *data)))


def for_torch(f, args):
    import torch

    namespace = types.ModuleType("torch_as_numpy")
    vars(namespace).update(vars(torch), max=torch.amax, __name__="torch_as_numpy")
    return torch, _rebound(f, namespace), [torch.from_numpy(a) for a in args[1:]]


def torch_gradient(f, args, coordinates):
    torch, f, data = for_torch(f, args)
    compiled = torch.compile(torch.func.grad_and_value(f), dynamic=False)

    def call(x):
        gradient, value = compiled(torch.from_numpy(x), *data)
        return value.item(), gradient.numpy()

    return call


def torch_transformed(f, args, transform):
    torch, f, data = for_torch(f, args)
    derivative = _hvp(torch.func, f) if transform == "hvp" else getattr(torch.func, transform)(f)
    compiled = torch.compile(derivative, dynamic=False)
    return lambda x: (None, compiled(torch.from_numpy(x), *data).numpy())


def _for_pytensor(args):
    import pytensor
    import pytensor.tensor as pt

    # Otherwise a constant such as 0.1 would widen float32 work.
    pytensor.config.floatX = str(args[0].dtype)
    return pytensor, pt, [pt.tensor(shape=a.shape, dtype=str(a.dtype)) for a in args]


def pytensor_gradient(f, args, coordinates):
    pytensor, pt, inputs = _for_pytensor(args)
    value = _rebound(f, pt)(*inputs)
    outputs = [value, pytensor.grad(value, inputs[0])]
    compiled, data = pytensor.function(inputs, outputs, mode="NUMBA", trust_input=True), args[1:]
    return lambda x: compiled(x, *data)


def pytensor_transformed(f, args, transform):
    pytensor, pt, inputs = _for_pytensor(args)
    f, (x, *rest), gradient = _rebound(f, pt), inputs, pytensor.gradient
    if transform == "hvp":
        output = gradient.hessian_vector_product(f(x, *rest[1:]), x, rest[0])
    elif transform == "hessian":
        output = gradient.hessian(f(x, *rest), x)
    else:
        output = gradient.jacobian(f(x, *rest), x, vectorize=True)
    compiled = pytensor.function(
        inputs, output, mode="NUMBA", trust_input=True, on_unused_input="ignore"
    )
    data = args[1:]
    return lambda x: (None, compiled(x, *data))
