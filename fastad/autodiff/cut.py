"""The cheapest set of values from which others can be computed again: a minimum vertex cut."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)

_UNLIMITED = 1 << 60
_SOURCE, _SINK = "source", "sink"


def cheapest_cut(
    costs: Mapping[Node, int], needs: Mapping[Node, Sequence[Node]], wanted: Iterable[Node]
) -> set[Node]:
    """Return what to keep. A node in `needs` can be made from those listed; any other cannot.

    Of equally cheap cuts it takes the one nearest to `wanted`, which leaves the least to redo.
    """
    # Flow runs from what is wanted back to what cannot be made, through each node's two halves.
    room: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)

    def connect(start: Hashable, end: Hashable, capacity: int = _UNLIMITED) -> None:
        room[start][end] = capacity
        room[end].setdefault(start, 0)

    for node in wanted:
        connect(_SOURCE, (node, 0))
    for node, cost in costs.items():
        connect((node, 0), (node, 1), cost)
        for end in [(each, 0) for each in needs[node]] if node in needs else [_SINK]:
            connect((node, 1), end)

    while True:
        came_from: dict[Hashable, Hashable] = {_SOURCE: _SOURCE}
        queue: deque[Hashable] = deque([_SOURCE])
        while queue and _SINK not in came_from:
            here = queue.popleft()
            fresh = [end for end, left in room[here].items() if left and end not in came_from]
            came_from.update(dict.fromkeys(fresh, here))
            queue += fresh
        if _SINK not in came_from:
            return {node for node in costs if (node, 0) in came_from and (node, 1) not in came_from}
        path: list[tuple[Hashable, Hashable]] = []
        while not path or path[-1][0] != _SOURCE:
            last = path[-1][0] if path else _SINK
            path.append((came_from[last], last))
        flow = min(room[start][end] for start, end in path)
        for tail, head in path:
            room[tail][head] -= flow
            room[head][tail] += flow
