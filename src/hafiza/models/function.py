"""A chat model made from a callable, plain or async."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from hafiza.errors import ModelError
from hafiza.models.blocking import BlockingModel
from hafiza.protocols.completion import Completion


class FunctionModel(BlockingModel):
    """The function takes messages, and gives text, an assistant message or an iterator of text."""

    def __init__(self, function: Callable[[list[dict[str, Any]]], Any], identity: str | None) -> None:
        self._function = function
        self.name = identity or str(getattr(function, "__name__", type(function).__name__))
        self.identity = f"callable:{identity or os.urandom(16).hex()}"

    def _reply(
        self, messages: Sequence[dict[str, Any]], parameters: Mapping[str, Any], stream: bool
    ) -> Generator[str | Completion, None, None]:
        # A copy, so that a function which edits its messages does not edit what gets stored.
        result = self._function(deepcopy(list(messages)))
        if isinstance(result, Awaitable):
            result = self._wait(result)
        if isinstance(result, Mapping):
            message = {"role": "assistant", "content": None, **result}
            if message["role"] != "assistant" or not result.keys() & {"content", "tool_calls", "refusal"}:
                raise ModelError(f"the model {self.name} returned a dict that is not an assistant message")
            if isinstance(message["content"], str):
                yield message["content"]
            yield Completion(message, "tool_calls" if message.get("tool_calls") else "stop")
            return
        pieces = []
        for piece in self._pieces(result):
            if not isinstance(piece, str):
                raise ModelError(
                    f"the model {self.name} gave {type(piece).__name__}, "
                    "and not text, an assistant message or an iterator of text"
                )
            pieces.append(piece)
            yield piece
        yield Completion({"role": "assistant", "content": "".join(pieces)})

    def _pieces(self, result: object) -> Iterator[object]:
        if isinstance(result, Iterator):
            yield from result
        elif isinstance(result, AsyncIterator):
            # Left unfinished, it is closed by the loop that ran it.
            end = object()
            while (piece := self._wait(anext(result, end))) is not end:
                yield piece
        else:
            yield result
