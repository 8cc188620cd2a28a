"""Attributes as text, for the arguments of operators. Exported programs hold this text."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Mapping
from typing import Any

from .._attributes import plain_attribute
from ..errors import TypeMismatchError

_KINDS = {bool: "bool", int: "int", str: "string"}


def _encode_float(value: float) -> float | str:
    if math.isnan(value):
        return "nan:" + struct.pack(">d", value).hex()
    return value if math.isfinite(value) else str(value)


def _encode(value: Any) -> dict[str, Any]:
    match value:
        case int() | str():
            return {_KINDS[type(value)]: value}
        case float():
            return {"float": _encode_float(value)}
        case bytes():
            return {"bytes": value.hex()}
        case (float(), *_):
            return {"floats": [*map(_encode_float, value)]}
        case tuple():
            return {"ints": value}
        case dict():
            return {"dict": {key: _encode(each) for key, each in value.items()}}
    raise TypeMismatchError(f"{value!r} has a meaning only in its trace")


def _decode_float(value: float | str) -> float:
    if isinstance(value, str) and value.startswith("nan:"):
        return float(struct.unpack(">d", bytes.fromhex(value[4:]))[0])
    return float(value)


def _decode(encoded: Mapping[str, Any]) -> Any:
    ((kind, value),) = encoded.items()
    match kind:
        case "float":
            return _decode_float(value)
        case "floats":
            return tuple(map(_decode_float, value))
        case "ints":
            return tuple(value)
        case "bytes":
            return bytes.fromhex(value)
        case "dict":
            return {key: _decode(each) for key, each in value.items()}
    return value


def encode_values(values: Mapping[str, object]) -> str:
    return json.dumps({name: _encode(plain_attribute(value)) for name, value in values.items()})


def decode_values(text: str) -> dict[str, Any]:
    return {name: _decode(value) for name, value in json.loads(text).items()}
