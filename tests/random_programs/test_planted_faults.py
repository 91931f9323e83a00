"""The search must find what is wrong, shrink it, and forgive only what rounding explains."""

import re

import numpy as np
import pytest

import fastad
from fastad.capture.guards import Guards
from fastad.compiler import fusion
from fastad.primitives import elementwise
from random_programs import statements
from random_programs.checks import SETTLED, Case, Check, Disagreement
from random_programs.program import Point
from random_programs.shrinking import failure_of, shrink


@pytest.fixture(autouse=True)
def no_faulty_trace_stays():
    yield
    fastad.clear_cache()


def search(check, most=60):
    for number in range(most):
        source = statements.numbered_source("planted", number)
        if failure := failure_of(Case(source), check):
            return source, failure
    pytest.fail(f"none of {most} programs shows the fault")


def test_a_slope_that_is_wrong_in_its_eighth_digit(monkeypatch):
    check = Check("interpreted", "jvp")
    with monkeypatch.context() as patch:
        patch.setattr(elementwise.sin, "partials", lambda x, out: [np.cos(x) * (1 + 1e-8)])
        source, failure = search(check)
        small, _ = shrink(source, check)
    print(small)
    assert failure.kind == "tangent"
    assert "sin(" in small and len(small.partition("):\n")[2]) < 120
    Case(source).run(check)


def test_a_transpose_that_ignores_a_mask(monkeypatch):
    check = Check("interpreted", "gradient")

    def unmasked(cotangent, condition, *operands):
        elementwise.add.transpose(cotangent, *operands)

    with monkeypatch.context() as patch:
        patch.setattr(elementwise.where, "transpose", unmasked)
        source, failure = search(check)
    assert failure.kind == "gradient"
    Case(source).run(check)


def test_a_fusion_that_reads_what_a_later_iteration_writes(monkeypatch):
    # With no indices in arrays and no contraction, the faulty code stays within its memory.
    monkeypatch.setattr(statements, "FEATURES", dict.fromkeys(["views", "writes"], 100))
    check = Check("contract off", "value")
    with monkeypatch.context() as patch:
        patch.setattr(fusion._Choice, "lines_up_with", lambda *_: True)
        patch.setattr(fusion._Choice, "admits", lambda *_: True)
        source, failure = search(check)
        Case(source).run(Check("fuse off", "value"))
    assert failure.kind in ("result", "input")
    Case(source).run(check)


def test_a_guard_that_forgets_a_number(monkeypatch):
    check, require = Check("interpreted", "value"), Guards.require

    def forgetful(self, condition):
        if not re.fullmatch(r"v\d+ == c\d+", condition):
            require(self, condition)

    with monkeypatch.context() as patch:
        patch.setattr(Guards, "require", forgetful)
        source, failure = search(check)
    assert "is_fresh=True" in str(failure)
    Case(source).run(check)


def test_mpmath_forgives_rounding_and_no_more():
    case = Case("SEED = 1\ndef f(t: float):\n    return (t + 1e9 - 1e9,)\n")
    exact, rounded = case.program.value("t", Point()), case.plain(Point())["result 0"]
    assert abs(exact - rounded) > 1e-10
    case.hold(Point(), "result 0", exact, rounded)
    assert case.notes == {SETTLED}
    with pytest.raises(Disagreement):
        case.hold(Point(), "result 0", exact + 1e-5, rounded)
