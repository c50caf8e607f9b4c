"""Documents in SQL. Those of one tenant, security scope and domain stand on one shelf."""

import secrets
from collections.abc import Sequence
from itertools import product
from typing import Any

from sqlalchemy import BigInteger, and_, bindparam, delete, insert, select, update

from hafiza.core.json import digest, from_bytes, to_bytes
from hafiza.core.limits import MAX_COUNT
from hafiza.stores.protocols.documents import Document, DocumentInfo, DocumentSet, Passage
from hafiza.stores.sql.cache import invalidate_selected
from hafiza.stores.sql.database import Database, Transaction
from hafiza.stores.sql.tables.documents import document_index, document_texts, documents, passages, shelves
from hafiza.stores.sql.withdrawals import lock_tenant

_s, _d, _p, _i = shelves.c, documents.c, passages.c, document_index.c
_shelf, _document = bindparam("shelf", type_=BigInteger), bindparam("document", type_=BigInteger)
_most = bindparam("most", type_=BigInteger)
_AUDIENCES = ("audience0", "audience1", "audience2", "audience3")

_VISIBLE = select(_s.id, _s.added, _s.removed).where(_s.audience.in_([bindparam(n) for n in _AUDIENCES]))
_SHELVE = (
    update(shelves)
    .where(_s.audience == bindparam("hashed"))
    .values(added=_s.added + 1)
    .returning(_s.id, _s.added)
)
_UNSHELVE = update(shelves).where(_s.id == _shelf).values(removed=_s.removed + 1)
_DROP_IF_EMPTY = delete(shelves).where(_s.id == _shelf, _s.added == _s.removed)

_OF_TENANT = _d.tenant == bindparam("in_tenant")
_NAMED = and_(_OF_TENANT, _d.name == bindparam("called"))
_INFO = select(
    _d.name, _d.tenant, _d.security, _d.domain, _d.created, _d.updated, _d.characters, _d.passage_count
)
_LIST = _INFO.where(_OF_TENANT).order_by(_d.name).limit(_most).offset(bindparam("skipped", type_=BigInteger))
_GET = _INFO.add_columns(document_texts.c.body).join_from(documents, document_texts).where(_NAMED)
_FIND = select(_d.id, _d.shelf_id, _d.created, _d.version).where(_NAMED)
_REMOVE = delete(documents).where(_d.id == _document)

_ON_SHELF = _d.shelf_id == _shelf
_ORDINALS = select(_d.ordinal).where(_ON_SHELF)
_INDEXES = (
    select(_d.ordinal, _i.embedder, _i.body)
    .join_from(documents, document_index)
    .where(_ON_SHELF, _d.ordinal > bindparam("above"), _d.ordinal <= bindparam("up_to"))
    .order_by(_d.ordinal)
)
_AT = and_(_ON_SHELF, _d.ordinal == bindparam("at_ordinal"))
_PASSAGES = (
    select(_d.name, _p.body, _p.heading, _p.continues)
    .join_from(documents, passages)
    .where(_AT, _p.place >= bindparam("low"), _p.place < bindparam("high"))
    .order_by(_p.place)
)
_REINDEX = (
    update(document_index)
    .where(_i.document_id == select(_d.id).where(_AT).scalar_subquery())
    .values(embedder=bindparam("hashed"), body=bindparam("packed", type_=_i.body.type))
)
_ADD_SHELF, _ADD, _ADD_TEXT = insert(shelves), insert(documents), insert(document_texts)
_ADD_PASSAGE, _ADD_INDEX = insert(passages), insert(document_index)


class SqlDocuments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(
        self, document: Document, version: str, pieces: Sequence[Passage], embedder: str, index: bytes
    ) -> bool:
        tenant = document.tenant

        def work(tx: Transaction) -> bool:
            lock_tenant(tx, tenant)
            created = document.created
            for old in tx.rows(_FIND, in_tenant=tenant, called=document.name):
                if old[3] == version:
                    return False
                created = old[2]
                _remove(tx, tenant, document.name, old, "its source document changed")
            id = secrets.randbits(62)
            shelf, ordinal = _shelve(tx, document)
            tx.change(
                _ADD,
                id=id,
                shelf_id=shelf,
                ordinal=ordinal,
                tenant=tenant,
                name=document.name,
                security=document.security,
                domain=document.domain,
                created=created,
                updated=document.updated,
                characters=document.characters,
                passage_count=document.passages,
                version=version,
            )
            tx.change(_ADD_TEXT, document_id=id, body=to_bytes(document.text))
            tx.change(_ADD_INDEX, document_id=id, embedder=digest(embedder), body=index)
            tx.many(
                _ADD_PASSAGE,
                [
                    {
                        "document_id": id,
                        "place": place,
                        "continues": int(piece.continues),
                        "heading": to_bytes(piece.heading) or None,
                        "body": to_bytes(piece.text),
                    }
                    for place, piece in enumerate(pieces)
                ],
            )
            return True

        return self._database.write(work)

    def delete(self, tenant: str, name: str) -> bool:
        def work(tx: Transaction) -> bool:
            lock_tenant(tx, tenant)
            for old in tx.rows(_FIND, in_tenant=tenant, called=name):
                _remove(tx, tenant, name, old, "its source document was deleted")
                return True
            return False

        return self._database.write(work)

    def version(self, tenant: str, name: str) -> str | None:
        return next((row[3] for row in self._database.rows(_FIND, in_tenant=tenant, called=name)), None)

    def get(self, tenant: str, name: str) -> Document | None:
        for row in self._database.rows(_GET, in_tenant=tenant, called=name):
            return Document(*row[:-1], text=from_bytes(row[-1]))  # type: ignore[misc]
        return None

    def of_tenant(self, tenant: str, limit: int | None, offset: int) -> list[DocumentInfo]:
        most = MAX_COUNT if limit is None else limit
        return [
            DocumentInfo(*r) for r in self._database.rows(_LIST, in_tenant=tenant, most=most, skipped=offset)
        ]

    def shelves(self, tenant: str, security: str | None, domain: str) -> list[DocumentSet]:
        audiences = (digest(tenant, *scope) for scope in product((None, security), (None, domain)))
        rows = self._database.rows(_VISIBLE, **dict(zip(_AUDIENCES, audiences, strict=True)))
        return sorted(DocumentSet(*row) for row in rows)

    def ordinals(self, shelf: int) -> list[int]:
        return [ordinal for (ordinal,) in self._database.rows(_ORDINALS, shelf=shelf)]

    def read_index(
        self, shelf: int, embedder: str, after: int, through: int
    ) -> list[tuple[int, bytes | None]]:
        rows = self._database.rows(_INDEXES, shelf=shelf, above=after, up_to=through)
        wanted = digest(embedder)
        return [(ordinal, body if hashed == wanted else None) for ordinal, hashed, body in rows]

    def save_index(self, shelf: int, ordinal: int, embedder: str, index: bytes) -> None:
        self._database.write(
            lambda tx: tx.change(
                _REINDEX, shelf=shelf, at_ordinal=ordinal, hashed=digest(embedder), packed=index
            )
        )

    def passages(self, shelf: int, ordinal: int, start: int = 0, stop: int = MAX_COUNT) -> list[Passage]:
        rows = self._database.rows(_PASSAGES, shelf=shelf, at_ordinal=ordinal, low=start, high=stop)
        return [
            Passage(name, from_bytes(body), from_bytes(heading or b""), bool(continues))
            for name, body, heading, continues in rows
        ]


def _shelve(tx: Transaction, document: Document) -> tuple[int, int]:
    """The document's shelf, made if need be, and its ordinal there. Hold the tenant's lock."""
    audience = digest(document.tenant, document.security, document.domain)
    for shelf, ordinal in tx.rows(_SHELVE, hashed=audience):
        return shelf, ordinal
    shelf = secrets.randbits(62)
    tx.change(_ADD_SHELF, id=shelf, audience=audience, tenant=document.tenant, added=1, removed=0)
    return shelf, 1


def _remove(tx: Transaction, tenant: str, name: str, found: Sequence[Any], reason: str) -> None:
    invalidate_selected(tx, tenant, {"source": name}, reason)
    tx.change(_REMOVE, document=found[0])
    tx.change(_UNSHELVE, shelf=found[1])
    tx.change(_DROP_IF_EMPTY, shelf=found[1])
