"""Differentiate an exported network with respect to its weights and to its inputs.

The network tells horizontal bars from vertical ones in noisy 8 by 8 images. `export` stands in for
`torch.onnx.export` or its like, so that the example needs only `pip install onnx`.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx

import fastad

NETWORK = """
<ir_version: 10, opset_import: ["": 22]>
bars (float[batch, 1, 8, 8] images) => (float[batch, 2] log_probabilities) {
    features = Conv<pads = [1, 1, 1, 1]>(images, filters)
    active = Relu(features)
    pooled = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(active)
    flat = Flatten(pooled)
    scores = Gemm(flat, dense, bias)
    log_probabilities = LogSoftmax(scores)
}
"""


def export(path, rng):
    proto = onnx.parser.parse_model(NETWORK)
    for name, shape in {"filters": (4, 1, 3, 3), "dense": (16, 2), "bias": (2,)}.items():
        values = rng.normal(0, 0.3, shape).astype(np.float32)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(proto, path)


def draw(count, rng):
    labels = rng.integers(2, size=count)
    bars = np.eye(8)[rng.integers(8, size=count), None, :, None] * np.ones(8)
    bars = np.where(labels[:, None, None, None], bars.mT, bars)
    return (bars + rng.normal(0, 0.2, bars.shape)).astype(np.float32), labels


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        export(Path(folder, "bars.onnx"), rng)
        network = fastad.onnx.load(Path(folder, "bars.onnx"))

    def loss(weights, images, labels):
        log_probabilities = network(images, **weights)
        return -np.mean(log_probabilities[np.arange(len(labels)), labels])

    # One compiled program gives the loss and both of its gradients.
    step = fastad.value_and_grad(loss, argnums=(0, 1))
    weights, losses = network.weights(), []
    for _ in range(200):
        value, (gradient, _) = step(weights, *draw(64, rng))
        weights = {name: weights[name] - 0.2 * gradient[name] for name in weights}
        losses.append(value)
    print(f"Loss before training: {losses[0]:.3f}")
    print(f"Loss after training: {losses[-1]:.3f}")

    def accuracy(images, labels):
        return np.mean(network(images, **weights).argmax(1) == labels)

    images, labels = draw(64, rng)
    _, (_, sensitivity) = step(weights, images, labels)
    nudged = images + 0.2 * np.sign(sensitivity)
    print(f"Accuracy on new images: {accuracy(images, labels):.2f}")
    print(f"Accuracy with each pixel moved 0.2 up its gradient: {accuracy(nudged, labels):.2f}")


if __name__ == "__main__":
    main()
