"""Traces both arms of a branch, and joins the states that they leave."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastad.capture.flow import aliases
from fastad.capture.flow.forms import Parts
from fastad.capture.flow.heap import Unjoinable, drop
from fastad.capture.flow.jumps import ON, Jump
from fastad.capture.flow.raising import raise_later, raised_at
from fastad.capture.flow.regions import MOST_PASSES, Body, Path, Region
from fastad.capture.flow.slots import UNBOUND
from fastad.capture.sites import Site
from fastad.capture.trace import current
from fastad.compiler.selecting import emit_branch
from fastad.compiler.tidying import tidy
from fastad.ir import Block, Value

# A branch that is open this many times at once is a recursion, which may have no end.
DEEPEST_RECURSION = 4
_RESULT = "its result"


def _added_keys(path: Path) -> dict[int, list[Any]]:
    keys: dict[int, list[Any]] = {}
    for slot in path.slots:
        if not slot.name and slot.get() is UNBOUND:
            keys.setdefault(id(slot.holder), []).append(slot.key)
    return keys


class _Branch(Region):
    def trace_arm(self, arm: Body) -> tuple[Path, bool, bool]:
        """Return the path, whether it ends in a `raise`, and whether its lists are settled."""
        path = Path(self.site)
        with path.entered():
            try:
                path.jump = arm() or ON
            except Exception as error:
                if (location := raised_at(error)) is None:
                    raise Unjoinable(f"an arm raises {error!r} when it is traced") from error
                raise_later(error, location)
                self.heap.restore()
                return path, True, True
            return path, False, self.record(path)

    def run(self, condition: Value, arms: Sequence[Body]) -> Jump | Body:
        """Return how the branch ends. If one arm only raises, return the other, still to be run."""
        for _ in range(MOST_PASSES):
            self.open_lists()
            paths, is_settled = [], True
            for position, arm in enumerate(arms):
                path, raises, settled = self.trace_arm(arm)
                if raises and not self.lists:
                    self.undo()
                    blocks = [Block(), Block()]
                    blocks[position] = path.scope.block
                    self.emit(condition, blocks)
                    return arms[1 - position]
                paths.append(path)
                is_settled &= settled
            if is_settled:
                return self.finish(condition, paths)
            self.undo()
        raise Unjoinable("its lists do not settle")

    def emit(self, condition: Value, blocks: Sequence[Block]) -> list[Value]:
        ops, start = self.trace.scope.block.ops, len(self.trace.scope.block.ops)
        results = emit_branch(condition, *(tidy(block, is_loop=False) for block in blocks))
        self.note_effects(ops[start:], (x for run in self.lists.values() for x in run.buffers))
        return results

    def finish(self, condition: Value, paths: list[Path]) -> Jump:
        slots = dict.fromkeys(slot for path in paths for slot in path.slots)
        candidates: dict[Any, list[Any]] = {
            slot: [path.slots.get(slot, slot.get()) for path in paths] for slot in slots
        }
        if any(not slot.name and x is UNBOUND for slot in slots for x in candidates[slot]):
            raise Unjoinable("only one arm adds an entry to a dict or an object")
        if _added_keys(paths[0]) != _added_keys(paths[1]):
            raise Unjoinable("its arms add entries to a dict or an object in different orders")
        candidates[_RESULT] = [path.jump.value for path in paths]
        forms = self.join(candidates, paths)
        arrays = list(dict.fromkeys(storage for path in paths for storage in path.arrays))
        ways = paths[0].jump.ways | paths[1].jump.ways

        taken = [Parts() for _ in paths]
        for position, (path, parts) in enumerate(zip(paths, taken, strict=True)):
            with path.entered():
                for slot, form in forms.items():
                    form.take_apart(candidates[slot][position], parts)
                parts.values += [storage.unchecked for storage in arrays]
                path.scope.block.outputs = [*parts.values, path.jump.as_value()]
        supply = iter(self.emit(condition, [path.scope.block for path in paths]))

        built = Parts()
        values = {slot: form.build(supply, built, self.site) for slot, form in forms.items()}
        for storage in arrays:
            storage.take_over(next(supply))
        aliases.link_branches(built.storages, [parts.storages for parts in taken], self.site)
        for slot in slots:
            slot.set(values[slot])
        drop(self.functions, self.dead)
        self.declare([buffer for run in self.lists.values() for buffer in run.buffers])
        self.close_lists({})
        return Jump(ways, next(supply), values[_RESULT])


def fork(
    site: Site,
    condition: Value,
    arms: Sequence[Body],
    functions: Sequence[Any],
    dead: Sequence[str],
) -> Jump:
    """Trace `arms[0] if condition else arms[1]`. `functions` reach all of the user's code."""
    trace = current()
    try:
        if trace.sites.count(site) >= DEEPEST_RECURSION:
            raise Unjoinable("it is part of a recursion")
        outcome = _Branch(site, functions, dead).run(condition, arms)
    except Unjoinable as error:
        trace.give_up([site], str(error))
    return outcome if isinstance(outcome, Jump) else outcome() or ON
