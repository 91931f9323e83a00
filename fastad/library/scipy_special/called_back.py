"""Special functions whose values SciPy computes on each run. Their derivatives are recurrences."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from fastad.capture.tracer import Tracer
from fastad.ir import ArrayType, Value
from fastad.library.on_demand import differentiates, floats, require
from fastad.library.operands import broadcast_values
from fastad.library.solvers.calls import run_solver, with_rule
from fastad.primitives import elementwise as ew
from fastad.primitives.effects import missing_derivative
from fastad.primitives.extents import product
from fastad.primitives.pointwise import Term
from fastad.primitives.shape import full, reshape

# For each function, a formula for each argument, or None. It takes the arguments and the value.
PARTIALS: dict[str, tuple[Callable[..., Any] | None, ...]] = {}
# Those that take complex arguments, for which the same formulas hold.
_ANALYTIC = ("wofz", "jv", "yv", "iv", "kv", "hankel1", "hankel2", "lambertw")
_OF_WHOLE_ORDER = ("eval_", "spherical_", "expn")


def _evaluate(name: str, *arrays: np.ndarray) -> dict[str, Any]:
    """`airy.2` is the third result of `airy`. Only the last argument is ever complex."""
    function, _, part = name.partition(".")
    orders = [x.real for x in arrays[:-1]]
    if name.startswith(_OF_WHOLE_ORDER):
        orders[0] = orders[0].astype(np.dtype("long"))
    value = getattr(scipy.special, function)(*orders, arrays[-1])
    return {"value": value[int(part)] if part else value}


def call(name: str, *operands: Any) -> Term:
    """The last operand is a term, whose shape and dtype the others and the result have."""
    like = operands[-1].value
    values = [x.value if isinstance(x, Term) else full(like.shape, x, like.dtype) for x in operands]
    values = [reshape(x, (product(like.shape),)) for x in values]
    evaluate, types = (
        functools.partial(_evaluate, name),
        {"value": ArrayType(like.dtype, values[0].shape)},
    )
    found = run_solver(f"scipy.special.{name}", evaluate, values, types)["value"]
    return Term(reshape(with_rule(found, _tangent, *values, name=name), like.shape))


def _tangent(out: Value, primals: list[Value], tangents: list[Any], name: str) -> Value:
    terms = []
    for position, (formula, tangent) in enumerate(zip(PARTIALS[name], tangents, strict=True)):
        if tangent is None:
            continue
        if formula is None:
            raise missing_derivative(f"scipy.special.{name}, in its argument {position + 1},")
        terms.append(ew.scale(tangent, formula(*map(Term, primals), Term(out)).value))
    return functools.reduce(ew.add, terms)


def _neighbours(name: str, below: float, above: float) -> tuple:
    return None, lambda v, x, y: below * call(name, v - 1, x) + above * call(name, v + 1, x)


def _spherical(name: str, below: int, above: int) -> tuple:
    def slope(n: Term, x: Term, y: Term) -> Any:
        lower, higher = call(name, np.maximum(n - 1, 0), x), call(name, n + 1, x)
        return (below * n * lower + above * (n + 1) * higher) / (2 * n + 1)

    return None, slope


def _scaled(name: str, sign: float, growth: Callable[..., Any]) -> tuple:
    plain = _neighbours(name, sign / 2, sign / 2)[1]
    return None, lambda v, x, y: plain(v, x, y) + growth(x) * y


def _complete_first_kind(m: Term) -> Any:
    # The usual quotient is 0 / 0 at m = 0.
    return math.pi / 8 * call("hyp2f1", 1.5, 1.5, 2.0, m)


def _radical(phi: Any, m: Any) -> Any:
    return np.sqrt(1 - m * np.sin(phi) * np.sin(phi))


def _incomplete_second_kind(phi: Any, m: Any, y: Any) -> Any:
    quotient = (call("ellipeinc", phi, m) - call("ellipkinc", phi, m)) / (2 * m)
    # That cancels at small m. There, sum a series in the integrals of even powers of the sine.
    sine, integral, edge, weight, series = np.sin(phi), phi, np.sin(2 * phi) / 2, -0.5, 0
    for k in range(1, 11):
        integral, edge = ((2 * k - 1) * integral - edge) / (2 * k), edge * sine * sine
        series, weight = series + weight * integral, weight * m * (1 - 0.5 / k)
    return ew.where(abs(m) < 0.01, series, quotient)


def _incomplete_first_kind(phi: Any, m: Any, y: Any) -> Any:
    edge = np.sin(2 * phi) / (4 * _radical(phi, m))
    return (_incomplete_second_kind(phi, m, y) + y / 2 - edge) / (1 - m)


def _lowered(name: str, n: Any, *rest: Any) -> Any:
    """A polynomial of one degree less, or zero."""
    return ew.where(n > 0, call(name, np.maximum(n - 1, 0), *rest), 0)


_ROOT_PI = math.sqrt(math.pi)
PARTIALS |= {name: _neighbours(name, 0.5, -0.5) for name in ("jv", "yv", "hankel1", "hankel2")}
PARTIALS |= {
    "iv": _neighbours("iv", 0.5, 0.5),
    "kv": _neighbours("kv", -0.5, -0.5),
    "ive": _scaled("ive", 1, lambda x: -np.sign(x)),
    "kve": _scaled("kve", -1, lambda x: 1),
    "spherical_jn": _spherical("spherical_jn", 1, -1),
    "spherical_yn": _spherical("spherical_yn", 1, -1),
    "spherical_in": _spherical("spherical_in", 1, 1),
    "spherical_kn": _spherical("spherical_kn", -1, -1),
    "hyp0f1": (None, lambda b, x, y: call("hyp0f1", b + 1, x) / b),
    "hyp1f1": (None, None, lambda a, b, x, y: a / b * call("hyp1f1", a + 1, b + 1, x)),
    "hyperu": (None, None, lambda a, b, x, y: -a * call("hyperu", a + 1, b + 1, x)),
    "hyp2f1": (
        None,
        None,
        None,
        lambda a, b, c, x, y: a * b / c * call("hyp2f1", a + 1, b + 1, c + 1, x),
    ),
    "ellipk": (lambda m, y: _complete_first_kind(m),),
    "ellipe": (lambda m, y: -math.pi / 8 * call("hyp2f1", 0.5, 1.5, 2.0, m),),
    "ellipkinc": (lambda phi, m, y: 1 / _radical(phi, m), _incomplete_first_kind),
    "ellipeinc": (lambda phi, m, y: _radical(phi, m), _incomplete_second_kind),
    "lambertw": (lambda x, y: np.exp(-y) / (1 + y),),
    "wrightomega": (lambda x, y: y / (1 + y),),
    "wofz": (lambda z, y: 2j / _ROOT_PI - 2 * z * y,),
    "erfi": (lambda x, y: 2 / _ROOT_PI * np.exp(x * x),),
    "erfcinv": (lambda x, y: -_ROOT_PI / 2 * np.exp(y * y),),
    "exprel": (lambda x, y: call("hyp1f1", 2.0, 3.0, x) / 2,),
    "expn": (None, lambda n, x, y: -ew.where(n > 0, _lowered("expn", n, x), y + y / x)),
    "sici.0": (lambda x, y: call("hyp0f1", 1.5, -x * x / 4),),
    "sici.1": (lambda x, y: np.cos(x) / x,),
    "airy.0": (lambda x, y: call("airy.1", x),),
    "airy.1": (lambda x, y: x * call("airy.0", x),),
    "airy.2": (lambda x, y: call("airy.3", x),),
    "airy.3": (lambda x, y: x * call("airy.2", x),),
    "eval_gegenbauer": (
        None,
        None,
        lambda n, a, x, y: 2 * a * _lowered("eval_gegenbauer", n, a + 1, x),
    ),
    "eval_legendre": (None, lambda n, x, y: _lowered("eval_gegenbauer", n, 1.5, x)),
    "eval_chebyt": (None, lambda n, x, y: n * _lowered("eval_gegenbauer", n, 1.0, x)),
    "eval_chebyu": (None, lambda n, x, y: 2 * _lowered("eval_gegenbauer", n, 2.0, x)),
    "eval_hermite": (None, lambda n, x, y: 2 * n * _lowered("eval_hermite", n, x)),
    "eval_hermitenorm": (None, lambda n, x, y: n * _lowered("eval_hermitenorm", n, x)),
    "eval_genlaguerre": (None, None, lambda n, a, x, y: -_lowered("eval_genlaguerre", n, a + 1, x)),
    "eval_laguerre": (None, lambda n, x, y: -_lowered("eval_genlaguerre", n, 1.0, x)),
}
_ALWAYS_COMPLEX = ("wofz", "lambertw", "hankel1", "hankel2")


def apply(name: str, /, *operands: Any) -> Any:
    require(len(operands) == len(PARTIALS[name]))
    arrays = [floats(x) for x in operands]
    is_complex = arrays[-1].dtype.kind == "c" or name in _ALWAYS_COMPLEX
    require(all(x.dtype.kind == "f" for x in arrays[:-1]) and (name in _ANALYTIC or not is_complex))
    if name.startswith(_OF_WHOLE_ORDER):
        require(np.all((arrays[0] == np.floor(arrays[0])) & (arrays[0] >= 0)))
    values = broadcast_values(*(x.astype(complex if is_complex else float).value for x in arrays))
    return Tracer(call(name, *map(Term, values)).value)


def _several(name: str, x: Any) -> tuple:
    return tuple(apply(part, x) for part in PARTIALS if part.startswith(f"{name}."))


for _name in dict.fromkeys(name.partition(".")[0] for name in PARTIALS):
    _form = apply if _name in PARTIALS else _several
    differentiates(getattr(scipy.special, _name))(functools.partial(_form, _name))
differentiates(scipy.special.kn)(lambda n, x: apply("kv", np.trunc(floats(n)), x))
differentiates(scipy.special.yn)(lambda n, x: apply("yv", np.trunc(floats(n)), x))
