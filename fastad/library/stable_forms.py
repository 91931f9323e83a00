"""Rewrites formulas that overflow or cancel into equal ones that do not.

    log(1 + exp(x))   ->   softplus(x)

Each rewrite happens as its last operation is traced. So it comes before any differentiation, has
the user's line, and holds in the interpreter as in compiled code.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from fastad.capture.trace import current
from fastad.ir import Value, bind
from fastad.ir.builder import current_location
from fastad.library.patterns import (
    Product,
    are_opposite,
    core,
    involves,
    made_by,
    negated,
    number,
    operands,
    same,
)
from fastad.library.ufuncs import RULES
from fastad.primitives import elementwise as ew
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.reduction import REDUCE, other_axes, reduce
from fastad.primitives.shape import broadcast
from fastad.primitives.special import erf, erfc, log_ndtr, ndtr, sigmoid, softplus

Rewrite = Callable[..., Value | None]


def _rewrites(ufunc: np.ufunc) -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        plain = RULES[ufunc]

        def rule(*values: Value) -> Value:
            is_real = values[0].dtype in (np.float32, np.float64)
            return (rewrite(*values) if is_real else None) or plain(*values)

        RULES[ufunc] = functools.update_wrapper(rule, plain, assigned=(), updated=())
        return rewrite

    return register


def _as(name: str, value: Value) -> Value:
    current().rewrites[name, current_location()] = None
    return value


# Sums with one


def _one_plus(x: Value, y: Value, sign: int) -> Value | None:
    """x + sign * y, if one of them is 1 or -1 and the other would cancel it."""
    for one, other, one_sign, other_sign in ((x, y, 1, sign), (y, x, sign, 1)):
        if number(one) not in (1, -1) or not involves(other, _saturates):
            continue
        term = Product(other_sign).take_in(other, True, _saturates)
        if len(term.above) == 1 and not term.below and _saturates(term.above[0]):
            outer = one_sign * int(number(one))
            (factor,), is_subtracted = term.above, term.sign != outer
            if outer < 0 and not is_subtracted and _is_exp(factor):
                # With the sign outside, products and logarithms recognise the sum.
                return ew.negative(ew.add(1, factor))
            result = _complement(factor, is_subtracted)
            return result and (result if outer > 0 else negated(result))
    return None


def _saturates(x: Value) -> bool:
    return made_by(x) in (ew.exp, sigmoid, erf, ndtr)


def _complement(term: Value, is_subtracted: bool) -> Value | None:
    function, (x,) = made_by(term), operands(term)
    if function is erf:
        return _as("erfc", erfc(x if is_subtracted else negated(x)))
    if not is_subtracted:
        return None
    if function is ew.exp:
        return _as("expm1", ew.negative(ew.expm1(x)))
    return (
        _as("sigmoid", sigmoid(negated(x)))
        if function is sigmoid
        else _as("ndtr", ndtr(negated(x)))
    )


_rewrites(np.add)(lambda x, y: _one_plus(x, y, 1))
_rewrites(np.subtract)(lambda x, y: _one_plus(x, y, -1))


# Products


def _is_exp(x: Value) -> bool:
    return made_by(x) is ew.exp


def _is_one_plus_exp(x: Value) -> bool:
    op = core(x)[0]
    parts = op.operands if op and op.primitive is ew.add else ()
    return any(number(a) == 1 and _is_exp(b) for a, b in zip(parts, parts[::-1], strict=True))


def _exponent(one_plus_exp: Value) -> Value:
    return operands(next(filter(_is_exp, operands(one_plus_exp))))[0]


def _is_sum_of_exps(x: Value) -> bool:
    op = core(x)[0]
    return bool(
        op and op.primitive is REDUCE and op.params["combine"] == "add" and _is_exp(op.operands[0])
    )


def _is_shifted(exponent: Value) -> bool:
    """Whether the largest exponent has been taken away already."""
    op = core(exponent)[0]
    shift = core(op.operands[1])[0] if op and op.primitive is ew.subtract else None
    if shift is not None and shift.primitive is ew.where:
        shift = shift.operands[1].op
    if shift is not None and shift.primitive is STOP_GRADIENT:
        shift = core(shift.operands[0])[0]
    if shift is None or op is None or shift.params.get("combine") != "maximum":
        return False
    return shift.primitive is REDUCE and same(shift.operands[0], op.operands[0])


def _shifted_sum(total: Value) -> tuple[Value, Value | None]:
    """Write a sum of exponentials as a sum that is at least 1, times the exponential of a shift."""
    op, wrap = core(total)
    assert op is not None
    (x,), axes = operands(op.operands[0]), op.params["axes"]
    if _is_shifted(x):
        return total, None
    largest = bind(STOP_GRADIENT, reduce(x, axes, "maximum"))
    shift = ew.where(ew.isfinite(largest), largest, 0)
    terms = ew.exp(ew.subtract(x, broadcast(shift, x.shape, other_axes(x.ndim, axes))))
    return wrap(reduce(terms, axes)), wrap(shift)


def _is_factor(x: Value) -> bool:
    return made_by(x) in (ew.exp, sigmoid) or _is_one_plus_exp(x) or _is_sum_of_exps(x)


def _is_partner(x: Value) -> bool:
    return _is_factor(x) and not _is_exp(x)


def _product(x: Value, y: Value, is_quotient: bool) -> Value | None:
    if not (involves(x, _is_partner) or involves(y, _is_partner)):
        return None
    product = Product().take_in(x, True, _is_factor).take_in(y, not is_quotient, _is_factor)
    above, below, is_changed = product.above, product.below, False
    for factor in [*filter(_is_one_plus_exp, below)]:
        below.remove(factor)
        above.append(_as("sigmoid", sigmoid(negated(_exponent(factor)))))
        is_changed = True
    for growth in [*filter(_is_exp, above)]:
        (exponent,) = operands(growth)
        steps = (
            z for z in above if made_by(z) is sigmoid and are_opposite(operands(z)[0], exponent)
        )
        if step := next(steps, None):
            above.remove(step)
            above[above.index(growth)] = _as("sigmoid", sigmoid(exponent))
            is_changed = True
        elif total := next(filter(_is_sum_of_exps, below), None):
            below[below.index(total)], shift = _shifted_sum(total)
            if shift is not None:
                above[above.index(growth)] = _as("softmax", ew.exp(ew.subtract(exponent, shift)))
                is_changed = True
    return product.value(x) if is_changed else None


_rewrites(np.multiply)(lambda x, y: _product(x, y, is_quotient=False))
_rewrites(np.divide)(lambda x, y: _product(x, y, is_quotient=True))


@_rewrites(np.power)
def _inverse_power(x: Value, y: Value) -> Value | None:
    if not _is_one_plus_exp(x) or (number(y) or 0) >= 0:
        return None
    step = _as("sigmoid", sigmoid(negated(_exponent(x))))
    return step if number(y) == -1 else ew.power(step, ew.negative(y))


# Logarithms


def _has_stable_log(x: Value) -> bool:
    return made_by(x) in (sigmoid, ndtr) or _is_one_plus_exp(x) or _is_sum_of_exps(x)


def _is_positive(x: Value) -> bool:
    return _has_stable_log(x) or _is_exp(x)


def _log_of_positive(x: Value) -> Value:
    if _is_one_plus_exp(x):
        return _as("softplus", softplus(_exponent(x)))
    if _is_sum_of_exps(x):
        total, shift = _shifted_sum(x)
        return ew.log(total) if shift is None else _as("logsumexp", ew.add(ew.log(total), shift))
    function, (argument,) = made_by(x), operands(x)
    if function is sigmoid:
        return _as("softplus", ew.negative(softplus(negated(argument))))
    return _as("log_ndtr", log_ndtr(argument)) if function is ndtr else _as("log_softmax", argument)


@_rewrites(np.log)
def _log(x: Value) -> Value | None:
    if involves(x, _has_stable_log):
        product = Product().take_in(x, True, _is_positive)
        above, below = ([*filter(_is_positive, side)] for side in (product.above, product.below))
        rest = Product(
            product.sign,
            [factor for factor in product.above if factor not in above],
            [factor for factor in product.below if factor not in below],
        )
        total = None if rest == Product() else ew.log(rest.value(x))
        for factor in above:
            term = _log_of_positive(factor)
            total = term if total is None else ew.add(total, term)
        for factor in below:
            term = _log_of_positive(factor)
            total = ew.negative(term) if total is None else ew.subtract(total, term)
        return total
    if made_by(x) is ew.negative and made_by(negated(x)) is ew.expm1:
        # Far below zero, 1 - exp(t) rounds to 1, however it is computed.
        (t,) = operands(negated(x))
        return _as("log1p", ew.where(ew.less(t, -1), ew.log1p(ew.negative(ew.exp(t))), ew.log(x)))
    if made_by(x) not in (ew.add, ew.subtract):
        return None
    a, b = operands(x)
    if made_by(x) is ew.subtract:
        return _as("log1p", ew.log1p(negated(b))) if number(a) == 1 else None
    if _is_exp(a) and _is_exp(b):
        return _as("logaddexp", ew.logaddexp(*operands(a), *operands(b)))
    return _as("log1p", ew.log1p(a if number(b) == 1 else b)) if 1 in map(number, (a, b)) else None


@_rewrites(np.log1p)
def _log1p(x: Value) -> Value | None:
    return _as("softplus", softplus(*operands(x))) if _is_exp(x) else None
