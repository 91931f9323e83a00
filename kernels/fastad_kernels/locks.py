"""The locks that all threads share. A thread that holds one may take only those below it.

None is held while a user's function runs, since that may wait for another thread. A fork waits for
them all, so that the child inherits no work half done by a thread that it does not have.
"""

import os
import threading

# For compiling a program or loading a library, so that threads which want it wait for the first.
COMPILER = threading.RLock()
# For LLVM and the machine code that it has loaded.
LLVM = threading.RLock()
# For rewriting source, during which Python's filter of warnings is changed.
SOURCE = threading.RLock()
# For brief changes to shared tables.
TABLES = threading.RLock()

if hasattr(os, "register_at_fork"):
    # The last to be registered is the first to be taken.
    for _lock in (TABLES, SOURCE, LLVM, COMPILER):
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )
