"""Places where Python branches or loops, and giving up on tracing one as a region."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, NoReturn

from fastad.errors import Location, LoopChanged
from fastad.primitives.effects import Failure


@dataclass(frozen=True)
class Site:
    """A branch or a loop, known by the code of its body. All traces of a function share it."""

    code: CodeType
    is_loop: bool

    @staticmethod
    def of(body: Callable[..., Any], is_loop: bool = False) -> Site:
        return Site(body.__code__, is_loop)

    @property
    def location(self) -> Location:
        return Location(self.code.co_filename, self.code.co_firstlineno, self.code.co_name)


class Restart(BaseException):
    """Some site has given up, so the function must be traced again."""


@dataclass(frozen=True, eq=False)
class WrongGuess(Failure):
    """A loop was traced on a guess that has failed. It gives up, for the next trace."""

    history: dict[Any, Any]
    sites: Iterable[Site]

    def fail(self, location: Location, details: Sequence[Any]) -> NoReturn:
        self.history.update(dict.fromkeys(self.sites, f"{self.message}, at\n{location}"))
        raise LoopChanged(self.message)
