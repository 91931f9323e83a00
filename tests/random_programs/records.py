"""Failures as text. `regressions.txt` holds those that were fixed, and each is a test.

## What went wrong
# gradient: fuse off
SEED = 7
def f(...
"""

from pathlib import Path
from typing import NamedTuple

from random_programs.checks import Check

REGRESSIONS = Path(__file__).with_name("regressions.txt")


class Record(NamedTuple):
    title: str
    check: Check
    source: str

    def __str__(self):
        return f"## {self.title}\n# {self.check}\n{self.source}"


def read(path):
    parts = (text.split("\n", 2) for text in ("\n" + path.read_text("utf-8")).split("\n## ")[1:])
    return [Record(title, Check.named(check[2:]), source) for title, check, source in parts]
