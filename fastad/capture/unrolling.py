"""Warning of a trace that unrolling has made slow to compile."""

import warnings
from collections import Counter

from fastad.capture.trace import Trace
from fastad.errors import PerformanceWarning
from fastad.ir import walk

# Unrolling one loop to this many operations makes compiling slow enough for a warning.
SLOW_OPERATIONS = 5_000


def _complaints(trace: Trace) -> list[str]:
    if trace.slow_loops:
        return [
            f"this loop was unrolled, which makes it slow to compile\n{site.location}\n"
            f"It could not be compiled as a loop: {reason}"
            for site, reason in trace.slow_loops.items()
        ]
    # Only the trace itself shows a loop that was not rewritten.
    lines = Counter(op.location for op in walk(trace.program))
    if lines.total() < 2 * SLOW_OPERATIONS:
        return []
    ((location, count),) = lines.most_common(1)
    if count < SLOW_OPERATIONS // 10:
        return []
    return [
        f"this line was unrolled into {count} operations, which is slow to compile\n{location}\n"
        "Only `for`, `while` and list comprehensions compile as loops, and not in a generator or "
        "in a function that has no source."
    ]


def warn_of_unrolling(trace: Trace) -> None:
    for complaint in _complaints(trace):
        warnings.warn(complaint, PerformanceWarning, stacklevel=6)
