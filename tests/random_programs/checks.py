"""Holds one program, as fastad runs it, to NumPy and to the reference's derivatives."""

import functools
import re
import traceback
import warnings
from typing import NamedTuple

import numpy as np
import pytest

import fastad
from random_programs import reference
from random_programs.program import AWKWARD, Module, Program
from random_programs.variants import VARIANTS

# Relative to the largest element, or to 1. Beyond this, mpmath decides.
TOLERANCE = {np.float64: 1e-11, np.float32: 2e-5}
# Exact arithmetic, and how many bits more than the dtype's the rounded evaluations have.
EXACT_BITS, EXTRA_BITS = 200, (0, -1, -2, -3, 1, 2)
# A difference is rounding's if it is within this factor of one that those evaluations show.
ROUNDING_FACTOR = 4
PROGRAM_ERRORS = (IndexError, ValueError)
# Any other refusal is a failure.
DOCUMENTED_REFUSAL = "this array may share memory with one", "this assignment changes its own mask"
REFUSED = "were refused, for a write to a reshape that may be a view or a copy, or to a mask"
# Under vmap, captured arrays and the path through Python code are shared by the elements,
# and results of different lengths cannot be stacked.
VMAP_REFUSAL = re.compile(
    "all of its elements share|differs between the elements that vmap|depends on the element"
)
NOT_MAPPED = "could not be mapped"
HAD_GRADIENT = "had a gradient that is not zero"
SETTLED = "were settled by mpmath"
DISCARDED = "were discarded, since they overflow or are chaotic"


class Check(NamedTuple):
    """`order` is "value", "jvp", "gradient", "hessian", which includes those, or in `EXTRAS`."""

    variant: str
    order: str

    def __str__(self):
        return f"{self.order}: {self.variant}"

    @classmethod
    def named(cls, text):
        return cls(*reversed(text.split(": ")))


ORDERS = ("value", "jvp", "gradient", "hessian")
# Other ways to the same derivatives.
EXTRAS = ("jacobian", "checkpoint", "vmap")
EVERY_CHECK = [Check(variant, order) for variant in VARIANTS for order in ("value", "hessian")]
EVERY_CHECK += [Check(x, order) for x in ("interpreted", "compiled") for order in ORDERS[1:3]]
EVERY_CHECK += [Check("compiled", order) for order in EXTRAS]

_COMPILED = [variant for variant in VARIANTS if not variant.startswith("interpreted")]
_VARIANT_TURNS = _COMPILED + ["compiled"] * 7 + ["GPU"] * 3 * ("GPU" in VARIANTS)
_ORDER_TURNS = ["gradient", "value", "hessian", "value", "jvp", *["value", "gradient"] * 2]
_ORDER_TURNS += ["value", "value", *EXTRAS, "value", "value", "value"]


def checks_in_turn(number):
    """Both routes of capture in the interpreter, and one compile, which is what costs most."""
    first, second = ("interpreted", "interpreted without source")[:: (-1) ** number]
    variant, order = (turns[number % len(turns)] for turns in (_VARIANT_TURNS, _ORDER_TURNS))
    if "without source" in variant:
        # Its loops are unrolled, so a derivative can take half a minute to compile.
        order = "value"
    return [Check(second, "value"), Check(first, "hessian"), Check(variant, order)]


class Disagreement(AssertionError):
    """`kind` is what must stay the same while the program is shrunk."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


def _is_float(x):
    return isinstance(x, float) or (hasattr(x, "dtype") and x.dtype.kind == "f")


def _loss(f, floats, others, weights):
    results = f(**floats, **others)
    total, kept = 0.0, []
    for k in range(len(results)):
        if weights[k] is not None:
            total = total + np.sum(weights[k] * results[k])
            kept.append(results[k])
    return total, kept


def _distance(a, b):
    """Equal infinities and NaNs are no distance apart."""
    with np.errstate(all="ignore"):
        gaps = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
    return np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0)


def _inner(left, right):
    """A sum of products, and the sum of their sizes, to which its rounding error is relative."""
    pairs = zip(left, right, strict=True)
    terms = np.concatenate([[0.0], *(np.ravel(np.float64(a) * b) for a, b in pairs)])
    return terms.sum(), np.abs(terms).sum()


class Case:
    """`notes` records whatever weakened a check."""

    def __init__(self, source):
        self.program, self.notes = Program(source), set()
        self.dtype = np.float32 if self.program.is_single else np.float64
        self.reference = functools.cache(functools.partial(reference.evaluate, self.program))
        self.plain = functools.cache(self._plain)

    def _call(self, f, module, point, *convert):
        inputs = module.prepare(point, *convert)
        results = f(**{name: inputs[name] for name in self.program.parameters})
        found = {f"result {k}": y for k, y in enumerate(results)}
        return found | {f"input {name}": x for name, x in inputs.items()}

    def _plain(self, point):
        """NumPy's results and what it leaves in the inputs, or else its error."""
        module = Module(self.program)
        try:
            with np.errstate(all="ignore", over="raise"):
                return self._call(module.f, module, point)
        except (*PROGRAM_ERRORS, FloatingPointError) as error:
            return error

    def _nudged(self, point, ulps):
        """NumPy's results when each ordinary float moves by a few units in its last place."""

        def nudge(name, x):
            moved = np.where(
                np.isin(x, AWKWARD), x, x * (1 + ulps * np.finfo(np.result_type(x)).eps)
            )
            return moved if isinstance(x, np.ndarray) else float(moved)

        module = Module(self.program)
        with np.errstate(all="ignore"):
            return self._call(module.f, module, point, nudge)

    def hold(self, point, name, actual, expected, scale=0):
        is_exact = not _is_float(actual)
        actual, expected = np.asarray(actual, float), np.asarray(expected, float)
        if actual.shape != expected.shape:
            raise Disagreement("shape", f"{name} has {actual.shape}, not {expected.shape}")
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=max(scale, 1))
        if _distance(actual, expected) <= (0 if is_exact else TOLERANCE[self.dtype] * scale):
            return
        if self.program.is_awkward:
            # The reference has no rules for infinities and NaN.
            exact, others = expected, (self._nudged(point, ulps) for ulps in (1, -1, 2, -2))
        else:
            exact, bits = self.reference(point, EXACT_BITS)[name], np.finfo(self.dtype).nmant + 1
            others = (self.reference(point, bits + extra) for extra in EXTRA_BITS)
        error = _distance(actual, exact) if actual.shape == exact.shape else np.inf
        spreads = []
        for rounded in (np.asarray(other[name], float) for other in others):
            spreads.append(
                spread := _distance(rounded, exact) if rounded.shape == exact.shape else 0
            )
            if error <= ROUNDING_FACTOR * spread < np.inf:
                self.notes.add(SETTLED)
                return
        if scale / 2 <= np.median(spreads) < np.inf:
            # Rounding alone leaves no digit right, so there is nothing to compare.
            self.notes.add(DISCARDED)
            return
        detail = f"{name} is off by {error:.3g} at {point}\n{actual}\nis not\n{exact}"
        raise Disagreement(name.split()[0], detail)

    def hold_to_numpy(self, point, found):
        expected = self.plain(point)
        for name, actual in found.items():
            kinds = [np.asarray(x).dtype for x in (actual, expected[name])]
            if kinds[0] != kinds[1]:
                raise Disagreement("dtype", f"{name} is {kinds[0]}, not {kinds[1]}, at {point}")
            self.hold(point, name, actual, expected[name])

    def run(self, check):
        """Raise `Disagreement` if the program fails the check."""
        fastad.clear_cache()
        module = Module(self.program, has_source="without source" not in check.variant)
        f = fastad.jit(module.f, device="cuda" if check.variant == "GPU" else None)
        points = self.program.points
        if not check.variant.startswith("interpreted"):
            # These two need one compile between them.
            del points[2:]
        elif check.order != "value":
            del points[1:]
        elif "without source" in check.variant:
            del points[3:]
        visit = self._value
        if check.order != "value" and all(map(self._is_differentiable, points)):
            visit = self._mapped if check.order == "vmap" else _Derivatives(self, check.order).visit
        elif check.order != "value":
            self.notes.add("had no derivative, so values were checked instead")
        if any(self._overflows(point, visit != self._value) for point in points):
            self.notes.add(DISCARDED)
            return
        with VARIANTS[check.variant](), warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", fastad.PerformanceWarning)
            for point in points:
                self._visit(visit, f, module, point)

    def _is_differentiable(self, point):
        plain, program = self.plain(point), self.program
        if isinstance(plain, Exception) or program.is_awkward or not program.differentiated:
            return False
        return any(_is_float(y) for name, y in plain.items() if name.startswith("result"))

    def _overflows(self, point, in_derivatives):
        """Where a sum or a product first overflows depends on the order of its terms."""
        if isinstance(self.plain(point), FloatingPointError):
            return True
        try:
            found = self.reference(point).values() if in_derivatives else []
        except OverflowError:
            return True
        return any((np.abs(x) > np.sqrt(np.finfo(self.dtype).max)).any() for x in found)

    def _visit(self, visit, f, module, point):
        expected = self.plain(point)
        try:
            visit(f, module, point)
        except Disagreement:
            raise
        except fastad.UnsupportedError as error:
            if visit == self._mapped and VMAP_REFUSAL.search(str(error)):
                self.notes.add(NOT_MAPPED)
            elif str(error).startswith(DOCUMENTED_REFUSAL):
                self.notes.add(REFUSED)
            else:
                raise Disagreement(f"refusal, {str(error)[:30]}", error) from error
        except Exception as error:
            if type(error) is type(expected):
                self.notes.add("raised as NumPy does")
                return
            place = traceback.extract_tb(error.__traceback__)[-1].name
            raise Disagreement(f"{type(error).__name__} in {place}", error) from error

    def _value(self, f, module, point):
        found = self._call(f, module, point)
        if isinstance(self.plain(point), Exception):
            raise Disagreement("no error", f"NumPy raises {self.plain(point)!r} at {point}")
        self.hold_to_numpy(point, found)

    def _mapped(self, f, module, point):
        """The second element of a batch has the point's floats, and the first has others."""
        program, inputs = self.program, module.prepare(point)
        floats = {name: inputs[name] for name in program.differentiated}
        batch = {name: _batch_of(x) for name, x in floats.items()}
        others = {name: inputs[name] for name in program.parameters if name not in floats}
        weights, expected = _weights(program, self.plain(point)), self.reference(point)
        gradient = fastad.grad(_loss, 1, has_aux=True)
        try:
            slopes, values = fastad.vmap(gradient, (None, 0, None, None))(f, batch, others, weights)
        except PROGRAM_ERRORS:
            # It is the program's own if the first element raises it in plain Python too.
            with np.errstate(all="ignore"), pytest.raises(PROGRAM_ERRORS):
                module.prepare(point)
                module.f(**{name: x[0] for name, x in batch.items()}, **others)
            self.notes.add(NOT_MAPPED)
            return
        names = [f"result {k}" for k, weight in enumerate(weights) if weight is not None]
        for name, y in zip(names, values, strict=True):
            self.hold(point, name, y[1], expected[name])
        along = [program.direction(name, "u") for name in floats]
        slope, scale = _inner([slopes[name][1] for name in floats], along)
        self.hold(point, "gradient along u", slope, expected["gradient along u"], scale)


def _batch_of(x):
    """Two elements, each laid out as `x` is, since that decides whether a reshape is a view."""
    x = np.asarray(x)
    reach = sum(abs(stride) * n for stride, n in zip(x.strides, x.shape, strict=True)) + x.itemsize
    memory = np.zeros(4 * reach // x.itemsize, x.dtype)[reach // x.itemsize :]
    batch = np.lib.stride_tricks.as_strided(memory, (2, *x.shape), (2 * reach, *x.strides))
    batch[0], batch[1] = -0.7 * x, x
    return batch


def _weights(program, plain):
    results = [y for name, y in plain.items() if name.startswith("result")]
    pairs = enumerate(results)
    return [program.weights(k, np.shape(y)) if _is_float(y) else None for k, y in pairs]


class _Derivatives:
    """The derivatives of a weighted sum of the results. One program gives all of an order."""

    def __init__(self, case, order):
        self.case, self.order = case, order

    def visit(self, f, module, point):
        case, program, plain = self.case, self.case.program, self.case.plain(point)
        results = [y for name, y in plain.items() if name.startswith("result")]
        places = [k for k, y in enumerate(results) if _is_float(y)]
        weights = _weights(program, plain)
        along = {w: {x: program.direction(x, w) for x in program.differentiated} for w in "uv"}
        expected, curvatures = case.reference(point), []
        try:
            for k in places:
                case.hold(point, f"result {k}", results[k], expected[f"result {k}"])
        except Disagreement as error:
            raise Disagreement("NumPy and the reference differ", error) from None
        if expected["gradient along u"]:
            case.notes.add(HAD_GRADIENT)

        def hold(name, actual, scale=0):
            case.hold(point, name, actual, expected[name], scale)

        for which, other in ("uv", "vu")[: 1 + (self.order == "hessian")]:
            inputs = module.prepare(point)
            floats = {name: inputs[name] for name in program.differentiated}
            others = {name: inputs[name] for name in program.parameters if name not in floats}
            values, tangents, gradient, curvature = _TRANSFORMS[self.order](
                f, floats, others, weights, along[which]
            )
            found = {f"result {k}": y for k, y in zip(places, values, strict=True)}
            case.hold_to_numpy(point, found | {f"input {name}": x for name, x in inputs.items()})
            if tangents is not None:
                for k, tangent in zip(places, tangents, strict=True):
                    _require_like(tangent, results[k], f"tangent {k}")
                    hold(f"tangent {k} along {which}", tangent)
            if gradient is not None:
                for name, x in floats.items():
                    _require_like(gradient[name], x, f"the gradient for {name}")
                slope, scale = _inner(map(gradient.get, floats), along[which].values())
                hold(f"gradient along {which}", slope, scale)
            if curvature is not None:
                # The adjoint identity, and then the symmetry of the Hessian.
                forward, forward_scale = _inner([weights[k] for k in places], tangents)
                scale = max(scale, forward_scale)
                case.hold(point, f"gradient along {which}", slope, forward, scale)
                curvatures.append(_inner(map(curvature.get, floats), along[other].values()))
                hold("Hessian between u and v", *curvatures[-1])
        if curvatures:
            (first, second), scales = zip(*curvatures, strict=True)
            case.hold(point, "Hessian between u and v", first, second, 2 * max(scales))


def _require_like(actual, like, name):
    types = [(np.asarray(x).dtype, np.shape(x)) for x in (actual, like)]
    if types[0] != types[1]:
        raise Disagreement("type", f"{name} is {types[0]}, not {types[1]}")


def _jvp(f, floats, others, weights, direction):
    function = lambda floats: _loss(f, floats, others, weights)[1]
    return *fastad.jvp(function, (floats,), (direction,)), None, None


def _gradient(f, floats, others, weights, direction):
    gradient, values = fastad.grad(_loss, 1, has_aux=True)(f, floats, others, weights)
    return values, None, gradient, None


def _hessian(f, floats, others, weights, direction):
    function = lambda floats: fastad.grad(_loss, 1, has_aux=True)(f, floats, others, weights)
    (gradient, values), (curvature, tangents) = fastad.jvp(function, (floats,), (direction,))
    return values, tangents, gradient, curvature


def _jacobian(f, floats, others, weights, direction):
    """Many directions in one pass, by the mode that the shapes choose."""

    def function(floats):
        results = _loss(f, floats, others, weights)[1]
        return results, results

    blocks, values = fastad.jacobian(function, has_aux=True)(floats)
    tangents = [
        np.asarray(sum(np.tensordot(row[x], v, np.ndim(v)) for x, v in direction.items()), y.dtype)
        for row, y in zip(blocks, map(np.asarray, values), strict=True)
    ]
    return values, tangents, None, None


def _checkpoint(f, *rest):
    return _gradient(fastad.checkpoint(f), *rest)


_TRANSFORMS = {"jvp": _jvp, "gradient": _gradient, "hessian": _hessian}
_TRANSFORMS |= {"jacobian": _jacobian, "checkpoint": _checkpoint}
