"""Joining the pieces of a streamed reply, in time that is linear in their number."""

from typing import Any

from hafiza.core.json import loads, to_bytes
from hafiza.protocols.events import Object

# These name a thing instead of continuing it, and some servers repeat them in every chunk.
_WHOLE = frozenset({"role", "id", "type", "name", "format", "finish_reason", "stop_reason"})


class _Text(list[str]):
    """The pieces of a string, joined once at the end."""


class _Parts(list[Object]):
    """Content that comes as strings, as lists of parts, or as both by turns."""

    def add(self, content: str | list[Object]) -> None:
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if self and part.get("type") == self[-1].get("type") in ("text", "thinking"):
                merge(self[-1], part)
            elif part.get("text") != "" or not self:
                self.append(merge({}, part))


class Indexed:
    """A list whose items arrive in pieces, each marked with an `index` that cannot always be trusted."""

    def __init__(self) -> None:
        self.items: list[Object] = []
        self._places: dict[object, int] = {}
        self._places_by_id: dict[object, int] = {}

    def add(self, piece: Object) -> int:
        """Returns the place of the item that the piece belongs to."""
        index, id = piece.get("index"), piece.get("id") or None
        place = self._places.get(index) if index is not None else len(self.items) - 1
        if index is None or (place is not None and self.items[place].get("id") != id):
            place = self._places_by_id.get(id, place) if id else place
        if place is None or place < 0 or _starts_another(piece, self.items[place]):
            place = len(self.items)
            self.items.append({})
        self._places[index] = self._places_by_id[id] = place
        merge(self.items[place], piece)
        return place


def _starts_another(piece: Object, item: Object) -> bool:
    """Some servers give every parallel call the same index, or none, and some of those give no id."""
    if piece.get("type") and item.get("type") and piece["type"] != item["type"]:
        return True
    function, earlier = piece.get("function") or {}, item.get("function") or {}
    if not function.get("name") or not earlier.get("name"):
        return False
    if function["name"] != earlier["name"] or (piece.get("id") and piece["id"] != item.get("id")):
        return True
    if not str(function.get("arguments")).startswith("{"):
        return False
    try:
        return isinstance(loads(to_bytes(settled(earlier.get("arguments", "")))), dict)
    except ValueError:
        return False


def merge(whole: Object, piece: Object) -> Object:
    """Add a piece to the whole, leaving the piece unchanged. Raises `TypeError` if a field changes kind."""
    for key, value in piece.items():
        if value is None or value == []:
            continue
        if key in _WHOLE:
            whole[key] = value or whole.get(key, value)
        elif key == "content" and (isinstance(value, str) or "type" in value[0]):
            _held(whole, key, _Parts).add(value)
        elif isinstance(value, str):
            _held(whole, key, _Text).append(value)
        elif isinstance(value, dict):
            merge(_held(whole, key, dict), value)
        elif key == "thinking" and isinstance(value, list):
            _held(whole, key, _Parts).add(value)
        elif isinstance(value, list) and isinstance(value[0], dict) and "index" in value[0]:
            for item in value:
                _held(whole, key, Indexed).add(item)
        elif isinstance(value, list):
            _held(whole, key, list).extend(value)
        else:
            whole[key] = value
    return whole


def _held(whole: Object, key: str, kind: type) -> Any:
    if key not in whole:
        whole[key] = kind()
    if type(whole[key]) is not kind:
        raise TypeError(f"{key} changes its kind")
    return whole[key]


def settled(value: Any, key: str | None = None) -> Any:
    """What `merge` has gathered, as plain JSON values."""
    if isinstance(value, _Text):
        # A server that cuts text by UTF-16 units can send the halves of an emoji in two chunks.
        return "".join(value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if isinstance(value, _Parts):
        parts = [settled(part) for part in value]
        if key == "content" and len(parts) == 1 and parts[0].keys() == {"type", "text"}:
            return parts[0]["text"]
        return [part for part in parts if part.get("text") != ""]
    if isinstance(value, Indexed):
        return [settled(item) for item in value.items]
    if isinstance(value, dict):
        return {name: settled(item, name) for name, item in value.items()}
    return value
