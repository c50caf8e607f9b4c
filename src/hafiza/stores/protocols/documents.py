"""Documents and their passages, as a store keeps them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol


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
    """A set numbers its documents as they come. One that is replaced gets a new ordinal."""

    def put(
        self,
        document: Document,
        pieces: Sequence[Passage],
        embedder: str,
        index: bytes,
        *,
        version: str,
        replacing: str | None,
    ) -> bool:
        """Add it in place of the version `replacing`, and withdraw the answers that cite that.

        If the stored version is another, nothing changes and the result is False.
        """

    def delete(self, tenant: str, name: str, version: str) -> bool:
        """Remove it, and withdraw the answers that cite it. False if that version is not the one stored."""

    def find(self, tenant: str, name: str) -> tuple[DocumentInfo, str] | None:
        """With its version, which stands for its text and its scope."""

    def get(self, tenant: str, name: str) -> Document | None: ...

    def of_tenant(self, tenant: str, limit: int | None, offset: int) -> list[DocumentInfo]:
        """By name."""

    def visible_sets(self, tenant: str, security: str | None, domain: str) -> list[DocumentSet]:
        """Those that this scope can see and that hold something, sorted."""

    def ordinals(self, set_uid: int) -> list[int]: ...

    def read_index(
        self, set_uid: int, embedder: str, after: int, through: int
    ) -> list[tuple[int, bytes | None]]:
        """Each document's index by ordinal, ascending, or None where this embedder has made none."""

    def save_index(self, tenant: str, set_uid: int, ordinal: int, embedder: str, index: bytes) -> None:
        """Keep this embedder's index of a document beside the others', unless the document is gone."""

    def passages(self, set_uid: int, ordinal: int, start: int = ..., stop: int = ...) -> list[Passage]:
        """A slice of a document's passages, or all of them."""
