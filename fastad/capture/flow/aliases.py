"""Which arrays may share memory once a branch or a loop has chosen among them.

A region passes arrays on as values, so each result gets a storage of its own. That is faithful
unless code writes through one name and reads through another. Storages that may be the same are
linked by a doubt, and a read after such a write gives up on the region.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from fastad.capture.flow.heap import Unjoinable
from fastad.capture.sites import Site
from fastad.capture.storage import Storage
from fastad.ir import Extent
from fastad.primitives import elementwise as each
from fastad.primitives import extents
from fastad.primitives.shape import broadcast

Storages = Sequence[Storage | None]


def _kin(storage: Storage | None) -> dict[Storage, None]:
    return {} if storage is None else dict.fromkeys([storage, *storage.doubts, *storage.twins])


def link_branches(results: Storages, paths: Sequence[Storages], site: Site) -> None:
    """Link each result to what it may be, and to other results that are the same on one path."""
    links: list[tuple[Storage | None, Storage | None]] = []
    for path in paths:
        for k, (result, source) in enumerate(zip(results, path, strict=True)):
            kin = _kin(source)
            links += [(result, other) for other in kin if other.scope.is_open]
            links += [(result, results[j]) for j in range(k) if path[j] in kin]
    for first, second in links:
        assert first is not None and second is not None
        first.doubt(second, site)


class LoopAliases:
    """`initial`, `heads` and `finals` give each carried array before, in and after an iteration."""

    def __init__(self, initial: Storages, heads: Storages, finals: Storages) -> None:
        self.initial, self.heads, self.finals = initial, heads, finals
        places = range(len(heads))
        # The outer storages that each carry may be, and the pairs of carries that may be one.
        self.origins = [_kin(storage) for storage in initial]
        self.pairs = {(k, j) for k in places for j in places if initial[j] in self.origins[k]}
        kin = [_kin(storage) for storage in finals]
        sources = [[j for j in places if heads[j] in kin[k]] for k in places]
        for k in places:
            self.origins[k].update({x: None for x in kin[k] if x.scope.is_open})
            self.pairs.update((k, j) for j in places if finals[j] in kin[k])
        for _ in range(len(heads) ** 2):
            before = sum(map(len, self.origins)), len(self.pairs)
            for k in places:
                for j in sources[k]:
                    self.origins[k].update(self.origins[j])
            for k, j in itertools.product(places, places):
                parents = itertools.product(sources[k], sources[j])
                if any(a != b and (a, b) in self.pairs for a, b in parents):
                    self.pairs.add((k, j))
            if before == (sum(map(len, self.origins)), len(self.pairs)):
                break

    def written(self, since: int) -> list[int]:
        return [k for k, head in enumerate(self.heads) if head and head.changed_at > since]

    def check(self, since: int, lists: Sequence[Storage]) -> None:
        """Raise unless the writes made after `since` can be seen through one name only."""
        written = self.written(since)
        is_shared = any(k != j and k in written for k, j in self.pairs)
        for k, origins in enumerate(self.origins):
            is_shared |= any(origin.written_at > since for origin in origins)
            is_shared |= k in written and any(origin.read_at > since for origin in origins)
        for witness in lists:
            kept = [x for x in witness.doubts if x.scope.is_open or x in self.heads]
            is_shared |= any(storage.written_at > since for storage in kept)
            is_shared |= bool(written) and any(x in witness.doubts for x in self.finals)
        if is_shared:
            raise Unjoinable("it writes to an array that has another name")

    def swaps(self, whole: set[Storage]) -> dict[int, int]:
        """If an iteration only swaps distinct whole arrays, the carry to which each one goes."""
        goes_to = {self.heads.index(x): k for k, x in enumerate(self.finals) if x in self.heads}
        moved = [k for k, final in enumerate(self.finals) if final in self.heads]
        is_apart = not any(k != j and (k in moved or j in moved) for k, j in self.pairs)
        is_whole = all(self.initial[k] in whole and self.finals[k] in whole for k in moved)
        return goes_to if sorted(goes_to) == moved and is_apart and is_whole else {}

    def check_outside_arrays(self, written: list[int], swaps: dict[int, int]) -> None:
        if any(x.is_outside for k in written if k not in swaps for x in self.origins[k]):
            raise Unjoinable("it may write to the caller's array under another name")

    def update_originals(
        self,
        results: Storages,
        written: list[int],
        swaps: dict[int, int],
        count: Extent | None,
        site: Site,
    ) -> None:
        """Let the arrays from before the loop show what was written to them under other names."""
        for k in written:
            for origin in () if k in swaps else self.origins[k]:
                origin.spoil(site)
        values = [result.unchecked for result in results if result]
        for k in swaps:
            # After each iteration, the array that began in carry k is in the next one of this list.
            holders = [k]
            while swaps[holders[-1]] != k:
                holders.append(swaps[holders[-1]])
            original, value = self.initial[k], values[k]
            assert original is not None and count is not None
            turn = each.remainder(extents.as_value(count), len(holders))
            for place, holder in enumerate(holders[1:], 1):
                is_there = broadcast(each.equal(turn, place), value.shape)
                value = each.where(is_there, values[holder], value)
            original.assign(value)

    def link(self, results: Storages, site: Site) -> None:
        for k, result in enumerate(results):
            assert result is not None
            for origin in self.origins[k]:
                result.doubt(origin, site)
            for j in range(k):
                if (k, j) in self.pairs or (j, k) in self.pairs:
                    result.doubt(results[j] or result, site)
