"""Responses that a later request may name. Hafiza keeps them itself, as the upstream never sees a hit.

A response outside a session keeps its own input and output, and the ids of those before it. One in a session
keeps only where its answer is in the log, so that it goes when that does.
"""

import time
from collections import Counter
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import msgspec

from hafiza.access.keyed import KeyedMemory
from hafiza.context.facts.forgetting import Hider
from hafiza.core.json import digest, dumps, loads, without
from hafiza.core.limits import MAX_COUNT
from hafiza.core.messages import Message
from hafiza.errors import InvalidInput, NotFound, Unsupported
from hafiza.gateway.request import ChatRequest
from hafiza.gateway.response_writer import ResponseWriter
from hafiza.memory import Memory
from hafiza.protocols.completion import Completion
from hafiza.protocols.events import Object
from hafiza.protocols.items import Item, as_items, items_of, messages_of
from hafiza.protocols.parts import calls_of
from hafiza.protocols.reasoning import answer_text, without_reasoning
from hafiza.protocols.responses import RESPONSES, for_upstream, input_items, response_of
from hafiza.sessions.caller import Caller
from hafiza.sessions.groups import Logged
from hafiza.stores.protocols.responses import ResponseRow
from hafiza.turn.state import Turn

# As long as OpenAI keeps its own.
_LIFE_SECONDS = 30 * 86400
_EARLIER_IDS = 64
_RECENT_MESSAGES = 32


class _Record(msgspec.Struct, frozen=True):
    user: str | None
    security: str | None
    claimed: bool
    model: str
    expires: float
    """When the first part of its history does."""
    at: float
    """When its request came."""
    items: dict[str, tuple[str, int]]
    """For the id of each item of the output: its type, and its place among those of that type."""
    earlier: list[str] = []
    """The ids of some responses before it, the latest last."""
    input: list[Item] = []
    output: list[Item] = []
    session: str | None = None
    answer: str | None = None
    """A hash of the answer in that session."""
    seq: int | None = None
    """Its number there, unless an identical request logged it."""


class StoredResponses:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.store = ResponseWriter(memory.responses) if memory.responses else None

    def close(self) -> None:
        if self.store:
            self.store.close()

    def open(self, memory: KeyedMemory, request: ChatRequest) -> "Chain":
        """Raises `NotFound` if the request names a response or an item that its key cannot reach."""
        return Chain(self, memory, request)

    def get(self, caller: Caller, id: str) -> Object:
        reader = _Reader(self, caller)
        (record,) = reader.records([id])
        response = RESPONSES.response(Completion({"role": "assistant"}), {"model": record.model}, id)
        output = record.output or RESPONSES.with_message(response, reader.turn(record)[0][-1])["output"]
        return without(response, "usage") | {"output": output}

    def delete(self, caller: Caller, id: str) -> Object:
        (record,) = _Reader(self, caller).records([id])
        owner = replace(caller, user=record.user, claimed=record.claimed)
        if store := self.store:
            store.remove(
                caller.tenant, [_key(caller, id), *(_item_key(owner, item) for item in record.items)]
            )
        return {"id": id, "object": "response", "deleted": True}


class Chain:
    """One request's place among responses. `request` has all that it named written out."""

    def __init__(self, responses: StoredResponses, keyed: KeyedMemory, request: ChatRequest) -> None:
        self._store = store = responses.store
        self.previous = previous = request.body.get("previous_response_id") or None
        if not isinstance(previous, str | None):
            raise InvalidInput("previous_response_id must be a string")
        self.is_kept = bool(store) and request.body.get("store") is not False and not request.no_store
        self._begun = store.begin(request.caller.tenant) if store and self.is_kept else 0
        self._at = time.time()
        self._last: _Record | None = None
        self._history: list[Item] = []
        if previous and (store or request.session is None):
            request = self._continued(responses, keyed, request, previous)
        given = input_items(request.body)
        self._input = _Reader(responses, request.caller).written_out(given)
        items = for_upstream([*self._history, *self._input])
        if previous or items != given:
            request = replace(request, body=without(request.body, "previous_response_id") | {"input": items})
        self.request = request

    def add(self, id: str, response: Object, message: Message, turn: Turn, *, soon: bool) -> None:
        if not (self._store and self.is_kept):
            return
        caller, output, last = self.request.caller, response["output"], self._last
        life = min(caller.ttl or _LIFE_SECONDS, _LIFE_SECONDS)
        expires = time.time() + life
        owner, model = (caller.user, caller.security, caller.claimed), self.request.body["model"]
        record = _Record(*owner, model, expires, self._at, _places(output))
        if session := turn.request.session:
            seq = turn.logged[-1] if turn.logged else None
            record = msgspec.structs.replace(record, session=session.id, answer=_signature(message), seq=seq)
        elif turn.messages != list(turn.request.messages):
            # What an advisor has taken out must not be kept.
            instructed = self.request.body.get("instructions") and turn.messages[0]["role"] == "system"
            advised = items_of(turn.messages[1:] if instructed else turn.messages)
            record = msgspec.structs.replace(record, input=advised, output=output)
        elif last and self.previous and last.expires > expires - life / 2:
            earlier = [*last.earlier[1 - _EARLIER_IDS :], self.previous]
            record = msgspec.structs.replace(
                record, input=self._input, output=output, earlier=earlier, expires=min(last.expires, expires)
            )
        else:
            # A long conversation outlives its first responses, so now and then one takes all of it along.
            record = msgspec.structs.replace(record, input=[*self._history, *self._input], output=output)
        bodies = {_item_key(caller, item): dumps(id) for item in record.items if response_of(item) != id}
        bodies[_key(caller, id)] = dumps(msgspec.structs.asdict(record))
        rows = [ResponseRow(key, caller.user, body, expires, self._begun) for key, body in bodies.items()]
        (self._store.add_soon if soon else self._store.add)(caller.tenant, rows)

    def _continued(
        self, responses: StoredResponses, keyed: KeyedMemory, request: ChatRequest, previous: str
    ) -> ChatRequest:
        """The request as a turn of the same user and session."""
        reader = _Reader(responses, request.caller)
        records = reader.records([previous])
        last = self._last = records[0]
        caller = replace(request.caller, user=last.user, claimed=keyed.caller(last.user).claimed)
        if last.session is None:
            while records[0].earlier:
                records[:0] = reader.records(records[0].earlier)
            turns = [(record.at, [*record.input, *record.output]) for record in records]
            self._history = _unforgotten(turns, responses.memory.hider(caller.tenant, last.user))
        elif request.session not in (None, last.session):
            raise InvalidInput("previous_response_id names a response of another session")
        else:
            # Sent again, an older turn shows where the client has gone back to.
            messages, is_latest = reader.turn(last)
            self._history = [] if is_latest else items_of(messages)
        return replace(request, caller=caller, session=last.session or request.session)


class _Reader:
    """Reads what one caller may reach. Anything else is not found, so that an id tells nothing."""

    def __init__(self, responses: StoredResponses, caller: Caller) -> None:
        self._memory, self._store, self._caller = responses.memory, responses.store, caller
        self._logs: dict[tuple[str, int], tuple[list[Message], dict[object, int]]] = {}

    def records(self, ids: list[str]) -> list[_Record]:
        found = self._find({id: _key(self._caller, id) for id in ids}, "response")
        records = [msgspec.convert(found[id], _Record) for id in ids]
        for id, record in zip(ids, records, strict=True):
            if not self._reaches(record):
                raise _not_found("response", id)
        return records

    def turn(self, record: _Record) -> tuple[list[Message], bool]:
        """A response's answer in the log, after what it answers; and whether nothing has followed it."""
        for limit in (_RECENT_MESSAGES, MAX_COUNT):
            log, places = self._log(record, limit)
            place = places.get((record.seq, record.answer) if record.seq else record.answer)
            if place is not None and (place or len(log) < limit):
                start = next((at + 1 for at in range(place - 1, -1, -1) if log[at]["role"] == "assistant"), 0)
                return log[start : place + 1], place == len(log) - 1
        raise NotFound("the response is no longer in its session")

    def written_out(self, items: list[Item]) -> list[Item]:
        """With each `item_reference` replaced by the item."""
        ids = [str(item.get("id")) for item in items if _is_reference(item)]
        if not ids:
            return items
        owners = {id: response for id in ids if (response := response_of(id))}
        owners |= self._find({id: _item_key(self._caller, id) for id in ids if id not in owners}, "item")
        responses = list(dict.fromkeys(owners.values()))
        records = dict(zip(responses, self.records(responses), strict=True))
        hider = cache(partial(self._memory.hider, self._caller.tenant))
        outputs = {
            id: _unforgotten([(record.at, record.output)], hider(record.user))
            for id, record in records.items()
        }

        def named(id: str) -> list[Item]:
            record = records[owners[id]]
            if id not in record.items:
                raise _not_found("item", id)
            kind, place = record.items[id]
            output = outputs[owners[id]] or as_items(self.turn(record)[0][-1])
            return [item for item in output if item.get("type", "message") == kind][place : place + 1]

        return [
            one for item in items for one in (named(str(item.get("id"))) if _is_reference(item) else [item])
        ]

    def _reaches(self, record: _Record) -> bool:
        caller = self._caller
        vouched = caller.rights is None or caller.rights.vouched
        return (
            record.security == caller.security
            and caller.user in (None, record.user)
            and (vouched or record.claimed or record.user is None)
        )

    def _find(self, keys: dict[str, str], what: str) -> Object:
        if (store := self._store) is None:
            raise Unsupported(f"Redis alone keeps no earlier {what}: use X-Hafiza-Session, or a SQL database")
        found = store.find(self._caller.tenant, list(keys.values()))
        for id, key in keys.items():
            if key not in found:
                raise _not_found(what, id)
        return {id: loads(found[key]) for id, key in keys.items()}

    def _log(self, record: _Record, limit: int) -> tuple[list[Message], dict[object, int]]:
        name = record.session or ""
        if (name, limit) not in self._logs:
            session = self._memory.session_for(name, replace(self._caller, user=record.user))
            page, places = session.page(before=MAX_COUNT, limit=limit), dict[object, int]()
            for at, logged in enumerate(page):
                if logged.message["role"] == "assistant":
                    answer = _signature(logged.message)
                    places[answer] = places[logged.seq, answer] = at
            self._logs[name, limit] = [logged.message for logged in page], places
        return self._logs[name, limit]


def _unforgotten(turns: list[tuple[float, list[Item]]], hider: Hider) -> list[Item]:
    """The items of turns, each given with its time, without the facts that have been forgotten since."""
    said = [items for _, items in turns]
    if hider:
        logs = [[Logged(0, at, message) for message in messages_of(items)] for at, items in turns]
        shown = hider.messages(item for log in logs for item in log)
        for place, log in enumerate(logs):
            if (kept := list(islice(shown, len(log)))) != log:
                # Encrypted reasoning may hold the fact too.
                said[place] = items_of([without_reasoning(item.message) for item in kept])
    return [item for items in said for item in items]


def _not_found(what: str, id: str) -> NotFound:
    return NotFound(f"there is no {what} {id!r:.80}: it was not stored, is gone, or is someone else's")


def _is_reference(item: Item) -> bool:
    return item.get("type") == "item_reference" or item.keys() == {"id"}


def _key(caller: Caller, id: str) -> str:
    return digest(caller.tenant, id)


def _item_key(caller: Caller, id: str) -> str:
    """The upstream gives items their ids, and those who share a call get the same."""
    return digest(caller.tenant, caller.security, caller.user, caller.claimed, id)


def _signature(message: Message) -> str:
    return digest(answer_text(message), calls_of(message))


def _places(output: list[Item]) -> dict[str, tuple[str, int]]:
    seen: Counter[str] = Counter()
    places = {}
    for item in output:
        kind = str(item.get("type", "message"))
        if isinstance(item.get("id"), str):
            places[item["id"]] = kind, seen[kind]
        seen[kind] += 1
    return places
