"""A seeded sample of what `make fuzz` runs, and each program that it once caught."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from random_programs import records
from random_programs.checks import (
    DISCARDED,
    EVERY_CHECK,
    HAD_GRADIENT,
    REFUSED,
    SETTLED,
    Case,
    checks_in_turn,
)
from random_programs.statements import numbered_source
from random_programs.variants import VARIANTS

SEED, SAMPLE = 0, 16


def slow(numbers):
    return [pytest.param(number, marks=pytest.mark.slow) for number in numbers]


def notes_on(number, checks):
    case = Case(source := numbered_source(SEED, number))
    print(source)
    for check in checks:
        case.run(check)
    return case.notes


@pytest.mark.parametrize("start", [0, *slow(range(SAMPLE, 12 * SAMPLE, SAMPLE))])
def test_checks_in_turn(start):
    numbers = range(start, start + SAMPLE)
    notes = Counter(note for k in numbers for note in notes_on(k, checks_in_turn(k)))
    assert notes[DISCARDED] + notes[REFUSED] + notes[SETTLED] <= 2
    assert notes[HAD_GRADIENT] >= SAMPLE / 2


@pytest.mark.parametrize("number", slow(range(1000, 1005)))
def test_every_check(number):
    notes_on(number, EVERY_CHECK)


def test_the_sample_meets_every_variant():
    assert {x.variant for k in range(SAMPLE) for x in checks_in_turn(k)} == set(VARIANTS)


@pytest.mark.parametrize("record", records.read(records.REGRESSIONS), ids=lambda x: x.title)
def test_regression(record, capfd):
    if record.check.variant not in VARIANTS:
        pytest.skip("running GPU kernels on the host needs glibc's coroutines")
    case = Case(record.source)
    case.run(record.check)
    assert not case.notes & {DISCARDED, REFUSED, SETTLED}
    assert capfd.readouterr().err == ""


@pytest.mark.slow
def test_a_run_resumes(tmp_path):
    def run(count):
        arguments = f"-m random_programs --seed 3 --workers 2 --count {count} --folder".split()
        paths = [str(Path(__file__).parents[1]), *sys.path]
        return subprocess.check_output(
            [sys.executable, *arguments, tmp_path],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            text=True,
        )

    assert "Seed 3, with 0 programs done" in run(2)
    printed = run(3)
    assert "with 2 programs done" in printed and "3 programs, 3 distinct" in printed
    lines = (tmp_path / "3" / "log.jsonl").read_text().splitlines()
    assert sorted(json.loads(line)["number"] for line in lines) == [0, 1, 2]


@pytest.mark.parametrize(
    "record", records.read(records.REGRESSIONS.with_name("undecidable.txt")), ids=lambda x: x.title
)
def test_a_program_with_no_one_answer_is_counted_apart(record):
    case = Case(record.source)
    case.run(record.check)
    assert case.notes & {DISCARDED, REFUSED, SETTLED}
