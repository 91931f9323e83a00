"""Arithmetic, logic and activations."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import scipy.special

from fastad.onnx.failures import not_supported
from fastad.onnx.table import Flag, Float, Int, Tensor, operator
from fastad.onnx.tensors import is_float

_UFUNCS = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Add": np.add,
    "And": np.logical_and,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseNot": np.invert,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Equal": np.equal,
    "Erf": scipy.special.erf,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Log1p": np.log1p,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pow": np.power,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sigmoid": scipy.special.expit,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "Where": np.where,
    "Xor": np.logical_xor,
}


def _without_attributes(function: Any) -> Callable[..., Tensor]:
    return lambda *inputs: function(*inputs)


def _folding(function: Any) -> Callable[..., Tensor]:
    return lambda *inputs: functools.reduce(function, inputs)


for _name, _function in _UFUNCS.items():
    operator(_name)(_without_attributes(_function))
for _name, _function in {"Max": np.maximum, "Min": np.minimum, "Sum": np.add}.items():
    operator(_name)(_folding(_function))


def widened(x: Tensor) -> Tensor:
    """Return a half float as a single, so that a formula of several steps is rounded once."""
    return x.astype(np.float32) if is_float(x.dtype) and x.dtype.itemsize < 4 else x


@operator("Mean")
def mean(*inputs: Tensor) -> Tensor:
    return functools.reduce(np.add, inputs) / len(inputs)


@operator("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if is_float(a.dtype) else (a - np.fmod(a, b)) // b


@operator("Mod")
def modulo(a: Tensor, b: Tensor, *, fmod: Flag) -> Tensor:
    return np.fmod(a, b) if fmod else np.mod(a, b)


@operator("BitShift")
def shift(x: Tensor, y: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return x << y if direction == "LEFT" else x >> y


@operator("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    return np.isinf(x) & np.where(x > 0, bool(detect_positive), bool(detect_negative))


@operator("Clip")
def clip(x: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    # The slope at zero is zero, as in the frameworks that export these models.
    return np.where(x <= 0, 0, x)


@operator("LeakyRelu", "PRelu")
def leaky_relu(x: Tensor, alpha: Tensor) -> Tensor:
    return np.where(x > 0, x, alpha * x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, alpha: float) -> Tensor:
    return np.where(x > alpha, x, 0)


@operator("Elu")
def elu(x: Tensor, alpha: float) -> Tensor:
    return np.where(x > 0, x, alpha * np.expm1(x))


@operator("Selu")
def selu(x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    return gamma * elu(widened(x), alpha)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return clip(alpha * x + beta, 0, 1)


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    return np.logaddexp(x, 0)


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + np.abs(x))


@operator("Dropout")
def dropout(
    x: Tensor, ratio: Float | None = None, training_mode: Int | None = None, *, seed: int = 0
) -> list[Tensor]:
    if training_mode and ratio != 0:
        raise not_supported(
            "Dropout in training mode, which draws random numbers",
            "Export the model for inference, or multiply by a mask that is an input.",
        )
    return [x, np.ones(x.shape, bool)]
