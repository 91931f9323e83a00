"""Measure the special functions' largest errors against mpmath, and their speed beside SciPy's."""

import argparse
import sys
import timeit
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import fastad
from special_reference import CASES, Case, errors

TIMED_ELEMENTS = 16_384


def largest_errors(case: Case, points: int, show_worst: bool) -> list[str]:
    operands = case.arguments(points, seed=1)
    value, *slopes = fastad.jit(lambda *xs: case.traced(*xs))(*operands)
    references = case.references()
    with np.errstate(all="ignore"):
        ours, scipys = errors(references.pop("value"), operands, value, case.function(*operands))
    found = {"value": ours}
    for (name, exact), slope in zip(references.items(), slopes, strict=True):
        (found[name],) = errors(exact, operands, slope)
    if show_worst:
        for name, sizes in found.items():
            print(f"  {name}: {[float(x[sizes.argmax()]) for x in operands]}", file=sys.stderr)
    in_each = ", ".join(
        f"{found[name].max():.0e}" + (f" in {name}" if len(operands) > 1 else "")
        for name in references
    )
    # Some of SciPy's functions overflow a little early, which says nothing of their accuracy.
    return [f"{ours.max():.0e}", f"{scipys[np.isfinite(scipys)].max():.0e}", in_each]


def nanoseconds(case: Case) -> list[str]:
    operands = np.atleast_2d(case.regions[0](np.random.default_rng(0), TIMED_ELEMENTS))
    times = [
        min(timeit.repeat(lambda f=f: f(*operands), number=1, repeat=9))
        for f in (fastad.jit(lambda *xs: case.function(*xs)), case.function)
    ]
    return [f"{time / TIMED_ELEMENTS * 1e9:.1f}" for time in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--points", type=int, default=1000, help="per function")
    parser.add_argument("--worst", action="store_true", help="print where the largest errors are")
    options = parser.parse_args()

    print("| Function | Value | SciPy's value | Derivative | ns | SciPy ns |")
    print("|---|--:|--:|---|--:|--:|")
    for name in options.names:
        case = CASES[name]
        cells = largest_errors(case, options.points, options.worst) + nanoseconds(case)
        print(f"| `{name}` | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
