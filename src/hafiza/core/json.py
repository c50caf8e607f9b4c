"""JSON and text in the form that every store keeps exactly, and hashes of them."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import msgspec

from hafiza.core.limits import MAX_NESTING
from hafiza.errors import InvalidInput, LimitExceeded

_encode = msgspec.json.Encoder().encode

_encode_sorted = msgspec.json.Encoder(order="sorted").encode

_decode = msgspec.json.Decoder().decode


def to_bytes(text: str) -> bytes:
    """Any Python string, NUL and lone surrogates included, in a form that every store keeps."""
    return text.encode("utf-8", "surrogatepass")


def from_bytes(data: bytes) -> str:
    return str(data, "utf-8", "surrogatepass")


def dumps(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:  # a lone surrogate, which only the standard library carries
        return to_bytes(json.dumps(value, ensure_ascii=False))


def loads(data: bytes) -> Any:
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return json.loads(data)


def digest(*values: object) -> str:
    """A hash of JSON values that does not depend on the order of their keys."""
    try:
        data = _encode_sorted(values)
    except UnicodeEncodeError:
        data = json.dumps(values, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:32]


def without(value: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: item for name, item in value.items() if name not in names}


def check_json(value: object, what: str, depth: int = MAX_NESTING) -> None:
    """Refuse what JSON would not give back unchanged."""
    if value is None or isinstance(value, (str, int)):
        return
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InvalidInput(f"{what} holds {value}, which JSON cannot")
    elif not isinstance(value, (dict, list)):
        raise InvalidInput(f"{what} holds a {type(value).__name__}; only JSON values can be kept")
    elif depth == 0:
        raise LimitExceeded(f"{what} is nested deeper than {MAX_NESTING} levels")
    elif isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise InvalidInput(f"{what} has a key that is not a string")
            if type(item) is not str:  # most are, and a call costs more than this test
                check_json(item, what, depth - 1)
    else:
        for item in value:
            check_json(item, what, depth - 1)
