"""Run ONNX's node tests on `fastad.onnx.Backend`, through ONNX's own runner, and count them."""

import argparse
import contextlib
import functools
import re
import sys
import unittest
import warnings
from typing import NamedTuple

import onnx.backend.test

import fastad

# The tests whose expected values fastad does not give. docs/onnx.md has the reasons.
EXPECTED_FAILURES = "|".join(
    [
        "logsoftmax_small_log_probability_.*_expanded",
        "attention_4d_causal_fp16",
        "dft_inverse",
        "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
        "loop16_seq_none",
    ]
)


class Outcome(NamedTuple):
    """Tests by name. The runner counts a refusal as a failure like any other."""

    passed: list[str]
    refused: dict[str, str]
    failed: dict[str, str]
    skipped: list[str]


@functools.cache
def suites():
    # Some of the expected values overflow on purpose.
    with warnings.catch_warnings(action="ignore"):
        return onnx.backend.test.BackendTest(fastad.onnx.Backend, __name__).test_cases


def run(kind, pattern="", part=0, parts=1):
    """Run the tests of one kind, "Node" or "Simple", whose names match a pattern."""
    suite, outcome = suites()[f"OnnxBackend{kind}ModelTest"], Outcome([], {}, {}, [])
    names = [name for name in dir(suite) if name.endswith("_cpu") and re.search(pattern, name)]
    for name in names[part::parts]:
        result = unittest.TestResult()
        suite(name).run(result)
        if result.skipped:
            outcome.skipped.append(name)
        elif result.wasSuccessful():
            outcome.passed.append(name)
        else:
            ((_, text),) = result.errors + result.failures
            group = outcome.refused if "fastad.onnx does not support" in text else outcome.failed
            group[name] = text
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the tests that match this")
    parser.add_argument("--interpret", action="store_true", help="do not compile")
    parser.add_argument("--part", default="1/1", metavar="K/N", help="run one of N equal shares")
    options = parser.parse_args()
    part, parts = map(int, options.part.split("/"))
    with fastad.disable_jit() if options.interpret else contextlib.nullcontext():
        outcome = run("Node", options.pattern, part - 1, parts)
    surprises = [name for name in outcome.failed if not re.search(EXPECTED_FAILURES, name)]
    for name in surprises:
        print(name, outcome.failed[name], sep="\n")
    print(", ".join(f"{len(names)} {kind}" for kind, names in outcome._asdict().items()))
    return bool(surprises)


if __name__ == "__main__":
    sys.exit(main())
