"""What gets compiled: the user's function in the forms that SciPy's solvers need.

This module is traced as a user's code is, so its `np.asarray` accepts lists of traced numbers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import fastad

Function = Callable[..., Any]


class Form:
    """`form(function, ...)`. Unlike a partial of `form`, it has traces apart for each function."""

    def __init__(self, form: Function, function: Function) -> None:
        self.form, self.__wrapped__ = form, function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.form(self.__wrapped__, *args, **kwargs)


def array(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    # A constant, as in a search for any feasible point, may well be an integer.
    return np.asarray(f(*args, **kwargs)) * 1.0


def scalar(f: Function, /, *args: Any) -> Any:
    value = array(f, *args)
    if value.size != 1:
        raise ValueError("The user-provided objective function must return a scalar value.")
    return value.reshape(())[()]


def flat(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    return np.ravel(array(f, *args, **kwargs))


def second(f: Function, /, *args: Any) -> Any:
    return f(*args)[1]


def unpacked(model: Function, parameters: Any, xdata: Any) -> Any:
    return model(xdata, *parameters)


def value_and_jacobian(f: Function, x: Any, /, *args: Any, **kwargs: Any) -> tuple:
    def both(point: Any) -> tuple:
        result = array(f, point, *args, **kwargs)
        return np.ravel(result), result

    jacobian, result = fastad.jacobian(both, has_aux=True)(x)
    return result, jacobian


def value_gradient_and_hessian(f: Function, x: Any, /, *args: Any) -> tuple:
    def slope(point: Any) -> tuple:
        result, gradient = fastad.value_and_grad(f)(point, *args)
        return gradient, (result, gradient)

    hessian, (result, gradient) = fastad.jacfwd(slope, has_aux=True)(x)
    return result, gradient, hessian


def directional(f: Function, x: Any, direction: Any, /, *args: Any) -> Any:
    return fastad.jvp(lambda point: flat(f, point, *args), (x,), (direction,))[1]


def weighted_hessian_product(f: Function, x: Any, weights: Any, direction: Any, *args: Any) -> Any:
    return fastad.hvp(lambda point: np.sum(weights * flat(f, point, *args)))(x, direction)
