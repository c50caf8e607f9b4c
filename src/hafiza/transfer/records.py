"""From a row or a JSON value of any source to messages with their session."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import msgspec

from hafiza.core.limits import checked_name
from hafiza.core.messages import Message, encode
from hafiza.errors import InvalidInput
from hafiza.settings import Seconds
from hafiza.stores.protocols.sessions import MIXED, UNSCOPED, SessionScope, Summary
from hafiza.transfer.names import fields_of, role_of
from hafiza.transfer.times import Clock, Moment

FORMAT = 1
Time = Annotated[float, msgspec.Meta(ge=-62135510400, le=253402214400)]
_ENVELOPE = ("session", "tenant", "user", "time", "hour", "label")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")
_MESSAGE_FIELDS = ("name", "tool_call_id", "tool_calls")


class SessionLine(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A line of an export. A long session has several, and a summary's `through` counts across them."""

    hafiza: int = FORMAT
    tenant: str
    session: str
    user: str | None
    ttl: Seconds | None
    created: Time
    updated: Time
    expires: Time | None
    security: str | None = None
    bound: bool = False
    messages: list[Any]
    times: list[Time]
    summaries: list[Summary]


class DocumentLine(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    hafiza: int = FORMAT
    tenant: str
    document: str
    security: str | None
    domain: str | None
    created: float
    updated: float
    text: str


@dataclass(slots=True)
class Life:
    """A session's own times and scope, where its source has them."""

    ttl: float | None = None
    expires: float | None = None
    created: float | None = None
    updated: float | None = None
    scope: SessionScope = UNSCOPED


class Echo(NamedTuple):
    """A log of requests repeats the history in each: `size` messages, which hash to `history`."""

    size: int
    history: int
    everything: int
    is_request: bool


@dataclass(slots=True)
class Piece:
    """Messages of one conversation. With no `session`, those of one JSON `array` join, unless `whole`."""

    messages: list[tuple[Moment | None, bytes]]
    session: str | None = None
    array: int = 0
    whole: bool = False
    echo: Echo | None = None
    tenant: str | None = None
    user: str | None = None
    label: str | None = None
    life: Life | None = None
    summaries: list[Summary] = field(default_factory=list)


class Interpreter:
    """Every method raises `InvalidInput` for a value that it cannot use."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.unused: set[str] = set()
        """The columns and fields that were left out."""

    def row(self, cells: dict[str, Any], where: str) -> Piece:
        """A table's row. Unlike a JSON message's other fields, its other columns are left out."""
        fields = fields_of(tuple(cells))
        if "role" not in fields or "content" not in fields:
            return self._exchange(cells, fields, where)
        message = {"role": role_of(cells[fields["role"]]), "content": cells[fields["content"]]}
        if isinstance(message["content"], int | float):
            message["content"] = str(message["content"])
        message |= {name: cells[name] for name in _MESSAGE_FIELDS if cells.get(name)}
        if isinstance(calls := message.get("tool_calls"), str):
            try:
                message["tool_calls"] = msgspec.json.decode(calls)
            except (ValueError, RecursionError):
                raise InvalidInput("tool_calls is not JSON") from None
        self.unused.update(cells.keys() - fields.values() - {"id", *_MESSAGE_FIELDS})
        return self._piece(cells, fields, [(self._time(cells, fields, where), encode(message))])

    def value(self, value: object, where: str, session: str | None = None) -> list[Piece | DocumentLine]:
        """A JSON message, chat, question with its answer, or line of an export."""
        if isinstance(value, list):
            value = {"messages": value}
        if not isinstance(value, dict):
            raise InvalidInput(f"expected a message or a chat, and found {value!r:.40}")
        fields = fields_of(tuple(value))
        if "hafiza" in value:
            return [_exported(value)]
        if "messages" not in value and ("role" in fields or value.keys() >= {"type", "content"}):
            piece = self.message(value, where, loose=True)
        elif "messages" in value or "request" in value:
            piece = self._chat(value, fields, where)
        elif "question" in fields or "answer" in fields:
            piece = self._exchange(value, fields, where)
        elif value and all(isinstance(item, list | dict) for item in value.values()):
            return self._named(value, where)
        else:
            raise InvalidInput(
                f"expected role and content, messages, or question and answer; found {[*value]!r:.80}"
            )
        piece.session = piece.session or session
        return [piece]

    def _named(self, value: dict[str, Any], where: str) -> list[Piece | DocumentLine]:
        """An object of sessions by id, or one that only wraps a list."""
        pieces = []
        for name, held in value.items():
            for number, item in enumerate(held if isinstance(held, list) else [held], 1):
                is_chat = isinstance(held, list) and not (isinstance(item, dict) and "role" in item)
                try:
                    pieces += self.value(item, where, None if is_chat else checked_name("session id", name))
                except InvalidInput as error:
                    raise InvalidInput(f"{name!r:.40}, item {number}: {error}") from None
        return pieces

    def message(self, value: object, where: str, *, loose: bool = False) -> Piece:
        """Its time is taken out, and if it is `loose`, what names its session. The rest stays in it."""
        if not isinstance(value, dict):
            raise InvalidInput(f"a message must be an object, not {value!r:.40}")
        fields = fields_of(tuple(value))
        outside = {fields.get(name) for name in (_ENVELOPE if loose else ("time", "hour"))}
        if loose and isinstance(value.get("id"), int):  # a row's number
            outside.add("id")
        renamed: dict[Any, str] = {
            fields.get("role", "type"): "role",
            fields.get("content", "content"): "content",
        }
        message: Message = {
            renamed.get(key) or key: item for key, item in value.items() if key not in outside
        }
        message["role"] = role_of(message.get("role"))
        rows = [(self._time(value, fields, where), encode(message))]
        return self._piece(value, fields, rows) if loose else Piece(rows)

    def _chat(self, value: dict[str, Any], fields: dict[str, str], where: str) -> Piece:
        match value:
            case {"messages": list(messages)} | {"request": {"messages": list(messages)}}:
                pass
            case _:
                raise InvalidInput("messages must be a list")
        used = {"messages", "request", "id", *(fields.get(name) for name in _ENVELOPE)}
        match value:
            case {"response": {"choices": [{"message": reply}, *_]}} | {"choices": [{"message": reply}, *_]}:
                messages, used = [*messages, reply], used | {"response", "choices"}
            case _ if isinstance(answer := value.get(fields.get("answer", "")), str):
                messages, used = (
                    [*messages, {"role": "assistant", "content": answer}],
                    used | {fields["answer"]},
                )
        begun, rows = self._time(value, fields, where), []
        for number, message in enumerate(messages, 1):
            try:
                rows += [(at or begun, body) for at, body in self.message(message, where).messages]
            except InvalidInput as error:
                raise InvalidInput(f"message {number}: {error}") from None
        self.unused.update(value.keys() - used)
        piece = self._piece(value, fields, rows)
        piece.session, piece.whole = piece.session or _name("id", value.get("id")), True
        piece.echo = _echo(
            messages, is_request="messages" not in value or len(messages) > len(value["messages"])
        )
        if piece.echo.is_request and "session" not in fields:  # the id is the request's own
            piece.session = None
        return piece

    def _exchange(self, cells: dict[str, Any], fields: dict[str, str], where: str) -> Piece:
        at, rows = self._time(cells, fields, where), []
        for name, role in (("question", "user"), ("answer", "assistant")):
            text = cells.get(fields.get(name, ""))
            if isinstance(text, list | dict):
                raise InvalidInput(f"the {name} must be text")
            if text is not None and str(text).strip():
                rows.append((at, encode({"role": role, "content": str(text)})))
            elif name == "question":
                raise InvalidInput("the question is empty")
        self.unused.update(cells.keys() - fields.values() - {"id"})
        piece = self._piece(cells, fields, rows)
        piece.whole = True
        return piece

    def _time(self, cells: dict[str, Any], fields: dict[str, str], where: str) -> Moment | None:
        value = cells[fields["time"]] if "time" in fields else None
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        return self._clock.read(
            f"{value} {cells[fields['hour']] or ''}" if "hour" in fields else value, where
        )

    def _piece(
        self, cells: dict[str, Any], fields: dict[str, str], rows: list[tuple[Moment | None, bytes]]
    ) -> Piece:
        piece = Piece(rows)
        for what in ("session", "tenant", "user", "label"):
            if what in fields:
                setattr(piece, what, _name(what, cells[fields[what]]))
        if piece.label:  # only a replay reads it
            self.unused.add(fields["label"])
        # Among rows that name their session or tenant, one that does not could be anybody's.
        for what in ("session", "tenant") if "role" in fields else ("tenant",):
            if what in fields and getattr(piece, what) is None:
                raise InvalidInput(f"{fields[what]} is empty")
        return piece


def _echo(messages: list[Message], *, is_request: bool) -> Echo:
    # A reply is sent back without some of the fields that it came with.
    said = [(message.get("role"), str(message.get("content") or "")) for message in messages]
    size = max((number for number, (role, _) in enumerate(said[:-1], 1) if role == "assistant"), default=0)
    return Echo(size, hash(tuple(said[:size])), hash(tuple(said)), is_request)


def _name(what: str, value: object) -> str | None:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, int | str):
        value = str(value).strip() or None
    # Different ids would come out as one.
    if isinstance(value, str) and _ROUNDED.fullmatch(value):
        raise InvalidInput(f"a spreadsheet has rounded the {what} to {value}: format that column as text")
    return None if value is None else checked_name(what, value)


def _exported(value: dict[str, Any]) -> Piece | DocumentLine:
    if isinstance(version := value["hafiza"], int) and version > FORMAT:
        raise InvalidInput(f"this export has format {version}, newer than {FORMAT}: upgrade Hafiza")
    try:
        if "document" in value:
            return msgspec.convert(value, DocumentLine)
        line = msgspec.convert(value, SessionLine)
    except msgspec.ValidationError as error:
        raise InvalidInput(str(error).replace("$.", "")) from None
    if line.security not in (None, MIXED):
        checked_name("security", line.security)
    if len(line.times) != len(line.messages):
        raise InvalidInput("times must hold one number for each message")
    return Piece(
        [(Moment(at, at), encode(message)) for at, message in zip(line.times, line.messages, strict=True)],
        session=checked_name("session", line.session),
        tenant=checked_name("tenant", line.tenant),
        user=None if line.user is None else checked_name("user", line.user),
        life=Life(
            line.ttl, line.expires, line.created, line.updated, SessionScope(line.security, line.bound)
        ),
        summaries=line.summaries,
    )
