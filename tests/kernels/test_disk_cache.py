"""A second process compiles nothing, and a cache that cannot be trusted costs only a compile."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fastad_kernels import disk_cache

SCRIPT = """
import json, sys, numpy as np, fastad
from bench.problems import GROUPS

chosen = [*GROUPS["small"], *GROUPS["loops"][1:4]]
values = []
for problem in chosen[: int(sys.argv[1])]:
    value, gradient = fastad.value_and_grad(problem.function)(*problem.arguments())
    values.append(float(value + gradient.sum()))
print(json.dumps([values, *fastad.cache_info()[1:]]))
"""
on_posix = pytest.mark.skipif(os.name != "posix", reason="it uses POSIX permissions")


def run(folder, problems, **variables):
    variables = os.environ | {"FASTAD_CACHE_DIR": str(folder)} | variables
    command, root = [sys.executable, "-c", SCRIPT, str(problems)], Path(__file__).parents[2]
    return json.loads(subprocess.check_output(command, env=variables, cwd=root))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTAD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "code"


def test_a_second_process_compiles_nothing(tmp_path):
    values, compiles, hits = run(tmp_path, 99)
    assert (compiles, hits) == (len(values), 0)
    assert run(tmp_path, 99) == [values, 0, len(values)]


def test_damaged_entries_are_compiled_again_and_replaced(tmp_path):
    values, *_ = run(tmp_path, 1)
    for entry in (tmp_path / "code").iterdir():
        contents = bytearray(entry.read_bytes())
        contents[len(contents) // 3] ^= 1
        entry.write_bytes(contents)
    assert run(tmp_path, 1) == [values, 1, 0]
    assert run(tmp_path, 1) == [values, 0, 1]


@pytest.mark.slow
def test_code_for_another_processor_is_ignored(tmp_path):
    run(tmp_path, 1, NUMBA_CPU_NAME="generic")
    assert run(tmp_path, 1)[1:] == [1, 0]


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:20], lambda x: x[:-1], bytes.upper])
def test_only_a_whole_entry_is_loaded(folder, damage):
    disk_cache.store("key", b"contents")
    assert disk_cache.load("key") == b"contents"
    (folder / "key.fastad").write_bytes(damage((folder / "key.fastad").read_bytes()))
    assert disk_cache.load("key") is None


def test_an_entry_under_another_name_is_not_loaded(folder):
    disk_cache.store("key", b"contents")
    (folder / "key.fastad").rename(folder / "other.fastad")
    assert disk_cache.load("other") is None


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.parent.write_text("a file in the way")
    disk_cache.store("key", b"contents")
    assert disk_cache.load("key") is None
    assert folder.parent.read_text() == "a file in the way"


def test_a_failed_write_leaves_nothing(folder, monkeypatch):
    def full(*args):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    disk_cache.store("key", b"contents")
    assert list(folder.iterdir()) == []


@on_posix
@pytest.mark.parametrize("name", ["", "key.fastad"])
def test_what_others_could_have_written_is_not_loaded(folder, name):
    disk_cache.store("key", b"contents")
    assert not (folder / name).stat().st_mode & 0o077
    (folder / name).chmod(0o777)
    assert disk_cache.load("key") is None


def test_the_size_is_capped_by_dropping_what_was_used_longest_ago(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "LARGEST_BYTES", 20_000)
    for k in range(60):
        disk_cache.store(f"key{k}", bytes(1000))
        os.utime(folder / f"key{k}.fastad", (k, k))
        assert disk_cache.load("key0") is not None
        assert sum(entry.stat().st_size for entry in folder.iterdir()) <= 20_000
    assert disk_cache.load("key1") is None and disk_cache.load("key58") is not None


@on_posix
@pytest.mark.parametrize(("mode", "is_used"), [(0o777, False), (0o1777, True), (0o755, True)])
def test_a_cache_whose_contents_anyone_could_replace_is_not_used(folder, mode, is_used):
    disk_cache.store("key", b"contents")
    assert not folder.parent.stat().st_mode & 0o077
    folder.parent.chmod(mode)
    disk_cache.store("other", b"contents")
    assert (disk_cache.load("key") is not None) == is_used
    assert len(list(folder.iterdir())) == 1 + is_used


@on_posix
def test_another_users_folder_is_not_used(folder, monkeypatch):
    disk_cache.store("key", b"contents")
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert disk_cache.load("key") is None


@on_posix
def test_a_link_does_not_lead_the_cache_to_another_folder(folder, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir(0o700)
    folder.parent.mkdir(0o700)
    folder.symlink_to(elsewhere)
    disk_cache.store("key", b"contents")
    assert list(elsewhere.iterdir()) == []


def test_only_the_caches_own_files_are_ever_removed(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "LARGEST_BYTES", 2000)
    folder.mkdir(0o700, parents=True)
    for name in ("thesis.py", "thesis.draft", f"key.lost{disk_cache.DRAFT}"):
        (folder / name).write_bytes(bytes(5000 if "thesis" in name else 1))
        os.utime(folder / name, (0, 0))
    disk_cache.store("key", b"contents")
    assert sorted(x.name for x in folder.iterdir()) == ["key.fastad", "thesis.draft", "thesis.py"]
