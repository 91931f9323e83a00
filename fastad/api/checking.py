"""`check_grads`: holding a function to plain Python, and its derivatives to finite differences."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastad.api import differences
from fastad.api.arguments import as_argnums, check_structure, positions_of
from fastad.api.compiled import Compiled
from fastad.api.derivatives import jit, jvp, vjp
from fastad.api.differences import Estimate
from fastad.capture import trees
from fastad.capture.devices import download, naming_the_line, on_device
from fastad.capture.series import is_numeric_series
from fastad.capture.trace import active
from fastad.errors import UnsupportedError
from fastad.ir.types import is_half
from fastad_kernels.cuda.foreign import describe, is_on_gpu

Function = Callable[..., Any]

_FEW_ENTRIES = 24
_DIRECTIONS = 2
# Bounds the search for a fault among the entries of a function with kinks everywhere.
_GROUPS = 64
_ONE_MODE_ONLY = re.compile(r".* has no rule for \w+ mode|reverse mode cannot run a JVP rule")


def _named_leaves(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    if trees.is_leaf(tree):
        yield name, tree
        return
    for key, part in (trees.children(tree) or {}).items():
        is_item = isinstance(tree, tuple | list | dict)
        yield from _named_leaves(part, f"{name}[{key!r}]" if is_item else f"{name}.{key}")


def _on_host(tree: Any) -> Any:
    if not any(map(is_on_gpu, trees.leaves(tree))):
        return tree
    with naming_the_line():
        return trees.map_leaves(lambda x: download(describe(x)) if is_on_gpu(x) else x, tree)


def _reals(leaf: Any) -> np.ndarray:
    """A leaf's entries in float64. A complex entry is two."""
    return np.ravel(np.asarray(leaf, complex if np.iscomplexobj(leaf) else float)).view(float)


def _flat(tree: Any) -> np.ndarray:
    parts = [_reals(leaf) for _, leaf in _named_leaves(_on_host(tree), "")]
    return np.concatenate([np.zeros(0), *parts])


class _Layout:
    """Where each entry of some trees lies in one vector of float64."""

    def __init__(self, named: dict[str, Any]) -> None:
        self.tree = tuple(named.values())
        self.leaves = [pair for name, x in named.items() for pair in _named_leaves(x, name)]
        self.ends = np.cumsum([_reals(leaf).size for _, leaf in self.leaves], dtype=int)
        is_single = any(np.asarray(leaf).dtype.char in "fF" for _, leaf in self.leaves)
        self.epsilon = float(np.finfo(np.float32 if is_single else float).eps)

    def unflatten(self, vector: np.ndarray) -> tuple:
        def like(leaf: Any, part: np.ndarray) -> Any:
            part = np.ascontiguousarray(part).view(complex) if np.iscomplexobj(leaf) else part
            if type(leaf) in (int, float, complex):
                return part.item()
            array = part.reshape(np.shape(leaf)).astype(leaf.dtype)
            if is_numeric_series(leaf):
                return type(leaf)(array, leaf.index, name=leaf.name)
            return array if isinstance(leaf, np.ndarray) else array[()]

        parts = zip(self.leaves, np.split(vector, self.ends), strict=False)
        return trees.refill(self.tree, [like(leaf, part) for (_, leaf), part in parts])

    def name(self, entry: int | np.integer) -> str:
        position = int(np.searchsorted(self.ends, entry, side="right"))
        name, leaf = self.leaves[position]
        parts = [".real", ".imag"] if np.iscomplexobj(leaf) else [""]
        place, part = divmod(int(entry - self.ends[position]) + _reals(leaf).size, len(parts))
        index = np.unravel_index(place, np.shape(leaf))
        return (f"{name}[{', '.join(map(str, index))}]" if index else name) + parts[part]


class _Finding(NamedTuple):
    """The worst result along one direction. Findings compare by their gravity."""

    is_fault: bool
    is_kink: bool
    misfit: float
    report: str


class _Check:
    """The check of one function's first derivatives at one point."""

    def __init__(self, f: Function, named: dict[str, Any], result: str) -> None:
        self.f, self.inputs = f, _Layout(named)
        self.point = _flat(self.inputs.tree)
        self.outputs = _Layout({result: _on_host(f(*self.inputs.unflatten(self.point)))})
        self.value = _flat(self.outputs.tree)
        self.epsilon = max(self.inputs.epsilon, self.outputs.epsilon)
        self.tolerance = 10 * self.epsilon**0.5
        self.random = np.random.default_rng(0)

    def _at(self, vector: np.ndarray) -> np.ndarray:
        try:
            value = _flat(self.f(*self.inputs.unflatten(vector)))
        except (ArithmeticError, ValueError):
            # The step left the function's domain.
            return self.value * np.nan
        return value if value.shape == self.value.shape else self.value * np.nan

    def forward(self, direction: np.ndarray) -> np.ndarray:
        primals, tangents = map(self.inputs.unflatten, (self.point, direction))
        return _flat(jvp(self.f, primals, tangents)[1])

    def reverse(self, weights: np.ndarray) -> np.ndarray:
        _, pullback = vjp(self.f, *self.inputs.unflatten(self.point))
        return _flat(pullback(self.outputs.unflatten(weights)[0]))

    def usable_modes(self) -> list[str]:
        """Return both modes, or the only one for which the user's rules were written."""
        modes, errors = [], []
        for mode, probe in (("forward", self.point), ("reverse", self.value)):
            try:
                getattr(self, mode)(np.ones_like(probe))
                modes.append(mode)
            except UnsupportedError as error:
                if not _ONE_MODE_ONLY.match(str(error)):
                    raise
                errors.append(error)
        if not modes:
            raise errors[0]
        return modes

    def run(self, modes: list[str]) -> str | None:
        """Raise for the worst fault. Return the report on a kink, if there is one."""
        size, found = len(self.point), list[_Finding]()
        # Many entries are checked together, and a group that is in doubt is halved.
        pending = [np.arange(size)] if size and len(self.value) else []
        for _ in range(_GROUPS):
            if not pending or any(finding.is_fault for finding in found):
                break
            entries = pending.pop()
            if len(entries) <= _FEW_ENTRIES:
                found += [self.worst(_unit(size, k), modes, self.inputs.name(k)) for k in entries]
                continue
            halves = [(self._together(half, modes), half) for half in np.array_split(entries, 2)]
            halves.sort(key=lambda pair: pair[0])
            pending += [half for finding, half in halves if finding.is_fault or finding.is_kink]
        worst = max(found, default=_Finding(False, False, 0, ""))
        if worst.is_fault:
            raise AssertionError(worst.report)
        return worst.report if worst.is_kink else None

    def _together(self, entries: np.ndarray, modes: list[str]) -> _Finding:
        sizes = np.where(self.point == 0, 1, np.abs(self.point)) * _unit(len(self.point), entries)
        shape = (_DIRECTIONS, len(sizes))
        weights = self.random.uniform(0.5, 1, shape) * self.random.choice([-1, 1], shape)
        return max(self.worst(direction, modes, "") for direction in weights * sizes)

    def _pulled_slopes(self, direction: np.ndarray, central: Estimate, allowed: Any) -> np.ndarray:
        """Return reverse mode's slope of each result, computing only those that are in doubt."""
        slopes, size, used = central.value.copy(), len(self.value), direction != 0
        weights = self.random.uniform(1, 2, size) * self.random.choice([-1, 1], size)

        def excess(part: np.ndarray) -> float:
            pulled = self.reverse(weights * _unit(size, part))[used] @ direction[used]
            gap = abs(pulled - weights[part] @ central.value[part]) - 2 * allowed[part].sum()
            return np.inf if np.isnan(gap) else gap

        rows = np.arange(size)
        if size > _FEW_ENTRIES:
            rows = rows[np.isfinite(allowed)]
            rows = rows if excess(rows) > 0 else rows[:0]
        while len(rows) > _FEW_ENTRIES:
            rows = max(np.array_split(rows, 2), key=excess)
        for row in rows:
            slopes[row] = self.reverse(_unit(size, row))[used] @ direction[used]
        return slopes

    def worst(self, direction: np.ndarray, modes: list[str], name: str) -> _Finding:
        measured = differences.slopes(self._at, self.point, direction, self.epsilon)
        central, left, right = measured.central, measured.left, measured.right
        middle, half_gap = (left.value + right.value) / 2, np.abs(left.value - right.value) / 2
        margin = 4 * (left.error + right.error) + self.tolerance * (np.abs(middle) + half_gap)
        is_kink = measured.is_broken | (half_gap > margin)
        # At a kink, any slope between those of its two sides is a fair convention.
        allowed = 4 * central.error + self.tolerance * np.abs(central.value) + np.finfo(float).tiny
        allowed = np.where(
            measured.is_broken, np.inf, np.where(is_kink, half_gap + margin, allowed)
        )
        expected = Estimate(np.where(is_kink, middle, central.value), central.error)

        findings = []
        for mode in modes:
            if mode == "forward":
                slopes = self.forward(direction)
            else:
                slopes = self._pulled_slopes(direction, expected, allowed)
            misfit = np.nan_to_num(np.abs(slopes - expected.value) / allowed, nan=np.inf)
            misfit[measured.is_broken] = 0
            k = int(np.lexsort((misfit, is_kink & (misfit <= 1), misfit > 1))[-1])
            entry = f"d {self.outputs.name(k)} / d {name}"
            seen = f"{central.value[k]:.9g} (to within {central.error[k]:.1g})"
            if is_kink[k]:
                seen = f"{left.value[k]:.9g} from the left and {right.value[k]:.9g} from the right"
            report = (
                f"{mode} mode gives a wrong derivative. The worst entry is {entry}: it is "
                f"{slopes[k]:.9g}, but finite differences give {seen}."
                if misfit[k] > 1
                else f"the function has a kink or a jump here, so {entry} was not checked: "
                f"finite differences give {seen}. Try a nearby point."
            )
            is_fault = bool(misfit[k] > 1)
            findings.append(_Finding(is_fault, not is_fault and is_kink[k], misfit[k], report))
        if len(findings) == 2 and all(finding.is_fault for finding in findings):
            worst = max(findings)
            text = worst.report.split(" gives ", 1)[1]
            return worst._replace(report=f"forward mode and reverse mode both give {text}")
        return max(findings)

    def compare_values(self) -> None:
        compiled = _flat(jit(self.f)(*self.inputs.unflatten(self.point)))
        largest = np.abs(self.value[np.isfinite(self.value)]).max(initial=0)
        is_close = np.isclose(
            compiled, self.value, self.tolerance / 10, 1e3 * self.epsilon * largest, equal_nan=True
        )
        if not is_close.all():
            k = int(np.argmax(np.where(is_close, -1, np.abs(compiled - self.value))))
            raise AssertionError(
                f"the compiled value differs from plain Python's. The worst entry is "
                f"{self.outputs.name(k)}: it is {compiled[k]}, but Python gives {self.value[k]}."
            )
        if not np.isfinite(self.value).all():
            k = int(np.argmin(np.isfinite(self.value)))
            raise AssertionError(
                f"{self.outputs.name(k)} is {self.value[k]}, so differences cannot check it. "
                "Try a point where the function is finite."
            )

    def derivative(self, mode: str) -> Function:
        """Return a random projection of the derivative, which is what the next order checks."""
        if mode == "forward":
            tangents = self.inputs.unflatten(self.random.normal(size=len(self.point)))
            return partial(_pushed, self.f, tangents)
        (weights,) = self.outputs.unflatten(self.random.normal(size=len(self.value)))
        return partial(_pulled, self.f, weights)


# What gets traced holds the user's function in a partial, through which capture can see.
def _pushed(f: Function, tangents: tuple, *point: Any) -> Any:
    return jvp(f, point, tangents)[1]


def _pulled(f: Function, weights: Any, *point: Any) -> Any:
    return vjp(f, *point)[1](weights)


def _unit(size: int, entries: Any) -> np.ndarray:
    vector = np.zeros(size)
    vector[entries] = 1
    return vector


def _check(f: Function, named: dict[str, Any], result: str, order: int) -> str | None:
    """Raise for a fault. Return the report on the first kink."""
    check = _Check(f, named, result)
    check.compare_values()
    modes = check.usable_modes()
    kinks = [check.run(modes)]
    # At a kink the first derivative jumps, or is not even finite.
    for mode in modes if order > 1 and not kinks[0] else ():
        label = "jvp" if mode == "forward" else "vjp"
        kinks.append(_check(check.derivative(mode), named, f"{label}({result})", order - 1))
    return next(filter(None, kinks), None)


def check_grads(
    f: Function, args: Sequence[Any], argnums: int | Sequence[int] = 0, order: int = 1
) -> None:
    """Compare `f(*args)` with plain Python, and both modes with finite differences, up to `order`.

    A fault raises `AssertionError`, which names the worst entry. At a kink, where the slopes from
    the two sides differ, any slope between them passes, with a `RuntimeWarning` that names it.
    A mode for which a custom rule is missing is left out. `args` are not changed.
    """
    if not isinstance(args, tuple | list):
        raise TypeError("args must be a tuple or a list, with one entry per argument")
    if order < 1:
        raise ValueError(f"order must be at least 1, but is {order}")
    positions = positions_of(as_argnums(argnums), len(args))
    # Plain Python and finite differences work on the host, wherever the compiled code runs.
    device = f._device if isinstance(f, Compiled) else None
    device = "cuda" if any(map(is_on_gpu, trees.leaves(args))) else device
    args = _on_host(args)
    named = {f"args[{k}]": args[k] for k in positions}
    for tree in named.values():
        check_structure(tree)
    for name, leaf in _Layout(named).leaves:
        if is_half(np.asarray(leaf).dtype):
            raise TypeError(
                f"{name} has too few digits for finite differences; check it as float64"
            )
        if type(leaf) is not int and np.asarray(leaf).dtype.kind not in "fc":
            raise TypeError(f"cannot differentiate with respect to {name}, which holds integers")
    # A compiled function is held to the Python function that it wraps.
    plain = f._plain if isinstance(f, Compiled) else f
    plain = partial(_traced_on, device, plain) if device else plain
    others = tuple(None if k in positions else x for k, x in enumerate(args))
    with np.errstate(all="ignore"):
        # Copying hides what a dataclass holds beside its fields, so it is done only if need be.
        trial = _private(args)
        plain(*trial)
        pairs = zip(trees.leaves(args), trees.leaves(trial), strict=True)
        writes = not all(np.array_equal(old, new, equal_nan=True) for old, new in pairs)
        restricted = partial(_restricted, plain, others, tuple(positions), writes)
        kink = _check(restricted, named, "result", order)
    if kink is not None:
        warnings.warn(kink, RuntimeWarning, stacklevel=2)


def _traced_on(device: str, f: Function, /, *args: Any) -> Any:
    return f(*args) if active.trace is None else on_device(device, f, *args)


def _restricted(f: Function, others: tuple, positions: tuple, writes: bool, *chosen: Any) -> Any:
    given = dict(zip(map(int, positions), chosen, strict=True))
    return f(*(given.get(k, x) for k, x in enumerate(_private(others) if writes else others)))


def _private(tree: Any) -> Any:
    """Return a tree with arrays of its own."""
    return trees.map_leaves(lambda leaf: leaf.copy() if np.ndim(leaf) else leaf, tree)
