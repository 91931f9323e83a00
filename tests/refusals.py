"""Holds an error to the promise that it names the user's line, the cause and a way out."""

import contextlib
import re

import pytest

import fastad


@contextlib.contextmanager
def refused(cause, line):
    """Expect an `UnsupportedError` whose cause and quoted line contain the given texts."""
    with pytest.raises(fastad.UnsupportedError) as caught:
        yield
    parts = re.fullmatch(
        r'(.+)\n  File "[^"]*test_\w+\.py", line \d+, in \S+\n    ([^\n]+)\n(.+)',
        str(caught.value),
        re.S,
    )
    assert parts, str(caught.value)
    assert cause in parts[1], str(caught.value)
    assert line in parts[2], str(caught.value)
