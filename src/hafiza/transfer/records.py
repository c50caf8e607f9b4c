"""From a row or a JSON value of any source to messages with their session."""

import re
from collections import Counter
from typing import Any

from hafiza.core.limits import checked_name
from hafiza.core.messages import Message, encode
from hafiza.errors import InvalidInput
from hafiza.stores.protocols.sessions import SessionScope
from hafiza.transfer.export_format import Derived, DocumentLine, SessionLine, UserLine, exported_line
from hafiza.transfer.formats import calls, chatgpt, claude, librechat, sharegpt
from hafiza.transfer.formats.conversation import EMPTY, Call, Conversation, Omission
from hafiza.transfer.messages import (
    ENVELOPE,
    MESSAGE_COLUMNS,
    by_model,
    from_columns,
    from_json,
    has_content,
    is_message,
    openai_message,
    with_model,
    written_time,
)
from hafiza.transfer.names import by_bare_name, fields_of, holds_json_messages, is_librechat
from hafiza.transfer.pieces import BranchRow, Piece, Repeated, SessionDetails
from hafiza.transfer.times import TimeReader, Timestamp

Item = Piece | BranchRow | DocumentLine | UserLine

_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")
_PLACES_NAMED = 5


class RecordParser:
    """Every method raises `InvalidInput` for a value that it cannot use. `where` names the value's place."""

    def __init__(self, times: TimeReader) -> None:
        self._times = times
        self.unused: set[str] = set()
        """The columns and fields that were left out."""
        self.left_out: Counter[Omission] = Counter()
        self.empty_at: list[str] = []
        """The first few places that had a message with no content."""

    def row(self, cells: dict[str, Any], where: str) -> Item:
        """A table's row. Unlike a JSON message's other fields, its other columns are left out."""
        names = tuple(cells)
        if is_librechat(names):
            return _branch_row(cells)
        fields = fields_of(names)
        if "role" in fields and "content" in fields:
            message = from_columns(cells, fields)
        elif holds_json_messages(names):
            message = from_json(cells[fields["content"]])
        elif calls.is_record(cells):
            return self._call(cells, where)
        else:
            return self._exchange(cells, fields, where)
        self.unused.update(cells.keys() - fields.values() - {"id", *MESSAGE_COLUMNS})
        said = self._kept([(self._time(cells, fields, where), with_model(message, cells, fields))], where)
        return self._piece(cells, fields, said, per_message=True)

    def value(self, value: object, where: str, session: str | None = None) -> list[Item]:
        """A JSON message, chat, question with its answer, record of another program, or line of an export."""
        if isinstance(value, list):
            value = {"messages": value}
        if not isinstance(value, dict):
            raise InvalidInput(f"expected a message or a chat, and found {value!r:.40}")
        if "role" not in value and (items := self._of_known_program(value, where)):
            return items
        if turns := "role" not in value and "messages" not in value and sharegpt.turns_field(value):
            value = sharegpt.as_chat(value, turns)
        fields = fields_of(tuple(value))
        if "messages" not in value and is_message(value, fields):
            piece = self.message(value, where, loose=True)
        elif "messages" in value or "request" in value:
            piece = self._chat(value, fields, where)
        elif holds_json_messages(tuple(value)):
            return [self.row(value, where)]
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

    def message(self, value: object, where: str, *, loose: bool = False) -> Piece:
        """Its time is taken out, and if it is `loose`, what names its session. The rest stays in it."""
        written, message = openai_message(value, loose=loose)
        assert isinstance(value, dict)
        said = self._kept([(self._read_time(written, where), message)], where)
        return (
            self._piece(value, fields_of(tuple(value)), said, per_message=True)
            if loose
            else Piece(_encoded(said))
        )

    def conversation(self, found: Conversation, where: str) -> Piece:
        """A message with no time of its own takes that of the one before."""
        at, timed = self._read_time(found.at, where), []
        for written, message in found.messages:
            timed.append((at := self._read_time(written, where) or at, message))
        said = self._kept(timed, where)
        piece = Piece(
            _encoded(said, numbered=True), _name("session", found.session), whole=True, call=found.call
        )
        piece.user, piece.account = _name("user", found.user), _name("account", found.account)
        if said and (piece.session or piece.call):
            piece.repeated = Repeated.among([message for _, message in said])
        self.left_out += found.left_out
        return piece

    def _of_known_program(self, value: dict[str, Any], where: str) -> list[Item]:
        if "hafiza" in value:
            line = exported_line(value)
            return [_exported_session(line) if isinstance(line, SessionLine) else line]
        if is_librechat(tuple(value)):
            return [_branch_row(value)]
        if "mapping" in value:
            return [self.conversation(chatgpt.conversation(value), where)]
        if "chat_messages" in value:
            return [self.conversation(claude.conversation(value), where)]
        if librechat.is_export(value):
            return [self.conversation(librechat.conversation(value), where)]
        return [self._call(record, where) for record in calls.records_in(value)]

    def _call(self, record: dict[str, Any], where: str) -> Piece:
        return self._placed(self.conversation(calls.conversation(record), where), record)

    def _placed(self, piece: Piece, value: dict[str, Any]) -> Piece:
        """With the tenant and the label that a record names."""
        fields = {what: name for what, name in fields_of(tuple(value)).items() if what in ("tenant", "label")}
        named = self._piece(value, fields, [])
        piece.tenant, piece.label = named.tenant, named.label
        return piece

    def _named(self, value: dict[str, Any], where: str) -> list[Item]:
        """An object of sessions by id, or one that only wraps a list."""
        items = []
        for name, held in value.items():
            for number, item in enumerate(held if isinstance(held, list) else [held], 1):
                is_chat = isinstance(held, list) and not (
                    isinstance(item, dict) and is_message(item, fields_of(tuple(item)))
                )
                try:
                    items += self.value(item, where, None if is_chat else checked_name("session id", name))
                except InvalidInput as error:
                    raise InvalidInput(f"{name!r:.40}, item {number}: {error}") from None
        return items

    def _chat(self, value: dict[str, Any], fields: dict[str, str], where: str) -> Piece:
        """Messages, and in a log of calls the reply that they got."""
        request = value if "messages" in value else value["request"]
        if not isinstance(request, dict) or not isinstance(messages := request.get("messages"), list):
            raise InvalidInput("messages must be a list")
        used = {"messages", "request", "id", *(fields.get(name) for name in ENVELOPE)}
        match value:
            case {"response": {"choices": [{"message": reply}, *_]}} | {"choices": [{"message": reply}, *_]}:
                messages, used = [*messages, reply], used | {"response", "choices"}
            case _ if isinstance(answer := value.get(fields.get("answer", "")), str):
                messages = [*messages, {"role": "assistant", "content": answer}]
                used.add(fields["answer"])
        is_call = request is not value or len(messages) > len(request["messages"])
        named = {what: value[fields[what]] for what in ("session", "user", "model") if what in fields}
        found = Conversation(
            session=_name("session", named.get("session")) or (None if is_call else value.get("id")),
            user=named.get("user") or request.get("user"),
            at=written_time(value, fields),
            call=Call(calls.shaping(request)) if is_call else None,
        )
        for number, one in enumerate(messages, 1):
            try:
                written, message = openai_message(one, loose=False)
            except InvalidInput as error:
                raise InvalidInput(f"message {number}: {error}") from None
            found.messages.append((written, by_model(message, named.get("model") or request.get("model"))))
        self.unused.update(value.keys() - used)
        return self._placed(self.conversation(found, where), value)

    def _exchange(self, cells: dict[str, Any], fields: dict[str, str], where: str) -> Piece:
        at, said = self._time(cells, fields, where), []
        for name, role in (("question", "user"), ("answer", "assistant")):
            text = cells.get(fields.get(name, ""))
            if isinstance(text, list | dict):
                raise InvalidInput(f"the {name} must be text")
            message = {"role": role, "content": "" if text is None else str(text)}
            said.append((at, with_model(message, cells, fields)))
        if has_content(said[1][1]) and not has_content(said[0][1]):
            raise InvalidInput("the question is empty")
        self.unused.update(cells.keys() - fields.values() - {"id"})
        piece = self._piece(cells, fields, self._kept(said, where))
        piece.whole = True
        return piece

    def _kept(
        self, said: list[tuple[Timestamp | None, Message]], where: str
    ) -> list[tuple[Timestamp | None, Message]]:
        kept = [one for one in said if has_content(one[1])]
        if len(kept) < len(said):
            self.left_out[EMPTY] += len(said) - len(kept)
            self.empty_at += [where] if len(self.empty_at) < _PLACES_NAMED else []
        return kept

    def _time(self, cells: dict[str, Any], fields: dict[str, str], where: str) -> Timestamp | None:
        return self._read_time(written_time(cells, fields), where)

    def _read_time(self, written: object, where: str) -> Timestamp | None:
        if written is None or (isinstance(written, str) and not written.strip()):
            return None
        return self._times.read(written, where)

    def _piece(
        self,
        cells: dict[str, Any],
        fields: dict[str, str],
        said: list[tuple[Timestamp | None, Message]],
        *,
        per_message: bool = False,
    ) -> Piece:
        piece = Piece(_encoded(said))
        for what in ("session", "tenant", "user", "label"):
            if what in fields:
                setattr(piece, what, _name(what, cells[fields[what]]))
        if piece.label:  # only a replay reads it
            self.unused.add(fields["label"])
        # Among rows that name their session or tenant, one that does not could be anybody's.
        for what in ("session", "tenant") if per_message else ("tenant",):
            if what in fields and getattr(piece, what) is None:
                raise InvalidInput(f"{fields[what]} is empty")
        return piece


def _encoded(
    said: list[tuple[Timestamp | None, Message]], *, numbered: bool = False
) -> list[tuple[Timestamp | None, bytes]]:
    rows = []
    for at, message in said:
        try:
            rows.append((at, encode(message)))
        except InvalidInput as error:
            raise type(error)(f"message {len(rows) + 1}: {error}" if numbered else str(error)) from None
    return rows


def _name(what: str, value: object) -> str | None:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, int | str):
        value = str(value).strip() or None
    # Different ids would come out as one.
    if isinstance(value, str) and _ROUNDED.fullmatch(value):
        raise InvalidInput(f"a spreadsheet has rounded the {what} to {value}: format that column as text")
    return None if value is None else checked_name(what, value)


def _branch_row(cells: dict[str, Any]) -> BranchRow:
    return BranchRow(_name("session", by_bare_name(cells).get("conversationid")) or "", cells)


def _exported_session(line: SessionLine) -> Piece:
    derived = Derived(**{name: getattr(line, name) for name in Derived.__struct_fields__})
    return Piece(
        [(Timestamp(at, at), encode(message)) for at, message in zip(line.times, line.messages, strict=True)],
        session=line.session,
        tenant=line.tenant,
        user=line.user,
        details=SessionDetails(
            line.ttl,
            line.expires,
            line.created,
            line.updated,
            SessionScope(line.security, line.bound, line.claimed),
        ),
        derived=derived if derived.summaries or derived.picked else None,
    )
