"""`np.einsum`: reading its subscripts, and taking the diagonals that they ask for."""

from __future__ import annotations

import operator
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastad.capture.storage import Permuted, Sliced
from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.ir import Access, Span
from fastad.library.contraction import Factor, contract
from fastad.library.layout import as_order, fresh, of_unknown_layout
from fastad.library.operands import as_array, as_dtype, deliver, expand, same_extent, shape_text
from fastad.primitives.elementwise import cast
from fastad.primitives.indexing import take
from fastad.primitives.shape import iota

# A letter, or the position from the end of an axis that an ellipsis stands for.
Label = str | int

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _term_of(sublist: Sequence[Any]) -> str:
    def letter(item: Any) -> str:
        if not 0 <= operator.index(item) < len(_LETTERS):
            raise ValueError(f"subscript is not within the valid range [0, {len(_LETTERS)})")
        return _LETTERS[item]

    return "".join("..." if item is ... else letter(item) for item in sublist)


def _split(arguments: tuple) -> tuple[list[str], str | None, tuple]:
    """Return the term of each input, that of the output if it is given, and the inputs."""
    if len(arguments) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    subscripts = arguments[0].decode() if isinstance(arguments[0], bytes) else arguments[0]
    if not isinstance(subscripts, str):
        output = _term_of(arguments[-1]) if len(arguments) % 2 else None
        return list(map(_term_of, arguments[1::2])), output, arguments[:-1:2]
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(arguments) - 1:
        raise ValueError(
            f"einsum has subscripts for {len(terms)} operands, but was given {len(arguments) - 1}"
        )
    return terms, output if arrow else None, arguments[1:]


def _labels(term: str, unnamed: int) -> list[Label]:
    """Return a term's labels, where its ellipsis, if it has one, stands for `unnamed` axes."""
    before, ellipsis, after = term.partition("...")
    for character in before + after:
        if character not in _LETTERS:
            raise ValueError(f"invalid subscript {character!r} in einsum: it must be a letter")
    return [*before, *range(-unnamed if ellipsis else 0, 0), *after]


def _input_labels(term: str, x: Tracer) -> list[Label]:
    labels = _labels(term, x.ndim - len(term.replace("...", "")))
    if len(labels) != x.ndim:
        raise ValueError(
            f"the einsum subscripts {term!r} do not fit an operand of shape {shape_text(x.extents)}"
        )
    return labels


def _output_labels(term: str | None, inputs: list[list[Label]]) -> list[Label]:
    letters = [label for labels in inputs for label in labels if isinstance(label, str)]
    unnamed = max(sum(isinstance(label, int) for label in labels) for labels in inputs)
    if term is None:
        term = "..." + "".join(sorted(x for x in letters if letters.count(x) == 1))
    if unnamed and "..." not in term:
        raise ValueError("the einsum output needs '...' for the axes that have no subscript")
    output = _labels(term, unnamed)
    for label in output:
        if output.count(label) > 1:
            raise ValueError(f"the einsum output has the subscript {label!r} more than once")
        if isinstance(label, str) and label not in letters:
            raise ValueError(f"the einsum output subscript {label!r} never appeared in an input")
    return output


class _Diagonal(NamedTuple):
    """The access that leaves an operand one axis for each label, and the order of those labels."""

    access: Access
    labels: list[Label]


def _diagonal(x: Tracer, labels: list[Label]) -> _Diagonal:
    sizes = dict(zip(labels, x.extents, strict=True))
    for label, extent in zip(labels, x.extents, strict=True):
        if not same_extent(extent, sizes[label]):
            raise ValueError(
                f"the axes with the einsum subscript {label!r} differ in an operand of shape "
                f"{shape_text(x.extents)}"
            )
    repeated = [label for label in sizes if labels.count(label) > 1]
    shape = tuple(sizes[label] for label in repeated)
    access = tuple(
        iota(shape, repeated.index(label)) if label in repeated else Span(0, sizes[label])
        for label in labels
    )
    return _Diagonal(access, repeated + [label for label in sizes if label not in repeated])


def _rearranged(x: Tracer, labels: list[Label], output: list[Label]) -> Tracer:
    """With nothing to sum, NumPy returns a view that can be written through."""
    diagonal = _diagonal(x, labels)
    sizes = dict(zip(labels, x.extents, strict=True))
    if len(output) < x.ndim:
        x = x.through(Sliced(diagonal.access), tuple(sizes[k] for k in diagonal.labels), None)
    order = tuple(map(diagonal.labels.index, output))
    steps = x.steps and tuple(x.steps[axis] for axis in order)
    return x.through(Permuted(order), tuple(sizes[label] for label in output), steps)


@replaces(np.einsum)
def einsum(
    *arguments: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Tracer:
    """Contract in pairs, in an order chosen here. `optimize` could change only the rounding."""
    terms, output_term, operands = _split(arguments)
    order = as_order(order, "K")
    arrays = [as_array(x) for x in operands]
    inputs = [_input_labels(term, x) for term, x in zip(terms, arrays, strict=True)]
    output = _output_labels(output_term, inputs)
    if len(arrays) == 1 and out is None and set(output) == set(inputs[0]):
        return _rearranged(arrays[0], inputs[0], output) if output else Tracer(arrays[0].value)

    dtypes = [x.dtype for x in arrays] + ([] if out is None else [out.dtype])
    common = np.result_type(*dtypes) if dtype is None else as_dtype(dtype)
    factors = []
    for x, labels in zip(arrays, inputs, strict=True):
        if not np.can_cast(x.dtype, common, casting):
            raise TypeError(f"Cannot cast from {x.dtype!r} to {common!r} by the rule {casting!r}")
        diagonal = _diagonal(x, labels)
        factors.append(Factor(cast(take(x.value, diagonal.access), common), diagonal.labels))
    result = contract(factors, output)
    if isinstance(out, Tracer) and out.ndim == result.ndim:
        result = expand(result, out.extents)
    if out is not None or not output:
        return deliver(Tracer(result), out, casting)
    # Left to itself, NumPy picks the layout from the order in which it happens to loop.
    return fresh(result, order) if order in "CF" else of_unknown_layout(result)
