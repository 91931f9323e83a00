"""Functions with derivative rules of the user's own."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from fastad.api.arguments import as_tangent, tangents_for
from fastad.api.pickling import PicklesLikeFunction
from fastad.capture import trees
from fastad.capture.callbacks import call_back, call_typed
from fastad.capture.guards import Path
from fastad.capture.mirrors import original_of
from fastad.capture.opaque import Opaque
from fastad.capture.series import Series
from fastad.capture.table import name_of
from fastad.capture.trace import active, current
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import unsupported, user_location
from fastad.ir import ArrayType, Block, Value, bind_all, emit
from fastad.ir.analysis import live_ops
from fastad.library.operands import as_array
from fastad.library.subtrace import Subtrace, subtrace
from fastad.primitives.custom import CUSTOM, PULLBACK
from fastad.primitives.effects import CHECK, WRAP_INDEX
from fastad.primitives.shape import zeros_like

Function = Callable[..., Any]

_TANGENT = "is a tangent or a cotangent, which a rule must treat linearly"


class _WithRules(PicklesLikeFunction):
    """A function, and the rules that replace it under differentiation."""

    _LIFTED = ("__wrapped__", "_name", "_nondiff_argnums", "_jvp", "_forward", "_backward")

    def __init__(self, fun: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        if not callable(fun):
            raise TypeError(f"expected a function, but got {type(fun).__name__}")
        if active.trace is None:
            functools.update_wrapper(self, fun, updated=())
        self.__wrapped__, self._name = fun, name_of(original_of(fun))
        if not isinstance(nondiff_argnums, Iterable):
            raise TypeError(f"nondiff_argnums must be a tuple, such as ({nondiff_argnums},)")
        self._nondiff_argnums = tuple(sorted(nondiff_argnums))
        self._jvp: Function | None = None
        self._forward: Function | None = None
        self._backward: Function | None = None

    def _fastad_lift(self, read: Callable[[str], Any], path: Path) -> Self:
        lifted = object.__new__(type(self))
        # A rule usually refers to its own function, which must not be lifted twice.
        current().mirrors[id(self)] = self, path, lifted
        vars(lifted).update({name: read(name) for name in self._LIFTED})
        return lifted

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _body(self, *args: Any) -> Any:
        return self.__wrapped__(*args)

    def _positional(self, args: tuple, kwargs: dict[str, Any]) -> tuple:
        """Return the arguments by position, defaults included, as the rules receive them."""
        function = self.__wrapped__
        if not isinstance(function, types.FunctionType):
            if kwargs:
                raise TypeError(f"pass the arguments of {self._name} by position")
            return args
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        if any(name in kwargs for name in bound.kwargs):
            raise TypeError(f"{self._name} has a custom rule, so it takes no keyword-only argument")
        return bound.args

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active.trace is None:
            return self.__wrapped__(*args, **kwargs)
        args, modes = self._positional(args, kwargs), current().scope.modes
        if not modes:
            return self._body(*args)
        call = _Call(self, args)
        body = call.trace(lambda inner: self(*call.all_arguments(inner)), call.leaves)
        rule: Block | str
        if self._backward is not None and (modes[-1] == "reverse" or self._jvp is None):
            rule = self._missing("forward", "defjvp") if modes[-1] == "forward" else call.vjp(body)
        elif self._jvp is not None:
            rule = call.jvp(body)
        else:
            rule = self._missing(
                *(("forward", "defjvp") if modes[-1] == "forward" else ("reverse", "defvjp"))
            )
        operands = [leaf.value for leaf in call.leaves]
        return body.like_result(
            bind_all(CUSTOM, *operands, name=self._name, body=body.block, rule=rule)
        )

    def _missing(self, mode: str, definition: str) -> str:
        remedy = f"Give it one with .{definition}"
        if isinstance(self, custom_jvp):
            remedy = "Give it one with .defjvp"
        elif not hasattr(self, definition):
            remedy = (
                "Use the other mode, or state its rule with fastad.custom_jvp, which serves both"
            )
        return f"{self._name} has no rule for {mode} mode\n{remedy}."


class _Call:
    """One traced call of a function with rules."""

    def __init__(self, function: _WithRules, args: tuple) -> None:
        self.function, self.args = function, args
        fixed = [int(k) for k in function._nondiff_argnums]
        self.fixed = [args[k] for k in fixed]
        self.places = [k for k in range(len(args)) if k not in fixed]
        self.tree = tuple(args[k] for k in self.places)
        self.originals = trees.leaves(self.tree)
        self.leaves = [as_array(leaf) for leaf in self.originals]

    def primals(self, inner: list[Tracer]) -> tuple:
        # A constant stays one, so that the function may use it as a size or test it.
        pairs = zip(self.originals, inner, strict=False)
        leaves = (new if isinstance(old, Tracer | Series) else old for old, new in pairs)
        return trees.refill(self.tree, leaves, detached=False)

    def all_arguments(self, inner: list[Tracer]) -> list[Any]:
        replaced = dict(zip(self.places, self.primals(inner), strict=True))
        return [replaced.get(k, argument) for k, argument in enumerate(self.args)]

    def trace(
        self, function: Function, primals: list[Tracer], tangents: Sequence[Tracer] = ()
    ) -> Subtrace:
        """Trace a region, which belongs to the differentiations outside the innermost."""
        blanks = [Tracer(zeros_like(ArrayType(x.dtype, x.extents)), x.kind) for x in tangents]
        varying = dict.fromkeys(range(len(primals), len(primals) + len(blanks)), _TANGENT)
        modes = current().scope.modes[:-1] if primals or not tangents else current().scope.modes
        traced = subtrace(function, primals + blanks, modes, varying=varying, speculative=True)
        if traced.written:
            raise unsupported(
                f"{self.function._name} or its rule writes to an array that it did not make",
                "Work on a copy, and return it.",
            )
        return traced

    def conform(self, given: Any, tree: Any, likes: list[Tracer], what: str) -> list[Tracer]:
        """Return the leaves of what a rule gave, checked against what they go with."""
        what = f"{what} from the rule of {self.function._name}"
        types = [ArrayType(x.dtype, x.extents) for x in likes]
        return [
            Tracer(zeros_like(like) if leaf is None else as_tangent(leaf, like, what))
            for leaf, like in zip(tangents_for(tree, given, what), types, strict=True)
        ]

    def pair(self, returned: Any, what: str) -> tuple[Any, Any]:
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise TypeError(f"the rule of {self.function._name} must return a pair: {what}")
        return returned[0], returned[1]

    def jvp(self, body: Subtrace) -> Block:
        def rule(inner: list[Tracer]) -> list[Tracer]:
            assert self.function._jvp is not None
            tangents = trees.refill(self.tree, inner[len(self.leaves) :])
            returned = self.function._jvp(*self.fixed, self.primals(inner), tangents)
            result, tangent = self.pair(returned, "(result, tangent)")
            return [
                *self.conform(result, body.result, body.results, "the result"),
                *self.conform(tangent, body.result, body.results, "the tangent"),
            ]

        return self.trace(rule, self.leaves, self.leaves).block

    def vjp(self, body: Subtrace) -> Block:
        def rule(inner: list[Tracer]) -> list[Tracer]:
            forward, backward = self.function._forward, self.function._backward
            assert forward is not None and backward is not None
            result, residuals = self.pair(
                forward(*self.all_arguments(inner)), "(result, residuals)"
            )

            def pull(cotangents: list[Tracer]) -> list[Tracer]:
                given = backward(*self.fixed, residuals, trees.refill(body.result, cotangents))
                if not isinstance(given, tuple | list):
                    raise TypeError(
                        f"the backward rule of {self.function._name} must return a tuple, with "
                        "one cotangent per argument"
                    )
                return self.conform(given, self.tree, self.leaves, "a cotangent")

            pullback = self.trace(pull, [], body.results).block
            _hoist_checks(pullback)
            tangents: list[Value] = [x.value for x in inner[len(self.leaves) :]]
            return [
                *self.conform(result, body.result, body.results, "the result"),
                *map(Tracer, bind_all(PULLBACK, *tangents, body=pullback)),
            ]

        return self.trace(rule, self.leaves, self.leaves).block


def _hoist_checks(pullback: Block) -> None:
    """Test now what a backward rule assumed about its residuals, while a retrace can still help."""
    varying, fixed = set(pullback.inputs), []
    for op in pullback.ops:
        if (op.is_pure or op.primitive in (CHECK, WRAP_INDEX)) and varying.isdisjoint(op.uses):
            fixed.append(op)
        else:
            varying.update(op.results)
    hoisted = dict.fromkeys(live_ops(fixed, []))
    for op in hoisted:
        emit(op)
    pullback.ops = [op for op in pullback.ops if op not in hoisted]


class _WithJvp(_WithRules):
    def defjvp(self, rule: Function) -> Function:
        """Set `rule(*nondiff, primals, tangents)`, which returns `(result, tangent)`."""
        self._jvp = rule
        return rule

    def defjvps(self, *rules: Function | None) -> None:
        """Set one `rule(tangent, result, *primals)` per argument. Their sum is the tangent."""
        if self._nondiff_argnums:
            raise TypeError("defjvps cannot be used with nondiff_argnums; use defjvp")
        self._jvp = functools.partial(_sum_of_rules, self, rules)


class _WithVjp(_WithRules):
    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """Set the two halves of the rule for reverse mode.

        `fwd(*args)` returns `(result, residuals)`, and `bwd(*nondiff, residuals, cotangent)`
        returns a tuple with the cotangent of each argument, or None where it is zero.
        """
        self._forward, self._backward = fwd, bwd


class custom_jvp(_WithJvp):
    """A function with a JVP of its own, which serves both modes and every order."""


def _sum_of_rules(function: Function, rules: tuple, primals: tuple, tangents: tuple) -> tuple:
    result = function(*primals)
    terms = [rule(t, result, *primals) for rule, t in zip(rules, tangents, strict=True) if rule]
    totals = map(sum, zip(*map(trees.leaves, terms), strict=True))
    return result, trees.refill(result, totals) if terms else None


class custom_vjp(_WithVjp):
    """A function with a rule of its own for reverse mode."""


class primitive(_WithJvp, _WithVjp):
    """An opaque Python function, which is not traced but called on real arrays at run time.

    `result_like` gives the shapes and dtypes of its result: an example, a function of the
    arguments that returns one, or the dtype of a scalar. Without it, they are learnt from the
    first call.
    """

    _LIFTED = (*_WithRules._LIFTED[1:], "_result_like")

    def __new__(cls, f: Function | None = None, *args: Any, **options: Any) -> Any:
        return (lambda f: cls(f, *args, **options)) if f is None else super().__new__(cls)

    def __init__(
        self, f: Function, result_like: Any = None, nondiff_argnums: Sequence[int] = ()
    ) -> None:
        super().__init__(f, nondiff_argnums)
        self._result_like = result_like

    def _fastad_lift(self, read: Callable[[str], Any], path: Path) -> Self:
        lifted, trace = super()._fastad_lift(read, path), current()
        inside = trace.guards.attribute(path, "__wrapped__")
        lifted.__wrapped__ = Opaque(trace.new_slot(self.__wrapped__, inside))
        return lifted

    def _positional(self, args: tuple, kwargs: dict[str, Any]) -> tuple:
        function = self.__wrapped__
        if not kwargs:
            return args
        real = function.fastad_example if isinstance(function, Opaque) else function
        bound = inspect.signature(real).bind(*args, **kwargs)
        if bound.kwargs:
            raise TypeError(f"pass the arguments of {self._name} by position")
        return bound.args

    def _refuse_pending_writes(self, args: tuple) -> None:
        """A write reaches a captured array only at the end, too late for whatever reads it."""
        given = {leaf.storage for leaf in trees.leaves(args) if isinstance(leaf, Tracer)}
        for outside in current().outside_arrays:
            is_captured = outside.path.key[0] not in ("args", "kwargs")
            if outside.written_at and is_captured and outside.tracer.storage not in given:
                raise unsupported(
                    f"{self._name} would not see this earlier write to a captured array",
                    f"Pass the array to {self._name} as an argument.",
                    outside.written_at,
                )

    def _body(self, *args: Any) -> Any:
        like, current().user_callback_at = self._result_like, user_location()
        self._refuse_pending_writes(args)
        if like is None:
            return call_back(self._name, self.__wrapped__, args, {}, remembers=False)
        if isinstance(original_of(like), type | np.dtype):
            like = np.dtype(original_of(like)).type()
        like = like(*args) if callable(like) else like
        leaves = [as_array(leaf) for leaf in trees.leaves(like)]
        forms = tuple((leaf.dtype, tuple(map(int, leaf.shape))) for leaf in leaves)
        blank = trees.refill(like, [0] * len(leaves))
        label = self._name, str(user_location())
        arguments = (label, blank, forms, self.__wrapped__, *args)
        values = call_typed(self._name, _call_checked, arguments, [ArrayType(*f) for f in forms])
        kinds = (Kind.ARRAY if leaf.kind is Kind.ARRAY else None for leaf in leaves)
        return trees.refill(like, map(Tracer, values, kinds))


def _call_checked(
    label: tuple[str, str], like: Any, forms: tuple, function: Function, *args: Any
) -> list[np.ndarray]:
    (name, location), result = label, function(*args)
    try:
        leaves = list(trees.matching(like, result, "the result", spread=lambda part: False))
    except ValueError as error:
        raise ValueError(f"{name} does not follow its result_like: {error}\n{location}") from None
    # A Python float has no dtype of its own, as in NumPy's arithmetic.
    arrays = [
        np.asarray(leaf, dtype if type(leaf) is float and dtype.kind == "f" else None)
        for leaf, (dtype, _) in zip(leaves, forms, strict=True)
    ]
    found = [(array.dtype, array.shape) for array in arrays]
    fits = all(
        shape == wanted[1]
        and (dtype == wanted[0] or (dtype.kind in "biu" and wanted[0].kind == "f"))
        for (dtype, shape), wanted in zip(found, forms, strict=True)
    )
    if not fits:
        describe = lambda pairs: ", ".join(f"{dtype}{list(shape)}" for dtype, shape in pairs)
        raise ValueError(
            f"{name} returned {describe(found)}, but result_like says {describe(forms)}\n{location}"
        )
    return [array.astype(dtype) for array, (dtype, _) in zip(arrays, forms, strict=True)]
