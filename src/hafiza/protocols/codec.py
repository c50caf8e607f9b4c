"""What a wire protocol must do for the relay and for a remote model: parse, accumulate, render, error."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hafiza.core.messages import Message
from hafiza.errors import InvalidInput, ModelError
from hafiza.protocols.completion import Completion
from hafiza.protocols.events import Object, encoded, framed

OWN_ID = "_hafiza"
"""In every id that Hafiza makes up for a part of a reply, which no upstream would know."""

_PIECE = re.compile(r".{1,24}\S{0,24}", re.DOTALL)
_OPENAI_ERRORS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ParsedRequest(NamedTuple):
    """A request in OpenAI's chat format, whatever its protocol."""

    messages: list[Message]
    parameters: Object


class Step(NamedTuple):
    """What one event of a stream comes to."""

    event: Object
    """The event itself, or a mended copy for the client."""
    text: str = ""
    closing: bool = False
    """Whether it tells a client that the reply is finished, or comes after such an event."""


class Accumulator(ABC):
    """Joins the events of a streamed reply into the response that an unstreamed call would have given."""

    ended = False
    """Whether the protocol's last event has come."""

    def add(self, event: Object) -> Step:
        """Take in an event, leaving it unchanged. Raises `ModelError` if it is malformed."""
        with malformed("the stream holds a malformed chunk"):
            return self._add(event)

    def response(self) -> Object:
        """Raises `ModelError` unless the reply was finished."""
        with malformed("the stream holds a malformed chunk"):
            if (response := self._response()) is None:
                raise ModelError("the reply broke off before it was finished")
            return response

    @abstractmethod
    def _add(self, event: Object) -> Step: ...

    @abstractmethod
    def _response(self) -> Object | None: ...


class Codec(ABC):
    path: str
    """Of the route, after `/v1/`."""
    id_prefix: str
    citations_field: str
    """The field of a message in which this protocol's citations are kept."""
    terminator = b""
    """What follows the last event of a stream."""
    counted_stream: Mapping[str, Any] = {}
    """The parameters without which a stream does not say how many tokens it used."""

    def users(self, body: Object) -> list[Any]:
        """The names that a request gives its user, the most telling first."""
        return [body.get("user"), body.get("safety_identifier")]

    @abstractmethod
    def parse(self, body: Object) -> ParsedRequest:
        """Raises `InvalidInput`, naming the field."""

    @abstractmethod
    def render(
        self, model: str, messages: Sequence[Message], parameters: Mapping[str, Any], asked: Object
    ) -> Object:
        """The body of a request. `asked` is the client's own, if any, for what `parse` left out."""

    @abstractmethod
    def accumulator(self) -> Accumulator: ...

    @abstractmethod
    def completion(self, response: Object) -> Completion:
        """Raises `ModelError` if the response is of another shape, or says that it failed."""

    @abstractmethod
    def response(self, answer: Completion, asked: Object, id: str) -> Object:
        """A stored answer as a response that used no tokens."""

    @abstractmethod
    def with_message(self, response: Object, message: Message) -> Object:
        """A response that says something else."""

    @abstractmethod
    def events(self, response: Object, asked: Object) -> Iterator[Object]:
        """A whole response as a stream."""

    @abstractmethod
    def stamped(self, event: Object, fields: Object) -> Object:
        """An event whose response has other fields, such as another id. The same one if it shows none."""

    def frame(self, event: Object, data: bytes | None = None) -> bytes:
        """An event on the wire. `data` is its JSON, if that is at hand."""
        return framed(data or encoded(event), event.get("type"))

    def error(self, status: int, code: str, message: str) -> Object:
        kind = _OPENAI_ERRORS.get(status, "invalid_request_error" if status < 500 else "server_error")
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def error_event(self, status: int, code: str, message: str) -> Object:
        return self.error(status, code, message)

    def fresh_id(self) -> str:
        """Agents that keep messages by id would take a repeated one for an update of the first."""
        return self.id_prefix + secrets.token_hex(16)


def pieces(text: str) -> list[str]:
    """A stored text, cut as a model would stream it."""
    return _PIECE.findall(text)


def objects(value: object, what: str) -> list[Object]:
    """Raises `InvalidInput` unless the value is a list of JSON objects."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise InvalidInput(f"{what} must be a list of objects")
    return value


@contextmanager
def malformed(message: str) -> Iterator[None]:
    """Around code that reads what a server sent, which may have any shape."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise ModelError(message) from error
