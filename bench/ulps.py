"""Measure mathlib's largest errors against mpmath, and its speed beside NumPy's."""

import argparse
import sys
import timeit
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from fastad_kernels import mathlib
from lanes import Loop
from mathlib_reference import BINARY, NAMES, arguments, errors_in_ulps, numpy_version

TIMED_ELEMENTS = 16_384  # Few enough to stay in cache, and enough to hide the cost of a call.


def nanoseconds_per_element(run) -> float:
    return min(timeit.repeat(run, number=3, repeat=30)) / 3 / TIMED_ELEMENTS * 1e9


def measure(name: str, dtype: np.dtype, points: int, vector_bytes: int) -> list[float]:
    arity = 2 if name in BINARY else 1
    loop = Loop(getattr(mathlib, name), [dtype] * arity, vector_bytes // dtype.itemsize)
    operands = arguments(name, dtype, points, seed=1)
    ulps = errors_in_ulps(name, operands, loop(*operands)).max()

    low, high = {"arccosh": (1, 10)}.get(name, (0, 1) if name.startswith("arc") else (0.1, 10))
    operands = list(np.random.default_rng(0).uniform(low, high, (arity, TIMED_ELEMENTS)))
    operands = [operand.astype(dtype) for operand in operands]
    output = np.empty(TIMED_ELEMENTS, dtype)
    addresses = [array.ctypes.data for array in (output, *operands)]
    reference = numpy_version(name)
    ours = nanoseconds_per_element(lambda: loop.native(TIMED_ELEMENTS, *addresses))
    return [ulps, ours, nanoseconds_per_element(lambda: reference(*operands))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--points", type=int, default=40_000, help="per function and dtype")
    parser.add_argument("--vector-bytes", type=int, default=128)
    options = parser.parse_args()

    print("| Function | float64 ulps | ns | NumPy ns | float32 ulps | ns | NumPy ns |")
    print("|---|" + "--:|" * 6)
    for name in options.names:
        cells = [f"`{name}`"]
        for dtype in map(np.dtype, ("float64", "float32")):
            figures = measure(name, dtype, options.points, options.vector_bytes)
            cells += [f"{figure:.2f}" for figure in figures]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
