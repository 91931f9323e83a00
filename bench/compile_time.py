"""The time to trace and compile a gradient, against the number of operations in the function."""

import json
import runpy
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import differences
from bench.methods import BASELINE, METHODS
from bench.problems import Problem
from bench.processes import ask
from bench.trial import Trial

SIZES = (100, 300, 1000, 3000, 10_000)
QUICK_SIZES = (20, 200)
OPERATIONS_PER_LINE = 5


@dataclass(frozen=True)
class Chain(Problem):
    """A function that is written out line by line, since fastad would compile a loop as a loop."""

    path: Path | None = None

    @property
    def function(self) -> Callable:
        return runpy.run_path(str(self.path))["chain"]

    def reference(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        f = self.function
        return f(x), differences.complex_step(f, x, range(x.size))


def chain(operations: int, folder: Path) -> Chain:
    """Each line has a constant of its own, and a step so small that every line counts."""
    count = operations // OPERATIONS_PER_LINE
    lines = [f"u = u + {1 / count} * np.sin({0.5 + k / count} * u + x)" for k in range(count)]
    body = "".join(f"    {line}\n" for line in ["u = x", *lines, "return np.sum(u)"])
    path = folder / f"chain_{operations}.py"
    path.write_text(f"import numpy as np\n\n\ndef chain(x):\n{body}")
    return Chain("chain", lambda r: (r.normal(size=101),), path=path)


def measure(operations: int) -> dict:
    return ask("bench.compile_time", operations)


def serve(operations: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # The first, of one line, pays for the import and for what a process compiles only once.
        for size in (OPERATIONS_PER_LINE, operations):
            trial = Trial(METHODS[BASELINE], chain(size, Path(folder)), directions=1)
    print(json.dumps({"operations": operations, "seconds": trial.first_result_seconds}))


if __name__ == "__main__":
    serve(int(sys.argv[1]))
