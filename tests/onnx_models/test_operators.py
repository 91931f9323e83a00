"""Operators against ONNX's reference evaluator, and their derivatives against differences."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import fastad
from onnx_models.building import single_node
from oracle import leaves, slope

# Every case passes through the same few functions, which are therefore traced often.
pytestmark = [
    pytest.mark.usefixtures("interpreted"),
    pytest.mark.filterwarnings("ignore::fastad.PerformanceWarning"),
]
rng = np.random.default_rng(0)


def r(*shape):
    return rng.normal(size=shape)


def positive(*shape):
    return rng.uniform(0.5, 2, shape)


def case(operator, *inputs, **options):
    return pytest.param(operator, inputs, options, id=operator)


def recurrent(operator, gates, sides, *rest, **options):
    weights = r(sides, gates * 3, 2) / 2, r(sides, gates * 3, 3) / 2, r(sides, gates * 6)
    return case(operator, r(10, 2, 2), *weights, *rest, hidden_size=3, outputs=2, **options)


IMAGE, ROWS = r(2, 4, 6, 5), r(3, 4)
PICKS = np.array([[1, 0, 2, 2], [-1, 0, 1, 2]])
WINDOWS = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
UNARY = """
    Abs Asinh Atan Cos Cosh Elu Erf Exp GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish
    LeakyRelu LogSoftmax LpNormalization Mish Neg Reciprocal Relu Selu Shrink Sigmoid Sin Sinh
    Softmax Softplus Softsign Tanh ThresholdedRelu Transpose Trilu Gelu
""".split()  # noqa: SIM905
REDUCING = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split()  # noqa: SIM905
CASES = [
    *(case(name, IMAGE) for name in UNARY),
    *(case(name, positive(5) / 3) for name in ("Acos", "Asin", "Atanh", "Log", "Sqrt", "Tan")),
    *(case(f"Reduce{name}", positive(2, 3, 4), [0, -1], keepdims=0) for name in REDUCING),
    *(case(name, ROWS, r(4)) for name in ("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu")),
    case("Pow", positive(3, 4), r(4)),
    case("Mod", ROWS, positive(4), fmod=1),
    case("Clip", ROWS, np.array(-0.5), np.array(0.7)),
    case("Where", ROWS > 0, r(3, 4), r(4)),
    case("CumSum", ROWS, np.array(1), exclusive=1, reverse=1),
    case("CumProd", ROWS, np.array(0), exclusive=1, opset=26),
    case("MatMul", r(2, 3, 4), r(4, 5)),
    case("Gemm", r(4, 3), r(5, 4), r(5), alpha=0.5, beta=2.0, transA=1, transB=1),
    case("Einsum", r(2, 3, 4), r(2, 4), equation="bij, bj -> bi"),
    case("Det", r(2, 3, 3)),
    case("Conv", IMAGE, r(6, 2, 3, 2), r(6), group=2, **WINDOWS),
    case("Conv", r(2, 3, 9), r(2, 3, 3), dilations=[2], auto_pad="SAME_LOWER"),
    case("Conv", r(1, 2, 4, 4, 4), r(2, 2, 2, 3, 1), auto_pad="VALID"),
    case("ConvTranspose", IMAGE, r(4, 3, 3, 2), r(3), output_padding=[1, 0], **WINDOWS),
    case("ConvTranspose", r(1, 2, 5), r(2, 2, 3), strides=[2], auto_pad="SAME_UPPER"),
    case("DeformConv", r(1, 4, 4, 4), r(2, 4, 2, 2), r(1, 16, 3, 3), r(2), offset_group=2),
    case("Col2Im", r(1, 8, 6), [3, 4], [2, 2]),
    case("MaxPool", IMAGE, **WINDOWS),
    case("MaxPool", IMAGE, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, outputs=2),
    case("AveragePool", IMAGE, **WINDOWS),
    case("AveragePool", IMAGE, count_include_pad=1, **WINDOWS),
    case("LpPool", IMAGE, p=3, kernel_shape=[2, 2]),
    case("GlobalLpPool", IMAGE),
    case("MaxUnpool", r(1, 1, 2), np.array([[[1, 2]]]), kernel_shape=[2], strides=[2]),
    case("BatchNormalization", IMAGE, r(4), r(4), r(4), positive(4)),
    case("BatchNormalization", IMAGE, r(4), r(4), r(4), positive(4), training_mode=1, outputs=3),
    case("InstanceNormalization", IMAGE, r(4), r(4)),
    case("LayerNormalization", IMAGE, r(6, 5), r(5), axis=2),
    case("GroupNormalization", IMAGE, r(4), r(4), num_groups=2),
    case("RMSNormalization", IMAGE, r(5), opset=23),
    case("LRN", r(4, 4, 2, 2), size=4, alpha=0.5),
    case("Resize", IMAGE, None, [1.0, 1.0, 1.5, 2.0]),
    case("Resize", IMAGE, None, None, [3, 8], axes=[2, 3], mode="linear", antialias=1),
    case("Resize", IMAGE, None, None, [2, 4, 9, 3], mode="cubic", exclude_outside=1),
    case("GridSample", r(2, 2, 4, 3), r(2, 3, 2, 2)),
    case("GridSample", r(1, 2, 4, 3), r(1, 3, 2, 2), padding_mode="reflection", align_corners=1),
    case("GridSample", r(1, 2, 4, 3), r(1, 3, 2, 2) / 3, mode="cubic", padding_mode="border"),
    recurrent("RNN", 1, 2, direction="bidirectional"),
    recurrent("GRU", 3, 1, None, r(1, 2, 3)),
    recurrent("GRU", 3, 1, linear_before_reset=1),
    recurrent("LSTM", 4, 1, None, r(1, 2, 3), r(1, 2, 3), r(1, 9)),
    case("Attention", r(1, 2, 3, 4), r(1, 1, 5, 4), r(1, 1, 5, 2), is_causal=1, opset=23),
    case("SoftmaxCrossEntropyLoss", ROWS, np.array([1, 0, 3]), positive(4)),
    case("NegativeLogLikelihoodLoss", ROWS, np.array([1, 0, 3]), ignore_index=0),
    case("Gather", ROWS, PICKS, axis=1),
    case("GatherElements", ROWS, PICKS % 3),
    case("GatherND", r(2, 3, 4), np.array([[1], [2]]), batch_dims=1),
    case("ScatterElements", ROWS, PICKS[:1], r(1, 4)),
    *(case("ScatterND", ROWS, PICKS[:, 1:2], r(2, 4), reduction=x) for x in ("add", "mul", "max")),
    case("TopK", ROWS, [2], outputs=2),
    case("Compress", ROWS, np.array([True, False, True]), axis=0),
    case("ReverseSequence", ROWS, np.array([3, 1, 2, 3])),
    case("Pad", ROWS, [1, 2, 0, 1], np.array(0.5)),
    case("Pad", ROWS, [1, 2, 0, 1], mode="reflect"),
    case("Slice", ROWS, [-1], [-9], [1], [-2]),
    case("Split", ROWS, num_outputs=2, outputs=2),
    case("Concat", ROWS, r(3, 1), axis=-1),
    case("Tile", ROWS, [2, 1]),
    case("Expand", r(3, 1), [2, 1, 4]),
    case("DepthToSpace", IMAGE, blocksize=2, mode="CRD"),
    case("DFT", r(2, 6, 2), None, np.array(1)),
    case("STFT", r(1, 12, 1), np.array(2), r(4)),
]


def assert_derivatives(model, arrays):
    """Hold both modes to differences, along one direction for each float input."""
    free = [k for k, x in enumerate(arrays) if x.dtype == float]
    random = np.random.default_rng(1)
    directions = {k: random.normal(size=arrays[k].shape) for k in free}
    weights = [random.normal(size=np.shape(y)) for y in leaves(model(*arrays))]

    def total(steps):
        moved = list(arrays)
        for position, k in enumerate(free):
            moved[k] = arrays[k] + steps[position] * directions[k]
        results = model(*moved)
        results = results if isinstance(results, tuple) else (results,)
        return sum([np.sum(y * w) for y, w in zip(results, weights, strict=True)])

    origin = np.zeros(len(free))
    expected = [slope(total, origin, unit, step=1e-5) for unit in np.eye(len(free))]
    for mode in (fastad.grad, fastad.jacfwd):
        np.testing.assert_allclose(mode(total)(origin), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(("operator", "inputs", "options"), CASES)
def test_value_and_derivatives(operator, inputs, options):
    proto = single_node(operator, inputs, **options)
    fed = {f"x{k}": x for k, x in enumerate(inputs) if isinstance(x, np.ndarray)}
    model = fastad.onnx.load(proto)
    expected = ReferenceEvaluator(proto).run(None, fed)
    for got, wanted in zip(leaves(model(**fed)), expected, strict=True):
        # The reference evaluator takes some steps in single precision.
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)
        assert got.shape == wanted.shape
    assert_derivatives(model, list(fed.values()))


def apply(operator, *inputs, **options):
    model = fastad.onnx.load(single_node(operator, inputs, **options))
    return model(*(x for x in inputs if isinstance(x, np.ndarray)))


def test_grouped_transposed_convolution_is_the_adjoint_of_convolution():
    w, options = r(6, 2, 3, 2), {"group": 2, "dilations": [1, 2], **WINDOWS}
    forward = apply("Conv", IMAGE, w, **options)
    y = r(*forward.shape)
    backward = apply("ConvTranspose", y, w, output_padding=[1, 0], **options)
    np.testing.assert_allclose(np.vdot(backward, IMAGE), np.vdot(forward, y))


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_each_sequence_of_a_batch_stops_at_its_length(operator, gates):
    x, weights = r(10, 2, 2), (r(2, gates * 3, 2), r(2, gates * 3, 3), r(2, gates * 6))
    options = {"hidden_size": 3, "direction": "bidirectional", "outputs": 2}
    lengths = np.array([10, 4], np.int32)
    y, last = apply(operator, x, *weights, lengths, **options)
    short, short_last = apply(operator, x[:4, 1:], *weights, **options)
    np.testing.assert_allclose(y[:4, :, 1:], short)
    np.testing.assert_allclose(last[:, 1:], short_last)
    assert not y[4:, :, 1].any()
    model = fastad.onnx.load(single_node(operator, [x, *weights, lengths], **options))
    assert_derivatives(model, [x, *weights, lengths])


def test_recurrent_activations_take_their_parameters_in_turn():
    x, w, recurrence = r(1, 1, 2), r(2, 3, 2), r(2, 3, 3)
    options = {"activations": ["Tanh", "Affine"], "activation_alpha": [2.0], "clip": 0.5}
    y = apply("RNN", x, w, recurrence, hidden_size=3, direction="bidirectional", **options)
    inner = np.clip(w @ x[0, 0], -0.5, 0.5)
    np.testing.assert_allclose(y[0, :, 0], [np.tanh(inner[0]), 2 * inner[1]])


@pytest.mark.parametrize(
    ("operator", "options", "expected"),
    [
        ("Clip", {"opset": 9, "min": 0.0}, lambda x: np.maximum(x, 0)),
        ("Pad", {"opset": 9, "pads": [0, 1, 0, 0], "value": 2.0}, lambda x: np.c_[[2] * 3, x]),
        ("ReduceSum", {"opset": 11, "axes": [1], "keepdims": 0}, lambda x: x.sum(1)),
        ("Slice", {"opset": 9, "starts": [1], "ends": [9]}, lambda x: x[1:]),
        ("Softmax", {"opset": 12, "axis": 0}, lambda x: np.exp(x) / np.exp(x).sum()),
        ("Softmax", {"opset": 13, "axis": 0}, lambda x: np.exp(x) / np.exp(x).sum(0)),
        ("TopK", {"opset": 9, "k": 1, "outputs": 2}, lambda x: x.max(1, keepdims=True)),
        ("Unsqueeze", {"opset": 11, "axes": [-1]}, lambda x: x[..., None]),
        ("Upsample", {"opset": 7, "scales": [2.0, 1.0]}, lambda x: x.repeat(2, 0)),
    ],
)
def test_older_opsets_keep_their_meaning(operator, options, expected):
    got = leaves(apply(operator, ROWS, **options))[0]
    np.testing.assert_allclose(got, expected(ROWS), strict=True)


def test_a_window_that_hangs_over_the_end_counts_only_what_it_covers():
    options = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    assert apply("AveragePool", np.array([[[1.0, 3, 5]]]), **options).tolist() == [[[2, 5]]]


def test_an_index_out_of_range_raises():
    with pytest.raises(IndexError):
        apply("Gather", ROWS, np.array([3]))


@pytest.mark.parametrize("operator", ["Conv", "MaxPool", "AveragePool"])
def test_program_size_depends_on_neither_image_nor_window(operator):
    def operations(side, width):
        inputs = [r(1, 2, side, side), r(2, 2, width, width)][: 1 + (operator == "Conv")]
        model = fastad.onnx.load(single_node(operator, inputs, kernel_shape=[width, width]))
        return len(str(fastad.explain(model, *inputs).ir).splitlines())

    assert operations(8, 3) == operations(40, 7)
