"""The operators that are written in NumPy, and the annotations by which they are bound.

An operator's positional parameters are its inputs, and attributes come by name. So one parameter
serves an attribute that a later version made an input. An attribute that the function lacks, or a
value outside its `Literal`, is refused when a model is loaded. A keyword `outputs` gets the number
of outputs that the node names.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from onnx.defs import OpSchema, get_schema

from fastad.onnx.tracing import known

TRAINING = "ai.onnx.preview.training"
# For each domain, the operator sets whose definitions the functions follow.
OPSETS = {"": range(1, 30), "ai.onnx.preview": range(1, 2), TRAINING: range(1, 2)}
# A definition that was replaced by this opset is not implemented.
OLDEST = 7

Tensor = Any
Flag = Literal[0, 1]
# Inputs that Python needs while tracing, each with its conversion.
Int = Annotated[int, lambda x: int(known(x).item())]
Ints = Annotated[list[int], lambda x: [int(n) for n in known(x).ravel()]]
Float = Annotated[float, lambda x: float(known(x).item())]
Floats = Annotated[list[float], lambda x: [float(n) for n in known(x).ravel()]]
Known = Annotated[Tensor, known]

F = TypeVar("F", bound=Callable[..., Any])


class Operator(NamedTuple):
    function: Callable[..., Any]
    # Whether it takes known and traced inputs together. If not, one traced input makes all traced.
    mixes: bool
    # The function that its `**options` go to.
    options_of: Callable[..., Any] | None


# By domain and name, and then by the first version that each function implements.
OPERATORS: dict[tuple[str, str], dict[int, Operator]] = {}


def operator(
    *names: str,
    since: int = 1,
    domain: str = "",
    mixes: bool = False,
    options_of: Callable[..., Any] | None = None,
) -> Callable[[F], F]:
    """Make the decorated function these operators, from one version until another takes over."""

    def register(function: F) -> F:
        for name in names:
            OPERATORS.setdefault((domain, name), {})[since] = Operator(function, mixes, options_of)
        return function

    return register


def is_obsolete(schema: OpSchema) -> bool:
    later = get_schema(schema.name, max(schema.since_version, OLDEST), schema.domain)
    return not schema.domain and later.since_version != schema.since_version


def find(schema: OpSchema) -> Operator | None:
    versions = OPERATORS.get((schema.domain, schema.name), {})
    earlier = [since for since in versions if since <= schema.since_version]
    return versions[max(earlier)] if earlier else None
