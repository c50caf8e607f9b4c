"""A chat model behind an HTTP endpoint."""

from collections.abc import AsyncGenerator, Generator, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from hafiza.core.json import digest
from hafiza.core.messages import Message, text_of
from hafiza.models.endpoint import Endpoint
from hafiza.models.protocols import EndpointError
from hafiza.protocols.chat_completions import CHAT_COMPLETIONS
from hafiza.protocols.codec import Codec, malformed
from hafiza.protocols.completion import Completion
from hafiza.protocols.events import EventReader, Object, is_stream, parse
from hafiza.protocols.reasoning import after_refusal


class RemoteModel:
    """It takes OpenAI-format messages in any protocol. `betas` are headers that switch features on."""

    def __init__(
        self, name: str, endpoint: Endpoint, codec: Codec = CHAT_COMPLETIONS, betas: Mapping[str, str] = {}
    ) -> None:
        self.name = name
        self.identity = f"{name}@{endpoint.identity}" + (f"#{digest(betas)[:12]}" if betas else "")
        self._endpoint, self._codec, self._betas = endpoint, codec, betas

    def generate(
        self, messages: Sequence[Message], parameters: Mapping[str, Any], *, stream: bool
    ) -> Generator[str | Completion, None, None]:
        body = self._body(messages, parameters, stream)
        try:
            with self._endpoint.post(self._codec.path, body, self._betas) as response:
                reply = _Reply(self._codec, response.headers, stream)
                for received in response.iter_bytes():
                    yield from reply.feed(received)
                ending = reply.end()
        except EndpointError as error:
            yield from self.generate(_second_try(messages, error), parameters, stream=stream)
        else:
            yield from ending

    async def agenerate(
        self, messages: Sequence[Message], parameters: Mapping[str, Any], *, stream: bool
    ) -> AsyncGenerator[str | Completion, None]:
        body = self._body(messages, parameters, stream)
        try:
            async with self._endpoint.apost(self._codec.path, body, self._betas) as response:
                reply = _Reply(self._codec, response.headers, stream)
                async for received in response.aiter_bytes():
                    for text in reply.feed(received):
                        yield text
                ending = reply.end()
        except EndpointError as error:
            async with aclosing(
                self.agenerate(_second_try(messages, error), parameters, stream=stream)
            ) as again:
                async for item in again:
                    yield item
        else:
            for item in ending:
                yield item

    def close(self) -> None:
        self._endpoint.close()

    def _body(self, messages: Sequence[Message], parameters: Mapping[str, Any], stream: bool) -> Object:
        given = {**self._codec.counted_stream, **parameters, "stream": stream or None}
        given |= {} if stream else {"stream_options": None}
        return self._codec.render(self.name, messages, {k: v for k, v in given.items() if v is not None}, {})


def _second_try(messages: Sequence[Message], error: EndpointError) -> list[Message]:
    if bare := after_refusal(messages, error.status or 0, str(error)):
        return bare
    raise error


class _Reply:
    def __init__(self, codec: Codec, headers: Mapping[str, str], stream: bool) -> None:
        self._codec, self._stream = codec, stream
        self._streamed = is_stream(headers.get("content-type", ""), asked=stream)
        self._events, self._whole = EventReader(), codec.accumulator()
        self._body = bytearray()

    def feed(self, received: bytes) -> Iterator[str]:
        if not self._streamed:
            self._body += received
            return
        for data in self._events.feed(received):
            if (text := self._whole.add(parse(data)).text) and self._stream:
                yield text

    def end(self) -> list[str | Completion]:
        if self._streamed:
            # The last event may lack its blank line.
            return [*self.feed(b"\n\n"), self._codec.completion(self._whole.response())]
        completion = self._codec.completion(parse(bytes(self._body)))
        with malformed("the reply's content is neither text nor parts"):
            text = text_of(completion.message)
        return [text, completion] if self._stream and text else [completion]
