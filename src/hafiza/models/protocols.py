"""What Hafiza needs from a chat model."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens that a model call used."""

    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


@dataclass(frozen=True, slots=True)
class Completion:
    """A finished reply: an OpenAI-format assistant message, and why the model stopped."""

    message: dict[str, Any]
    finish_reason: str = "stop"
    usage: Usage | None = None


class ChatModel(Protocol):
    """Making one loads nothing and opens nothing. Every failure is a `ModelError`."""

    @property
    def name(self) -> str:
        """What a person calls the model. It picks the tokenizer."""

    @property
    def identity(self) -> str:
        """The name with its endpoint, and no secret. Models with equal identities share cached answers."""

    def generate(
        self, messages: Sequence[dict[str, Any]], parameters: Mapping[str, Any], *, stream: bool
    ) -> Generator[str | Completion, None, None]:
        """Yield pieces of text if `stream`, and in either case one `Completion` last.

        A reply that breaks off raises instead. Closing the generator cancels the call.
        """

    def agenerate(
        self, messages: Sequence[dict[str, Any]], parameters: Mapping[str, Any], *, stream: bool
    ) -> AsyncGenerator[str | Completion, None]:
        """`generate`, without blocking the event loop."""

    def close(self) -> None: ...
