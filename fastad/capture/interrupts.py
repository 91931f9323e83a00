"""Noticing a Ctrl-C that code without source may catch, whose handler must not be compiled in."""

from __future__ import annotations

import signal
import threading
from typing import Any

from fastad.capture.trace import Trace


class _Watcher:
    def __init__(self, trace: Trace, handler: Any) -> None:
        self.trace, self.handler = trace, handler

    def __call__(self, *args: Any) -> None:
        try:
            self.handler(*args)
        except BaseException as error:
            self.trace.accident = self.trace.accident or error
            raise

    def stop(self) -> None:
        installed: Any = signal.getsignal(signal.SIGINT)
        if installed is self:
            signal.signal(signal.SIGINT, self.handler)


def watch_for_ctrl_c(trace: Trace) -> None:
    """Make the trace end with the interruption, whatever the traced code does about it."""
    handler = signal.getsignal(signal.SIGINT)
    is_watched = isinstance(handler, _Watcher) and handler.trace is trace
    if (
        callable(handler)
        and not is_watched
        and threading.current_thread() is threading.main_thread()
    ):
        watcher = _Watcher(trace, handler)
        trace.cleanups.append(watcher.stop)
        signal.signal(signal.SIGINT, watcher)
