"""Learning the form of a random draw without making it, for code that this call may not reach."""

from __future__ import annotations

import copy
import random
from typing import Any

import numpy as np

from fastad.capture import forms
from fastad.capture.templates import Template
from fastad.capture.trace import current, tracing
from fastad.ir import Value
from fastad.ir.types import is_static, static

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def _placeholder(value: Value, number: int) -> np.ndarray:
    """A likely argument. Scalars rise, as bounds must, and a vector sums to one, like weights."""
    if current().is_constant(value):
        return np.array(current().examples[value])
    shape = static(value.shape)
    is_weights = value.is_float and len(shape) == 1 and shape[0] > 0
    return np.full(shape, 1 / shape[0] if is_weights else number, value.dtype)


def _sample(template: Template, first: int) -> Any:
    objects = current().objects
    arrays = [_placeholder(value, first + k) for k, value in enumerate(template.values)]
    with tracing(None):
        method, args, kwargs = template.build(arrays, objects)
        generator = getattr(method, "__self__", None)
        if type(generator) not in _GENERATORS or "out" in kwargs or method.__name__ == "shuffle":
            return None
        return getattr(copy.deepcopy(generator), method.__name__)(*args, **kwargs)


def rehearsed(template: Template) -> Any:
    """Return a sample of a call's result, if it draws numbers in a shape that no value decides."""
    if not all(is_static(value.shape) for value in template.values):
        return None
    try:
        samples = [_sample(template, first) for first in (1, 2)]
    except Exception:
        return None
    first, second = (forms.describe(sample, [], []) for sample in samples)
    return samples[0] if first[0] == "array" and first == second else None
