"""Compiled code on disk, by the hash of what it was made from.

The cache is disposable. Whatever goes wrong with it costs a compile, so nothing here raises.
An entry is a checksum of its key and contents, and then the contents.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import sys
import time
from pathlib import Path

LARGEST_BYTES = 256 << 20
# A half-written file this old has lost its writer.
ABANDONED_SECONDS = 3600
# The folder may be one of the user's own, so only files that end like these are ever removed.
ENTRY, DRAFT = ".fastad", ".fastad-draft"
_CHECKSUM_BYTES = hashlib.sha256().digest_size

# What this process has written to each folder since it last measured that folder.
_written: dict[Path, int] = {}


def _root() -> Path:
    if chosen := os.environ.get("FASTAD_CACHE_DIR"):
        return Path(chosen).expanduser()
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local", "fastad")
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "fastad"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fastad")


def _is_private(status: os.stat_result) -> bool:
    """Entries are run as code, so nobody else may have been able to write them."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _is_open_to_all(status: os.stat_result) -> bool:
    """Whether anyone may replace what is in a folder. In one like /tmp, only its owner may."""
    return hasattr(os, "geteuid") and status.st_mode & (stat.S_IWOTH | stat.S_ISVTX) == stat.S_IWOTH


def _folder(create: bool) -> Path | None:
    try:
        folder = _root() / "code"
        if create:
            folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            folder.mkdir(0o700, exist_ok=True)
        status = folder.lstat()
        is_trusted = _is_private(status) and not _is_open_to_all(folder.parent.stat())
        return folder if is_trusted and stat.S_ISDIR(status.st_mode) else None
    except (OSError, RuntimeError, ValueError):
        return None


def _checksum(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def load(key: str) -> bytes | None:
    """Return what was stored under a key, if it is there and whole."""
    if (folder := _folder(create=False)) is None:
        return None
    try:
        with open(folder / (key + ENTRY), "rb") as file:
            stored = file.read(LARGEST_BYTES) if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    contents = stored[_CHECKSUM_BYTES:]
    if stored[:_CHECKSUM_BYTES] != _checksum(key, contents):
        return None
    with contextlib.suppress(OSError):
        os.utime(folder / (key + ENTRY))
    return contents


def store(key: str, contents: bytes) -> None:
    """Write an entry in one step, so that no reader sees part of it."""
    if (folder := _folder(create=True)) is None:
        return
    draft = folder / f"{key}.{os.urandom(6).hex()}{DRAFT}"
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(_checksum(key, contents) + contents)
        os.replace(draft, folder / (key + ENTRY))
        _written[folder] = _written.get(folder, LARGEST_BYTES) + len(contents)
        if _written[folder] > LARGEST_BYTES // 8:
            _written[folder] = 0
            _trim(folder)
    except OSError:
        pass
    finally:
        with contextlib.suppress(OSError):
            draft.unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Remove the entries that were used longest ago, leaving room until the next look."""
    found = []
    for path in folder.iterdir():
        if path.suffix in (ENTRY, DRAFT):
            with contextlib.suppress(OSError):
                status = path.stat()
                found.append((status.st_mtime, status.st_size, path))
    room = LARGEST_BYTES * 7 // 8
    for used, size, path in sorted(found, reverse=True):
        room -= size
        if room < 0 or (path.suffix == DRAFT and used < time.time() - ABANDONED_SECONDS):
            with contextlib.suppress(OSError):
                os.unlink(path)
