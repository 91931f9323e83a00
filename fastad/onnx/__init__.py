"""ONNX models as functions that every transform accepts."""

try:
    import onnx as _onnx  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "onnx":
        raise
    raise ModuleNotFoundError(
        "fastad.onnx needs the onnx package. Install it with `pip install onnx`.", name="onnx"
    ) from None

from fastad.onnx.backend import Backend
from fastad.onnx.model import load

__all__ = ["Backend", "load"]


def __dir__() -> list[str]:
    return list(__all__)
