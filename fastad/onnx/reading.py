"""Reading a model and its external data, which may come only from the model's own folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from fastad.onnx.failures import malformed

Source = onnx.ModelProto | bytes | bytearray | memoryview | str | os.PathLike[str]


def read(source: Source) -> onnx.ModelProto:
    """Return a model of our own, which holds all of its data."""
    model, folder = onnx.ModelProto(), None
    if isinstance(source, onnx.ModelProto):
        model.CopyFrom(source)
    elif isinstance(source, bytes | bytearray | memoryview):
        _parse(model, bytes(source))
    elif isinstance(source, str | os.PathLike):
        _parse(model, Path(source).read_bytes())
        folder = Path(source).absolute().parent.resolve()
    else:
        raise TypeError(f"expected a ModelProto, a path or bytes, but got {type(source).__name__}")
    for tensor in parts_of(model, onnx.TensorProto):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.raw_data = _external_data(tensor, folder)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    return model


def _parse(model: onnx.ModelProto, contents: bytes) -> None:
    try:
        model.ParseFromString(contents)
    except DecodeError:
        raise malformed("it is cut short, or is not in ONNX's binary format") from None


def parts_of(message: Any, kind: type) -> Iterator[Any]:
    """Yield each message of one class within another, however deep it lies."""
    if isinstance(message, kind):
        yield message
    if not isinstance(message, onnx.TensorProto | onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type:
                for part in [value] if hasattr(value, "ListFields") else value:
                    yield from parts_of(part, kind)


def _external_data(tensor: onnx.TensorProto, folder: Path | None) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    subject = f"the tensor {tensor.name!r} has external data at {location!r}"
    if folder is None:
        raise ValueError(f"{subject}, but the model has no folder; pass the path of its file")
    if not isinstance(location, str) or "\0" in location:
        raise malformed(f"{subject}, which is not a path")
    # An absolute path is refused unseen, since even looking at one can reach a network share.
    path = None if Path(location).anchor else Path(os.path.realpath(folder / location))
    if path is None or not path.is_relative_to(folder):
        raise ValueError(
            f"{subject}, which is absolute or leads outside the model's folder, {folder}; "
            "copy the data there and give a relative location"
        )
    if not os.path.isfile(path):
        raise malformed(f"{subject}, but there is no such file in {folder}")
    size = path.stat().st_size
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", size - offset))
    except ValueError:
        raise malformed(f"{subject}, with an offset or a length that is not a number") from None
    if not 0 <= offset <= offset + length <= size:
        raise malformed(f"{subject}, which has {size} bytes and not {length} after {offset}")
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)
