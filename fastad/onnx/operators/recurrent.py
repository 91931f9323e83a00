"""Recurrent layers. The inputs of all steps are projected at once, ahead of a compiled loop."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import scipy.special

from fastad.onnx.operators import elementwise
from fastad.onnx.operators.control import scan
from fastad.onnx.operators.elementwise import clip as clipped
from fastad.onnx.operators.elementwise import widened
from fastad.onnx.table import Flag, Tensor, operator

Direction = Literal["forward", "reverse", "bidirectional"]
Activation = Literal[
    "Affine",
    "Elu",
    "HardSigmoid",
    "LeakyRelu",
    "Relu",
    "ScaledTanh",
    "Sigmoid",
    "Softplus",
    "Softsign",
    "Tanh",
    "ThresholdedRelu",
]
# Each function, with the defaults of its alpha and beta if it has them.
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "Affine": (lambda x, alpha, beta: alpha * x + beta, 1.0, 0.0),
    "Elu": (elementwise.elu, 1.0),
    "HardSigmoid": (elementwise.hard_sigmoid, 0.2, 0.5),
    "LeakyRelu": (elementwise.leaky_relu, 0.01),
    "Relu": (elementwise.relu,),
    "ScaledTanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), 1.0, 1.0),
    "Sigmoid": (scipy.special.expit,),
    "Softplus": (elementwise.softplus,),
    "Softsign": (elementwise.softsign,),
    "Tanh": (np.tanh,),
    "ThresholdedRelu": (elementwise.thresholded_relu, 1.0),
}
# Takes the direction's number, its activations, the projected input, the recurrent weights with
# their bias, and the states. It returns the new states, of which the first is the output.
Cell = Callable[..., list[Tensor]]


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float], clip: float | None
) -> list[Callable[[Tensor], Tensor]]:
    def activate(function: Any, parameters: list[float], x: Tensor) -> Tensor:
        return function(x if clip is None else clipped(x, -clip, clip), *parameters)

    supplies, functions = (iter(alphas), iter(betas)), []
    for function, *defaults in map(_ACTIVATIONS.__getitem__, names):
        parameters = [next(*pair) for pair in zip(supplies, defaults, strict=False)]
        functions.append(functools.partial(activate, function, parameters))
    return list(functions)


def _layer(
    cell: Cell,
    usual: list[str],
    inputs: Sequence[Tensor],
    initial: Sequence[Tensor],
    *,
    direction: Direction,
    activations: Sequence[Activation] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    hidden_size: int | None = None,
    layout: Flag = 0,
) -> list[Tensor]:
    x, w, r = map(widened, inputs[:3])
    bias, lengths = inputs[3:]
    x, size = x.swapaxes(0, layout), r.shape[-1]
    ways = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}[direction]
    if hidden_size not in (None, size) or len(r) != len(ways):
        raise ValueError(f"R of shape {r.shape} does not fit {hidden_size=} and {direction=}")
    functions = _activations(activations or usual * 2, activation_alpha, activation_beta, clip)
    zeros = np.zeros((len(ways), x.shape[1], size), x.dtype)
    states = [zeros if y is None else widened(y).swapaxes(0, layout) for y in initial]
    biases = np.zeros((len(ways), 2 * r.shape[1]), x.dtype) if bias is None else bias
    masks = [] if lengths is None else [np.arange(len(x))[:, None, None] < lengths[:, None]]

    def run(side: int, way: int) -> list[Tensor]:
        own, weights = functions[side * len(usual) :][: len(usual)], r[side].T
        input_bias, recurrent_bias = np.split(biases[side], 2)

        def step(*values: Tensor) -> list[Tensor]:
            old, (projected, *mask) = values[: len(states)], values[len(states) :]
            new = cell(side, own, projected, weights, recurrent_bias, *old)
            if not mask:
                return [*new, new[0]]
            kept = [np.where(mask[0], *pair) for pair in zip(new, old, strict=True)]
            return [*kept, np.where(mask[0], new[0], 0)]

        rows = [y[::way] for y in (x @ w[side].T + input_bias, *masks)]
        finals, (stack,) = scan("a recurrent layer", step, [y[side] for y in states], rows, 1)
        return [stack[::way], *finals]

    stacks, *finals = zip(*(run(*pair) for pair in enumerate(ways)), strict=True)
    y = np.stack(stacks, 1)
    return [np.moveaxis(y, 2, 0) if layout else y, *(np.stack(parts, layout) for parts in finals)]


@operator("RNN", options_of=_layer)
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    initial_h: Tensor = None,
    **options: Any,
) -> list[Tensor]:
    def cell(
        side: int, f: list, projected: Tensor, r: Tensor, b: Tensor, h: Tensor
    ) -> list[Tensor]:
        return [f[0](projected + h @ r + b)]

    return _layer(cell, ["Tanh"], (x, w, r, bias, lengths), [initial_h], **options)


@operator("GRU", options_of=_layer)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    initial_h: Tensor = None,
    *,
    linear_before_reset: int,
    **options: Any,
) -> list[Tensor]:
    def cell(
        side: int, f: list, projected: Tensor, r: Tensor, b: Tensor, h: Tensor
    ) -> list[Tensor]:
        gates, rest = slice(2 * len(r)), slice(2 * len(r), None)
        update, reset = np.split(f[0](projected[:, gates] + h @ r[:, gates] + b[gates]), 2, -1)
        if linear_before_reset:
            recurrent = reset * (h @ r[:, rest] + b[rest])
        else:
            recurrent = (reset * h) @ r[:, rest] + b[rest]
        return [(1 - update) * f[1](projected[:, rest] + recurrent) + update * h]

    return _layer(cell, ["Sigmoid", "Tanh"], (x, w, r, bias, lengths), [initial_h], **options)


@operator("LSTM", options_of=_layer)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    initial_h: Tensor = None,
    initial_c: Tensor = None,
    peepholes: Tensor = None,
    *,
    input_forget: int,
    **options: Any,
) -> list[Tensor]:
    def cell(
        side: int, f: list, projected: Tensor, r: Tensor, b: Tensor, h: Tensor, c: Tensor
    ) -> list[Tensor]:
        def gate(total: Tensor, which: int, memory: Tensor) -> Tensor:
            if peepholes is None:
                return f[0](total)
            return f[0](total + peepholes[side].reshape(3, -1)[which] * memory)

        to_input, to_output, to_forget, candidate = np.split(projected + h @ r + b, 4, -1)
        admitted = gate(to_input, 0, c)
        kept = 1 - admitted if input_forget else gate(to_forget, 2, c)
        c = kept * c + admitted * f[1](candidate)
        return [gate(to_output, 1, c) * f[2](c), c]

    usual = ["Sigmoid", "Tanh", "Tanh"]
    return _layer(cell, usual, (x, w, r, bias, lengths), [initial_h, initial_c], **options)
