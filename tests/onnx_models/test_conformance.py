"""ONNX's own tests, through its own runner. `make test-onnx` runs them all compiled."""

import re

import numpy as np
import onnx
import pytest

import fastad
from scripts import make_onnx_table
from scripts.run_onnx_tests import EXPECTED_FAILURES, run

COMPILED = """
    attention_4d_gqa_causal averagepool_2d_ceil cast_FLOAT_to_BFLOAT16 conv_with_strides_padding
    convtranspose_dilations gru_defaults if loop11 maxpool_with_argmax_2d_precomputed_pads
    resize_upsample_scales_cubic scan9_sum scatternd_max sce_mean_weight top_k
""".split()  # noqa: SIM905


def test_node_tests_pass_or_are_refused_by_name(interpreted):
    outcome = run("Node")
    assert len(outcome.passed) >= 1950
    assert outcome.skipped == []
    assert [name for name in outcome.failed if not re.search(EXPECTED_FAILURES, name)] == []
    assert "StringConcat" in outcome.refused["test_string_concat_cpu"]
    assert "FLOAT8E5M2" in outcome.refused["test_cast_FLOAT_to_FLOAT8E5M2_cpu"]


def test_a_sample_of_node_tests_passes_compiled():
    outcome = run("Node", rf"^test_({'|'.join(COMPILED)})_cpu$")
    assert len(outcome.passed) == len(COMPILED)


def test_both_gradient_models_pass_compiled():
    assert len(run("Simple", "gradient").passed) == 2


def test_sequence_and_shape_models_pass(interpreted):
    outcome = run("Simple", "sequence|expand|relu|shrink|sign")
    assert len(outcome.passed) >= 14
    assert outcome.failed | outcome.refused == {}


def test_manual_lists_todays_operators():
    page = make_onnx_table.PAGE.read_text(encoding="utf-8")
    assert page == make_onnx_table.updated(page), "run python scripts/make_onnx_table.py"


def test_backend_runs_one_node_in_a_chosen_opset(interpreted):
    node, x = onnx.helper.make_node("Softmax", ["x"], ["y"], axis=1), np.zeros((1, 2, 4))
    np.testing.assert_allclose(fastad.onnx.Backend.run_node(node, [x])["y"], x + 1 / 2)
    (old,) = fastad.onnx.Backend.run_node(node, {"x": x}, opset_version=11)
    np.testing.assert_allclose(old, x + 1 / 8)


def test_backend_refuses_other_devices_and_options():
    node = onnx.helper.make_node("Abs", ["x"], ["y"])
    with pytest.raises(ValueError, match="CUDA"):
        fastad.onnx.Backend.run_node(node, [np.ones(1)], "CUDA")
    with pytest.raises(TypeError, match="threads"):
        fastad.onnx.Backend.run_node(node, [np.ones(1)], threads=2)
