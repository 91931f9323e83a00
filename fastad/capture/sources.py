"""The text of the files that traced functions come from."""

import linecache
from collections import OrderedDict

from fastad_kernels import locks

# Python keeps every file that it is asked for. Of those that only tracing wanted, this many stay.
RECENT_FILES = 256

_read: OrderedDict[str, object] = OrderedDict()


def text_of(file: str) -> str:
    """Return a file's text as Python has it, which is empty if there is none."""
    is_new, lines = file not in linecache.cache, linecache.getlines(file)
    with locks.TABLES:
        if lines and (is_new or file in _read):
            _read[file] = _read.pop(file, linecache.cache.get(file))
        while len(_read) > RECENT_FILES:
            oldest, entry = _read.popitem(last=False)
            if linecache.cache.get(oldest) is entry:
                linecache.cache.pop(oldest, None)
    return "".join(lines)
