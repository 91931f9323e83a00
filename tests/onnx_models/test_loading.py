"""What `load` accepts and refuses, and how the function that it returns is called."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

import fastad
from examples import onnx_network
from onnx_models.building import loaded, parse, single_node
from oracle import check

LAYER = """g (double[n, 2] x) => (double[n, 2] y)
    <double[2, 2] w = {1, 2, 3, 4}, double[2] "dense.bias" = {0.5, -0.5},
     float[2] scales = {1, 1}> {
        product = MatMul(x, w)
        shifted = Add(product, "dense.bias")
        same = Resize(shifted, "", scales)
        y = Tanh(same)
}"""
x, w, bias = np.array([[0.1, -0.2]]), np.array([[1.0, 2], [3, 4]]), np.array([0.5, -0.5])
y = np.tanh(x @ w + bias)


def test_a_model_comes_from_a_proto_a_path_or_bytes(tmp_path, interpreted):
    proto, path = parse(LAYER), tmp_path / "layer.onnx"
    onnx.save(proto, path)
    for source in (proto, path, str(path), path.read_bytes()):
        np.testing.assert_allclose(fastad.onnx.load(source)(x), y)
    assert proto == parse(LAYER)
    with pytest.raises(TypeError, match="ModelProto"):
        fastad.onnx.load(proto.graph)


def test_every_transform_accepts_a_model():
    model = loaded(LAYER)
    check(lambda x, w: model(x, w=w), x, w)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model))(x=x), y)


def test_weights_are_copies_that_can_be_passed_and_differentiated(interpreted):
    model = loaded(LAYER)
    weights = model.weights()
    assert (model.inputs, model.outputs, list(weights)) == (("x",), ("y",), ["w", "dense.bias"])
    gradient = fastad.grad(lambda weights: np.sum(model(x, **weights)))(weights)
    np.testing.assert_allclose(gradient["w"], x.T @ (1 - y**2))
    np.testing.assert_allclose(gradient["dense.bias"], 1 - y[0] ** 2)
    weights["w"] *= 2
    np.testing.assert_allclose(model(x, **weights), np.tanh(2 * x @ w + bias))
    np.testing.assert_allclose(model(x), y)
    np.testing.assert_allclose(fastad.jit(lambda: model.weights()["w"] + 1)(), w + 1)


def test_large_and_sparse_initializers_are_weights_too(interpreted):
    proto = parse("g (double[2000] x) => (double[2000] y) { z = Mul(x, large) y = Add(z, few) }")
    large = np.arange(2000.0)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(large, "large"))
    values, places = (onnx.numpy_helper.from_array(np.array([k]), "few") for k in (5.0, 3))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2000]))
    model = fastad.onnx.load(proto)
    np.testing.assert_array_equal(model(large), large**2 + 5 * (large == 3))
    assert list(model.weights()) == ["large", "few"]


def test_a_function_follows_the_model_that_it_is_given(interpreted):
    apply = fastad.jit(lambda model, x: model(x))
    np.testing.assert_allclose(apply(loaded(LAYER), x), y)
    np.testing.assert_allclose(apply(loaded(LAYER.replace("Tanh", "Sin")), x), np.sin(x @ w + bias))


def test_an_output_shares_no_memory_with_an_input(interpreted):
    model = loaded("g (double[2] x) => (double[2] y) { y = Identity(x) }")

    def overwrite(x):
        model(x)[0] = 9
        return x

    np.testing.assert_array_equal(fastad.jit(overwrite)(np.ones(2)), [1, 1])


def test_inputs_are_rounded_to_a_float_type_but_never_cut_to_an_integer_one(interpreted):
    model = loaded("g (float[2] x, int32 k) => (float y) { y = Gather(x, k) }")
    assert model([0.1, 0.2], np.int8(1)).dtype == np.float32
    assert fastad.grad(model)(np.ones(2), np.int32(1)).dtype == np.float64
    with pytest.raises(TypeError, match="'k' takes int32"):
        model([0.1, 0.2], 1.0)


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((), {}, TypeError, r"needs values for the inputs \['x'\]"),
        ((x, x), {}, TypeError, "got 2 values"),
        ((x,), {"x": x}, TypeError, "both"),
        ((x,), {"W": w}, TypeError, "'W' is neither"),
        ((None,), {}, TypeError, "not optional"),
        ((x[0],), {}, ValueError, r"'x' takes the shape \(None, 2\)"),
        ((x,), {"w": x}, ValueError, r"'w' takes the shape \(2, 2\)"),
    ],
)
def test_a_wrong_call_names_the_input(args, kwargs, error, message):
    with pytest.raises(error, match=message):
        loaded(LAYER)(*args, **kwargs)


def test_an_error_at_the_first_call_names_the_node():
    model = loaded("g (double[m] a, double[n] b) => (double[n] c) { [join] c = Add(a, b) }")
    with pytest.raises(ValueError, match="Add node 'join'"):
        model(np.ones(2), np.ones(3))


IN_A_BRANCH = """g (bool c, float[1] x) => (float[1] y) {
    y = If(c) <then_branch = a () => (float[1] u) { u = RandomUniformLike(x) },
               else_branch = b () => (float[1] v) { v = Abs(x) }>
}"""
image = np.ones((1, 1, 2, 2))


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (single_node("NoSuchThing", [x]), "operator NoSuchThing"),
        (parse("g (float[1] x) => (float[1] y) { y = own.Secret(x) }"), "Secret of own"),
        (parse(IN_A_BRANCH), "operator RandomUniformLike"),
        (single_node("Bernoulli", [x]), "RandomUniformLike"),
        (single_node("Abs", [x], opset=99), "opset 99"),
        (single_node("Add", [x, x], opset=6), "Add in opset 6"),
        (single_node("Resize", [image, None, [1.0] * 4], mode="area"), "mode='area'"),
        (single_node("Constant", [], value_string="text"), "attribute value_string"),
        (single_node("RNN", [image[0]] * 3, activations=["Swish"]), "activations=.'Swish'"),
        (single_node("Cast", [x], to=onnx.TensorProto.FLOAT8E5M2), "FLOAT8E5M2"),
        (single_node("Identity", [np.array(["a"], object)]), "STRING"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_unsupported_is_named_at_load(proto, message):
    with pytest.raises(fastad.UnsupportedError, match=message):
        fastad.onnx.load(proto)


def short_of_data():
    proto = parse(LAYER)
    del proto.graph.initializer[0].double_data[-1]
    return proto


RECURSIVE = """g (float[1] x) => (float[1] y) { y = own.Again(x) }
    <domain: "own", opset_import: ["own": 1]> Again (x) => (y) { y = own.Again(x) }"""


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "no graph"),
        (b"not a model", "binary format"),
        (parse(LAYER).SerializeToString()[:60], "cut short"),
        (parse(LAYER.replace("Tanh(same)", "Tanh(absent)")), "absent"),
        (parse(LAYER.replace("MatMul(x, w)", "MatMul(y, w)")), "topologically"),
        (parse(LAYER.replace("y = Tanh", "z = Tanh")), "'y'"),
        (single_node("Add", [x]), "input size"),
        (single_node("Add", [x, x.astype(np.float32)]), "inconsistent type"),
        (single_node("MatMul", [x, x]), "Incompatible dimensions"),
        (single_node("Abs", [x], colour=1), "colour"),
        (single_node("Concat", [x]), "axis"),
        (short_of_data(), "'w'|: w"),
        (parse(RECURSIVE), "Again"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_model_says_what_is_wrong(source, message):
    with pytest.raises(ValueError, match=rf"(?s)malformed.*({message})"):
        fastad.onnx.load(source)


@pytest.fixture
def with_external_data(tmp_path):
    """Return a function that saves the layer with `w` at some location, and gives its path."""
    folder = tmp_path / "model"
    (folder / "data").mkdir(parents=True)
    for path in (folder / "data" / "w.bin", tmp_path / "w.bin"):
        path.write_bytes(bytes(8) + w.astype("<f8").tobytes())

    def save(location, **entries):
        proto = parse(LAYER)
        tensor = proto.graph.initializer[0]
        tensor.ClearField("double_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": location, "offset": 8, **entries}.items():
            tensor.external_data.add(key=key, value=str(value))
        (folder / "layer.onnx").write_bytes(proto.SerializeToString())
        return folder / "layer.onnx"

    return save


def test_external_data_are_read_from_the_models_folder(with_external_data, tmp_path, interpreted):
    np.testing.assert_allclose(fastad.onnx.load(with_external_data("data/w.bin"))(x), y)
    (tmp_path / "model" / "link.bin").symlink_to("data/w.bin")
    (tmp_path / "alias").symlink_to("model")
    with_external_data("link.bin", length=32)
    np.testing.assert_allclose(fastad.onnx.load(tmp_path / "alias" / "layer.onnx")(x), y)


@pytest.mark.parametrize(
    "location", ["../w.bin", "data/../../w.bin", "{}/w.bin", "link", "up/w.bin"]
)
def test_external_data_outside_the_folder_are_refused(location, with_external_data, tmp_path):
    (tmp_path / "model" / "link").symlink_to(tmp_path / "w.bin")
    (tmp_path / "model" / "up").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="outside the model's folder"):
        fastad.onnx.load(with_external_data(location.format(tmp_path)))


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("absent.bin", {}, "no such file"),
        ("data", {}, "no such file"),
        ("data/w.bin", {"length": 10**12}, "40 bytes"),
        ("data/w.bin", {"offset": -1}, "40 bytes"),
        ("data/w.bin", {"offset": "x"}, "not a number"),
        ("data/w.bin", {"length": 24}, "'w'|: w"),
    ],
)
def test_external_data_that_do_not_fit_are_malformed(
    location, entries, message, with_external_data
):
    with pytest.raises(ValueError, match=message):
        fastad.onnx.load(with_external_data(location, **entries))


def test_external_data_need_a_folder(with_external_data, monkeypatch):
    path = with_external_data("data/w.bin")
    monkeypatch.chdir(path.parent)
    with pytest.raises(ValueError, match="pass the path"):
        fastad.onnx.load(path.read_bytes())


def test_a_missing_package_is_named():
    script = "import sys; sys.modules['onnx'] = None; import fastad; fastad.onnx"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert "pip install onnx" in done.stderr.splitlines()[-1]


def test_only_the_interface_shows():
    assert dir(fastad.onnx) == ["Backend", "load"]


def test_example_trains_its_network_and_then_misleads_it(capsys):
    onnx_network.main()
    figures = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    loss_before, loss_after, accuracy, nudged_accuracy = figures
    assert loss_after < loss_before / 5
    assert accuracy > 0.95
    assert nudged_accuracy < accuracy - 0.2
