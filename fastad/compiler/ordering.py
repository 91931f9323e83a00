"""A graph with no cycles, whose nodes can be merged while it keeps a valid order."""

from __future__ import annotations

from collections.abc import Iterable

# A search this long is given up, which only costs a fusion, so that compile time stays linear.
SEARCH_LIMIT = 1000


class Ordering:
    """Nodes are numbered in a valid order. A merged node goes by one of its members' numbers."""

    def __init__(self, count: int, edges: Iterable[tuple[int, int]]) -> None:
        self.rank = dict(zip(range(count), range(count), strict=True))
        self._parent = list(range(count))
        self._later: list[set[int]] = [set() for _ in range(count)]
        self._earlier: list[set[int]] = [set() for _ in range(count)]
        for source, target in edges:
            self._later[source].add(target)
            self._earlier[target].add(source)

    def find(self, node: int) -> int:
        while self._parent[node] != node:
            self._parent[node] = self._parent[self._parent[node]]
            node = self._parent[node]
        return node

    def nodes(self) -> list[int]:
        return sorted(self.rank, key=self.rank.__getitem__)

    def _between(self, start: int, end: int, edges: list[set[int]]) -> set[int] | None:
        """What `start` reaches before `end` in the order, or None if one of those reaches `end`."""
        low, high = sorted((self.rank[start], self.rank[end]))
        found: set[int] = set()
        pending = [start]
        while pending:
            node = pending.pop()
            if (node != start and end in edges[node]) or len(found) > SEARCH_LIMIT:
                return None
            fresh = [x for x in edges[node] if low < self.rank[x] < high and x not in found]
            found.update(fresh)
            pending += fresh
        return found

    def merge(self, kept: int, other: int) -> bool:
        """Make two nodes one, unless a third must come between them."""
        first, last = sorted((kept, other), key=self.rank.__getitem__)
        following = self._between(first, last, self._later)
        leading = None if following is None else self._between(last, first, self._earlier)
        if following is None or leading is None:
            return False
        # What must precede takes the lowest of the ranks in play, and what must follow the highest.
        ranks = sorted(self.rank[x] for x in (first, last, *following, *leading))
        before, after = (sorted(x, key=self.rank.__getitem__) for x in (leading, following))
        del self.rank[other], ranks[len(before) + 1]
        self.rank.update(zip([*before, kept, *after], ranks, strict=True))

        self._parent[other] = kept
        for forward, backward in ((self._later, self._earlier), (self._earlier, self._later)):
            for node in forward[other]:
                backward[node].discard(other)
                backward[node].add(kept)
            forward[kept] |= forward[other]
        for edges in (self._later[kept], self._earlier[kept]):
            edges -= {kept, other}
        return True
