"""Sending a function to workers, so that each keeps one copy of it and can read its source.

Unpickling makes new code and globals, which no earlier trace fits. So a worker looks a pickle up
before it loads it. A changed closure or global changes the pickle, and is therefore seen.
"""

from __future__ import annotations

import functools
import io
import linecache
import marshal
import pickle
import threading
import types
from typing import Any

import cloudpickle

_loading = threading.Lock()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, str] = {}

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, types.CodeType):
            if thing.co_filename not in self.sources:
                self.sources[thing.co_filename] = "".join(linecache.getlines(thing.co_filename))
            # cloudpickle may drop the file's name. Later formats vary with reference counts.
            return marshal.loads, (marshal.dumps(thing, 2),)
        recipe = super().reducer_override(thing)
        is_copied_class = isinstance(thing, type) and recipe is not NotImplemented and recipe[2:]
        if is_copied_class and not issubclass(thing, BaseException):
            # With its tracking id, a class is shared by all pickles and overwritten by each.
            make, (*arguments, _, extra), *rest = recipe
            return make, (*arguments, None, extra), *rest
        return recipe


@functools.lru_cache(maxsize=32)
def _load(contents: bytes) -> Any:
    return pickle.loads(contents)


class Parcel:
    """An object on its way to the tasks. It is pickled only if they run in other processes."""

    def __init__(self, thing: Any) -> None:
        self._thing = thing

    def open(self) -> Any:
        return self._thing

    @functools.cached_property
    def _packed(self) -> tuple[bytes, dict[str, str]]:
        pickler = _Pickler(file := io.BytesIO())
        pickler.dump(self._thing)
        return file.getvalue(), pickler.sources

    def __reduce__(self) -> Any:
        return _Sealed, self._packed


class _Sealed:
    """A parcel that has travelled. The scheduler passes it on without opening it."""

    def __init__(self, contents: bytes, sources: dict[str, str]) -> None:
        self._contents, self._sources = contents, sources

    def open(self) -> Any:
        # Without source, loops would be unrolled and each path through a branch compiled apart.
        for file, text in self._sources.items():
            if text:
                lines = io.StringIO(text).readlines()
                linecache.cache[file] = len(text), None, lines, file
        with _loading:
            return _load(self._contents)
