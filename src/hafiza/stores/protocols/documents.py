"""Documents and their passages, as a store keeps them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, slots=True)
class DocumentInfo:
    """`security` and `domain` are None where they do not narrow who sees it."""

    name: str
    tenant: str
    security: str | None
    domain: str | None
    created: float
    updated: float
    characters: int
    passages: int


@dataclass(frozen=True, slots=True)
class Document(DocumentInfo):
    text: str


@dataclass(frozen=True, slots=True)
class Passage:
    """A piece of a document, under its headings. `continues` if it starts inside a paragraph."""

    document: str
    text: str
    heading: str = ""
    continues: bool = False
    score: float = 0.0


class DocumentSet(NamedTuple):
    """The documents of one tenant, security scope and domain. It is equal only when they are."""

    uid: int
    added: int
    removed: int


class DocumentStore(Protocol):
    """A shelf numbers its documents as they come. One that is replaced gets a new ordinal."""

    def put(
        self, document: Document, version: str, pieces: Sequence[Passage], embedder: str, index: bytes
    ) -> bool:
        """Add it, or replace another version and withdraw the answers that cite it. False if it is there."""

    def delete(self, tenant: str, name: str) -> bool:
        """Remove it, and withdraw the answers that cite it. Returns whether there was one."""

    def version(self, tenant: str, name: str) -> str | None: ...

    def get(self, tenant: str, name: str) -> Document | None: ...

    def of_tenant(self, tenant: str, limit: int | None, offset: int) -> list[DocumentInfo]:
        """By name."""

    def shelves(self, tenant: str, security: str | None, domain: str) -> list[DocumentSet]:
        """Those that this scope can see and that hold something, sorted."""

    def ordinals(self, shelf: int) -> list[int]: ...

    def read_index(
        self, shelf: int, embedder: str, after: int, through: int
    ) -> list[tuple[int, bytes | None]]:
        """Each document's index by ordinal, ascending, or None where another embedder made it."""

    def save_index(self, shelf: int, ordinal: int, embedder: str, index: bytes) -> None:
        """Replace a document's index, unless the document is gone."""

    def passages(self, shelf: int, ordinal: int, start: int = ..., stop: int = ...) -> list[Passage]:
        """A slice of a document's passages, or all of them."""
