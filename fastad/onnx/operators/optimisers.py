"""The update steps that share a domain with `Gradient`."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from fastad.onnx.table import TRAINING, Tensor, operator


def _updated(
    update: Callable[..., Sequence[Tensor]], tensors: Sequence[Tensor], kinds: int
) -> list[Tensor]:
    """Inputs come by kind: all weights, all gradients, all states. So do the outputs."""
    count, rest = divmod(len(tensors), kinds)
    if rest:
        raise ValueError(f"needs {kinds} inputs for each weight, but got {len(tensors)} in all")
    results = [
        [y.astype(tensors[k].dtype) for y in update(*tensors[k::count])] for k in range(count)
    ]
    return [y for kind in zip(*results, strict=True) for y in kind]


@operator("Momentum", domain=TRAINING)
def momentum(
    rate: Tensor,
    step: Tensor,
    *tensors: Tensor,
    alpha: float,
    beta: float,
    mode: Literal["standard", "nesterov"],
    norm_coefficient: float,
) -> list[Tensor]:
    def update(x: Tensor, gradient: Tensor, velocity: Tensor) -> list[Tensor]:
        gradient = gradient + norm_coefficient * x
        velocity = alpha * velocity + np.where(step > 0, beta, 1) * gradient
        return [
            x - rate * (velocity if mode == "standard" else gradient + alpha * velocity),
            velocity,
        ]

    return _updated(update, tensors, 3)


@operator("Adagrad", domain=TRAINING)
def adagrad(
    rate: Tensor,
    step: Tensor,
    *tensors: Tensor,
    decay_factor: float,
    epsilon: float,
    norm_coefficient: float,
) -> list[Tensor]:
    def update(x: Tensor, gradient: Tensor, squares: Tensor) -> list[Tensor]:
        gradient = gradient + norm_coefficient * x
        squares = squares + gradient * gradient
        change = rate / (1 + step * decay_factor) * gradient / (np.sqrt(squares) + epsilon)
        return [x - change, squares]

    return _updated(update, tensors, 3)


@operator("Adam", domain=TRAINING)
def adam(
    rate: Tensor,
    step: Tensor,
    *tensors: Tensor,
    alpha: float,
    beta: float,
    epsilon: float,
    norm_coefficient: float,
    norm_coefficient_post: float,
) -> list[Tensor]:
    correction = np.where(step > 0, np.sqrt(1 - beta**step) / (1 - alpha**step), 1)

    def update(x: Tensor, gradient: Tensor, mean: Tensor, squares: Tensor) -> list[Tensor]:
        gradient = gradient + norm_coefficient * x
        mean = alpha * mean + (1 - alpha) * gradient
        squares = beta * squares + (1 - beta) * gradient * gradient
        moved = x - rate * correction * mean / (np.sqrt(squares) + epsilon)
        return [(1 - norm_coefficient_post) * moved, mean, squares]

    return _updated(update, tensors, 4)
