"""The locks that all threads share. A thread that holds one may take only those below it.

None is held while a user's function runs, since that may wait for another thread. A fork waits for
them all, so that the child inherits no work half done by a thread that it does not have.
"""

import os
import threading
from typing import Any

# For compiling a program or loading a library, so that threads which want it wait for the first.
COMPILER = threading.RLock()
# For LLVM and the machine code that it has loaded.
LLVM = threading.RLock()
# For rewriting source, during which Python's filter of warnings is changed.
SOURCE = threading.RLock()
# For brief changes to shared tables.
TABLES = threading.RLock()

_ALL: tuple[Any, ...] = TABLES, SOURCE, LLVM, COMPILER


def free() -> list[Any]:
    """The locks that this thread does not hold."""
    return [lock for lock in _ALL if not lock._is_owned()]


def let_go(locks: list[Any]) -> None:
    """In Python 3.14, a signal's handler can raise between a `with` taking a lock and its body."""
    for lock in locks:
        while lock._is_owned():
            lock.release()


if hasattr(os, "register_at_fork"):
    # The last to be registered is the first to be taken.
    for _lock in _ALL:
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )
