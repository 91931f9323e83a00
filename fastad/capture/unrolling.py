"""Warning of a trace that unrolling has made slow to compile, and refusing to unroll for ever."""

from collections import Counter
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import TypeVar

from fastad.capture import limits
from fastad.capture.sites import Site
from fastad.capture.trace import Trace, current
from fastad.errors import warn_of_speed
from fastad.ir import walk

T = TypeVar("T")

# Unrolling one loop to this many operations makes compiling slow enough for a warning.
SLOW_OPERATIONS = 5_000
# A loop with no more iterations than this is not to blame for their size.
FEW_ITERATIONS = 100


def within_limit(steps: Iterable[T], count: int, site: Site, reason: str) -> Iterator[T]:
    """Yield the iterations of a loop that is being unrolled, until they have made too much.

    If it has `count` of them and no early way out, it is refused as soon as it is far too long.
    """
    budget, most = current().budget, limits.UNROLLED_OPERATIONS
    start, count = budget.own, 0 if _may_leave(site.code) else count
    for number, step in enumerate(steps):
        made = budget.own - start
        is_hopeless = made > most // 50 and made * count > 4 * most * number
        if number >= FEW_ITERATIONS and (made > most or is_hopeless):
            raise limits.too_long(site.location, reason)
        yield step


def _may_leave(code: CodeType) -> bool:
    inner = any(_may_leave(x) for x in code.co_consts if isinstance(x, CodeType))
    return inner or not {"jumping", "returning", "stop_if"}.isdisjoint(code.co_names)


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
        warn_of_speed(complaint)
