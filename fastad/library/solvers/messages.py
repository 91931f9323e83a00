"""A solver's message, which is known only at run time, and so travels as an array of bytes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.table import METHODS
from fastad.capture.templates import text_token
from fastad.capture.tracer import Tracer
from fastad.ir import ArrayType

_LONGEST = 640
TEXT = ArrayType(np.dtype(np.uint8), (_LONGEST,))


def encoded(text: str) -> np.ndarray:
    return np.frombuffer(text.encode()[:_LONGEST].ljust(_LONGEST, b"\0"), np.uint8)


def _decoded(codes: np.ndarray) -> Any:
    if codes.ndim > 1:
        return [_decoded(row) for row in codes]
    return codes.tobytes().rstrip(b"\0").decode()


@dataclass(eq=False, repr=False)
class Message:
    """Printing, formatting or returning it costs nothing. Any other use specialises the trace."""

    codes: Tracer

    @property
    def fastad_state(self) -> dict[str, Any]:
        return vars(self)

    def _fastad_export(self) -> tuple[Callable[..., Any], Tracer]:
        return _decoded, self.codes

    def _text(self) -> str:
        return METHODS["text_now"](self.codes, _decoded)

    def __str__(self) -> str:
        return text_token(self.codes, _decoded)

    def __repr__(self) -> str:
        return repr(self._text())

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __add__(self, other: Any) -> str:
        return str(self) + other

    def __radd__(self, other: Any) -> str:
        return other + str(self)

    def __eq__(self, other: object) -> bool:
        return self._text() == other

    def __hash__(self) -> int:
        return hash(self._text())

    def __len__(self) -> int:
        return len(self._text())

    def __getitem__(self, index: Any) -> str:
        return self._text()[index]

    def __contains__(self, part: str) -> bool:
        return part in self._text()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(str, name):
            raise AttributeError(f"'str' object has no attribute {name!r}")
        return getattr(self._text(), name)
