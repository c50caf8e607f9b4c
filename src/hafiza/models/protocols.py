"""What Hafiza needs from a chat model."""

from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from typing import Any, Literal, Protocol

from hafiza.errors import ModelError
from hafiza.protocols.completion import Completion


class EndpointError(ModelError):
    """A call to an endpoint timed out, lost its connection, or got an HTTP `status` or an unusable reply."""

    def __init__(
        self,
        message: str,
        kind: Literal["timeout", "connection", "status", "reply"] = "status",
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind, self.status = kind, status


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
