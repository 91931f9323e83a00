import itertools
import linecache
import os
import subprocess
import sys

import numpy as np
import pytest

import fastad

_serials = itertools.count()


@pytest.fixture
def define():
    """`define(text)` gives the function `f` of some source, which has a namespace of its own."""
    files = []

    def define(text, has_source=True, file=None, **names):
        files.append(file := file or f"<cell {next(_serials)}>")
        if has_source:
            linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        names |= {"np": np, "fastad": fastad}
        exec(compile(text, file, "exec"), names)
        return names["f"]

    yield define
    for file in files:
        linecache.cache.pop(file, None)


@pytest.fixture
def start(tmp_path):
    """`start(text, *args)` runs a script in a process of its own, which may then hang or crash."""
    started = []

    def start(text, *args, **variables):
        script = tmp_path / f"script{len(started)}.py"
        script.write_text(text)
        command = [sys.executable, "-X", "faulthandler", str(script), *map(str, args)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(subprocess.Popen(command, env=os.environ | variables, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def finish():
    """`finish(process)` gives what it printed, once it has ended well."""

    def finish(process, status=0):
        output, errors = process.communicate(timeout=900)
        assert process.returncode == status, output + errors
        return output.splitlines()

    return finish
