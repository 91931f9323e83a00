"""The two ways in which a model can fail to load."""

from fastad.errors import unsupported

_REMEDY = "Export the model without it, or with it written in the operators of docs/onnx.md."


def malformed(reason: object) -> ValueError:
    return ValueError(f"the ONNX model is malformed: {reason}")


def not_supported(what: str, remedy: str = _REMEDY) -> Exception:
    return unsupported(f"fastad.onnx does not support {what}", remedy)
