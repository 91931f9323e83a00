"""The state of one capture: the program so far, its guards, and the blocks that are open."""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fastad.capture.examples import Examples
from fastad.capture.guards import Guards, Path
from fastad.capture.limits import Budget
from fastad.capture.places import EARLIER, EARLIER_REMEDY, Pending
from fastad.capture.sites import Restart, Site, WrongGuess
from fastad.errors import Location, LoopChanged, PathChanged, unsupported, user_location
from fastad.ir import ArrayType, Block, Extent, Op, Value, bind_all, building, constant
from fastad.primitives import elementwise as ew
from fastad.primitives.complex_parts import imag, real
from fastad.primitives.effects import CHECK, FROZEN, check

if TYPE_CHECKING:
    from fastad.capture.flow.open_lists import OpenRun
    from fastad.capture.inputs import OutsideArray
    from fastad.capture.integers import Bounds
    from fastad.capture.storage import Storage
    from fastad_kernels.cuda.foreign import Foreign


@dataclass(eq=False)
class Scope:
    """A block that Python code is being traced into."""

    block: Block
    # The enclosing differentiations, outermost first: "forward", "reverse" or "either".
    modes: tuple[str, ...] = ()
    # Whether the block may never run, as with a custom rule.
    speculative: bool = False
    # Whether it stands for a call on each of many elements.
    repeats: bool = False
    is_open: bool = True
    # Arrays of outer scopes that this one wrote to, with their values before it did.
    overwritten: dict[Storage, Value] = field(default_factory=dict)
    positions: dict[Value, list[Value]] = field(default_factory=dict)
    # The branch or loop of which it is a region, and whether that surely runs it at least once.
    site: Site | None = None
    is_certain: bool = True
    # When it was opened, on the clock that storages keep.
    began: int = 0


class Trace:
    def __init__(self, history: dict[Any, Any]) -> None:
        self.program = Block()
        self.scopes = [Scope(self.program)]
        self.guards = Guards()
        self.budget = Budget()
        self.examples = Examples(self.run_delayed_callbacks)
        self.examples.blocks.append(self.program)
        # Shared by all traces of the function: the last value seen on each path to a number, and
        # the reason why each site that runs as Python gave up.
        self.history = history
        self.scalar_paths: dict[Value, Path] = {}
        # The mirrors of numbers and tuples, which are known by their paths and not by their ids.
        self.numbers: dict[Path, Any] = {}
        # By the id of each of those mirrors: the real object and its path.
        self.immutables: dict[int, tuple[Any, Path]] = {}
        self.extents: set[Value] = set()
        # By the real object's id: it, its path and its mirror. By the mirror's: the first two.
        self.mirrors: dict[int, tuple[Any, Path, Any]] = {}
        self.origins: dict[int, tuple[Any, Path]] = {}
        self.stand_ins: dict[int, Any] = {}
        self.namespaces: dict[int, dict[str, Any]] = {}
        self.outside_arrays: list[OutsideArray] = []
        self.pending = Pending()
        # Whether the numbers being lifted were stored by an earlier call, and so will change.
        self.lifts_stored = False
        # The inputs that lie on a GPU, the device that `jit` named, and whether its call is open.
        self.gpu_inputs: dict[Value, Foreign] = {}
        self.device: str | None = None
        self.is_device_settled = False
        # The objects that callbacks use, by slot, as they are on the call being traced.
        self.objects: dict[int, Any] = {}
        self.fetched_slots: list[int] = []
        self.cleanups: list[Callable[[], None]] = []
        self.final_checks: list[Callable[[], None]] = []
        # How many callbacks there are so far, for each name and line.
        self.callback_sites: Counter[tuple[str, Location]] = Counter()
        self.delayed_callbacks: list[Op] = []
        self.outside_may_have_changed = False
        # The last callback that runs the user's own code, which may change what the trace reads.
        self.user_callback_at: Location | None = None
        self.compares_identities = False
        # What each text token stands for, and the tokens that have reached a template.
        self.texts: list[tuple[Any, Callable[[Any], str]]] = []
        self.used_texts: set[int] = set()
        self.defers_text = True
        self.inspects_text = False
        # The enclosing `try` statements that could catch an arithmetic error.
        self.handlers: list[Location] = []
        # The last line whose value shaped the trace, to blame if it is traced too often.
        self.specialised_at: Location | None = None
        # The exceptions that the enclosing `try` statements name, one entry for each statement.
        self.tries: list[tuple[Any, ...]] = []
        # The stable forms that formulas were rewritten to, each with its line.
        self.rewrites: dict[tuple[str, Location], None] = {}
        # Where a result's type matters as much as its value, `max(x, 0)` and `if` must branch.
        self.keeps_types = False
        # How often an int on one path and a float on another have become a float.
        self.mixed_types = 0
        self.must_restart = False
        # What befell the tracing itself inside a `try`, whose handler must not become the program.
        self.accident: BaseException | None = None
        # Checks for the end of the trace, which a discarded pass over a region takes back.
        self.watches: list[Callable[[], Any]] = []
        # The latest of them for each object that must not change, by its id.
        self.watched: dict[int, Callable[[], Any]] = {}
        self.open_lists: list[OpenRun] = []
        self.buffered: list[Storage] = []
        self.list_sites: set[Site] = set()
        # Whether code that was not rewritten, and so cannot read such lists, may look into one.
        self.has_plain_code = False
        # By its id, each object that stands for one of several, and the region that chooses.
        self.rebuilt: dict[int, tuple[Any, Site]] = {}
        # By their ids, the objects that a list holds as rows of arrays, and so may not change.
        self.listed: dict[int, Any] = {}
        # The real arrays that each storage is a copy of, with the slots that may hold each one.
        self.held_copies: dict[Storage, list[tuple[np.ndarray, Sequence[int]]]] = {}
        # Those that are held, and whose storage has since been written to, with the line.
        self.outdated_copies: list[tuple[np.ndarray, Location]] = []
        # The regions with random draws that tracing has not made.
        self.drawing: set[Site] = set()
        self.bounds: dict[Value, Bounds] = {}
        self.in_range: set[tuple[Value, Extent]] = set()
        # How many times the unrolled loops around this point repeat it.
        self.copies = 1
        self.slow_loops: dict[Site, str] = {}

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    @property
    def regions(self) -> list[Scope]:
        return [scope for scope in self.scopes if scope.site]

    @property
    def sites(self) -> list[Site]:
        """The branches and loops that are open, outermost first."""
        return [scope.site for scope in self.scopes if scope.site]

    def run_delayed_callbacks(self) -> None:
        delayed, self.delayed_callbacks = self.delayed_callbacks, []
        for op in delayed:
            self.examples.force(op)

    def give_up(self, sites: Iterable[Site], reason: str) -> NoReturn:
        """Trace the function again, with these branches and loops run as plain Python."""
        self.history.update(dict.fromkeys(sites, reason))
        self.must_restart = True
        raise Restart

    def check_watch(self, node: Any) -> None:
        """Call before a write, which may undo a change that the end of the trace would miss."""
        if (check := self.watched.get(id(node))) and check in self.watches:
            check()

    def loops_behind(self, value: Value) -> list[Site]:
        """The traced loops from one iteration of which to the next a value may change."""
        origins = self.examples.origins(value)
        return [site for site in self.sites if site in origins]

    def assume(self, condition: Value, guess: str, sites: Iterable[Site] = ()) -> None:
        """Go on as if something held on every iteration. If not, its loops will be unrolled."""
        sites = sites or self.loops_behind(condition)
        failure = WrongGuess(LoopChanged, guess, self.history, sites)
        bind_all(CHECK, condition, failure=failure)

    def needs_example(self, value: Value, use: str) -> None:
        """Give up on the regions in which a value has no one example."""
        if loops := self.loops_behind(value):
            self.give_up(loops, f"{use} needs a value that changes, at\n{user_location()}")
        # This call may not take the arm, in which case the value may not even be computable.
        outer = list(itertools.takewhile(lambda site: not site.is_loop, self.sites))
        if outer and not self.is_constant(value) and value not in self.scalar_paths:
            self.give_up(outer, f"{use} needs a value, at\n{user_location()}")

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        # A transform works on values, so within it the arrays of enclosing loops are no buffers.
        suspended = [] if scope.site else [storage.suspend() for storage in self.buffered]
        buffered, self.buffered = self.buffered, self.buffered if scope.site else []
        self.scopes.append(scope)
        self.examples.blocks.append(scope.block)
        try:
            with building(scope.block):
                yield scope
        finally:
            scope.is_open = False
            self.scopes.pop()
            self.buffered = buffered
            for resume in suspended:
                resume()

    def new_input(self, example: np.ndarray, expression: str) -> Value:
        """Add an input, which the guard gets by evaluating `expression` on each call."""
        value = Value(ArrayType(example.dtype, example.shape))
        self.program.inputs.append(value)
        self.guards.arrays.append(expression)
        self.examples.values[value] = example
        return value

    def new_slot(self, example: Any, path: Path | None = None) -> int:
        """Reserve a place for an object that callbacks use. One with a path is fetched anew."""
        slot = len(self.objects)
        self.objects[slot] = example
        if path is not None:
            self.guards.objects.append(path)
            self.fetched_slots.append(slot)
        return slot

    def is_constant(self, value: Value) -> bool:
        return not self.examples.origins(value)

    def specialise(self, value: Value, use: str) -> np.ndarray:
        """Return the value on this call, and make the trace valid only while it stays the same."""
        origins = self.examples.origins(value)
        if reasons := {x for x in origins if isinstance(x, str)} - {"call"}:
            reason, remedy = min(reasons), "Choose between results with np.where instead."
            raise unsupported(
                f"{use} needs one value, but this one {reason}",
                EARLIER_REMEDY if reason == EARLIER else remedy,
            )
        self.needs_example(value, use)
        example = self.examples[value]
        if value.is_float and self.scope.modes:
            bind_all(FROZEN, value, use=use)
        if not origins:
            return example
        self.specialised_at = user_location()
        if value in self.scalar_paths and not value.is_float:
            self.guards.require(f"{self.scalar_paths[value]} == {int(example)}")
        else:
            check(same_bits(value, constant(example)), PathChanged, use)
        return example


def same_bits(x: Value, y: Value) -> Value:
    if x.dtype.kind == "c":
        return ew.bitwise_and(*(same_bits(part(x), part(y)) for part in (real, imag)))
    same = ew.equal(x, y)
    if not x.is_float:
        return same
    same = ew.bitwise_and(same, ew.equal(ew.signbit(x), ew.signbit(y)))
    return ew.bitwise_or(same, ew.bitwise_and(ew.isnan(x), ew.isnan(y)))


class _Active(threading.local):
    trace: Trace | None = None


active = _Active()


def current() -> Trace:
    if active.trace is None:
        raise escaped()
    return active.trace


def escaped() -> Exception:
    return unsupported(
        "a traced value was used after the function that computed it had returned",
        "Return the value, as an auxiliary result if need be, instead of storing it.",
    )


@contextmanager
def tracing(trace: Trace | None) -> Iterator[None]:
    previous, active.trace = active.trace, trace
    try:
        yield
    finally:
        active.trace = previous
