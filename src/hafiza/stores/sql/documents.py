"""Documents in SQL. Those of one tenant, security scope and domain form one set."""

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
from hafiza.stores.sql.tables.documents import (
    document_indexes,
    document_sets,
    document_texts,
    documents,
    passages,
)
from hafiza.stores.sql.withdrawals import lock_tenant

_s, _d, _p, _i = document_sets.c, documents.c, passages.c, document_indexes.c
_set, _document = bindparam("set_uid", type_=BigInteger), bindparam("document", type_=BigInteger)
_most = bindparam("most", type_=BigInteger)
_AUDIENCES = ("audience0", "audience1", "audience2", "audience3")

_VISIBLE = select(_s.id, _s.added, _s.removed).where(_s.audience.in_([bindparam(n) for n in _AUDIENCES]))
_NOTE_ADDITION = (
    update(document_sets)
    .where(_s.audience == bindparam("hashed"))
    .values(added=_s.added + 1)
    .returning(_s.id, _s.added)
)
_NOTE_REMOVAL = update(document_sets).where(_s.id == _set).values(removed=_s.removed + 1)
_DROP_IF_EMPTY = delete(document_sets).where(_s.id == _set, _s.added == _s.removed)

_OF_TENANT = _d.tenant == bindparam("in_tenant")
_NAMED = and_(_OF_TENANT, _d.name == bindparam("called"))
_INFO = select(
    _d.name, _d.tenant, _d.security, _d.domain, _d.created, _d.updated, _d.characters, _d.passage_count
)
_LIST = _INFO.where(_OF_TENANT).order_by(_d.name).limit(_most).offset(bindparam("skipped", type_=BigInteger))
_GET = _INFO.add_columns(document_texts.c.body).join_from(documents, document_texts).where(_NAMED)
_FIND = select(_d.id, _d.set_id, _d.created, _d.version).where(_NAMED)
_VERSIONED = _INFO.add_columns(_d.version).where(_NAMED)
_REMOVE = delete(documents).where(_d.id == _document)

_IN_SET = _d.set_id == _set
_ORDINALS = select(_d.ordinal).where(_IN_SET)
_BY_EMBEDDER = _i.embedder == bindparam("hashed")
_INDEXES = (
    select(_d.ordinal, _i.body)
    .outerjoin_from(documents, document_indexes, and_(_i.document_id == _d.id, _BY_EMBEDDER))
    .where(_IN_SET, _d.ordinal > bindparam("above"), _d.ordinal <= bindparam("up_to"))
    .order_by(_d.ordinal)
)
_AT = and_(_IN_SET, _d.ordinal == bindparam("at_ordinal"))
_PASSAGES = (
    select(_d.name, _p.body, _p.heading, _p.continues)
    .join_from(documents, passages)
    .where(_AT, _p.place >= bindparam("low"), _p.place < bindparam("high"))
    .order_by(_p.place)
)
_ID_AT = select(_d.id).where(_AT)
_REMOVE_INDEX = delete(document_indexes).where(_i.document_id == _document, _BY_EMBEDDER)
_ADD_SET, _ADD, _ADD_TEXT = insert(document_sets), insert(documents), insert(document_texts)
_ADD_PASSAGE, _ADD_INDEX = insert(passages), insert(document_indexes)


class SqlDocuments:
    def __init__(self, database: Database) -> None:
        self._database = database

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
        tenant = document.tenant

        def work(tx: Transaction) -> bool:
            lock_tenant(tx, tenant)
            old = next(iter(tx.rows(_FIND, in_tenant=tenant, called=document.name)), None)
            if (old[3] if old else None) != replacing:
                return False
            if old:
                _remove(tx, tenant, document.name, old, "its source document changed")
            id = secrets.randbits(62)
            set_uid, ordinal = _next_place(tx, document)
            tx.change(
                _ADD,
                id=id,
                set_id=set_uid,
                ordinal=ordinal,
                tenant=tenant,
                name=document.name,
                security=document.security,
                domain=document.domain,
                created=old[2] if old else document.created,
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

    def delete(self, tenant: str, name: str, version: str) -> bool:
        def work(tx: Transaction) -> bool:
            lock_tenant(tx, tenant)
            for old in tx.rows(_FIND, in_tenant=tenant, called=name):
                if old[3] == version:
                    _remove(tx, tenant, name, old, "its source document was deleted")
                    return True
            return False

        return self._database.write(work)

    def find(self, tenant: str, name: str) -> tuple[DocumentInfo, str] | None:
        for row in self._database.rows(_VERSIONED, in_tenant=tenant, called=name):
            return DocumentInfo(*row[:-1]), row[-1]
        return None

    def get(self, tenant: str, name: str) -> Document | None:
        for row in self._database.rows(_GET, in_tenant=tenant, called=name):
            return Document(*row[:-1], text=from_bytes(row[-1]))  # type: ignore[misc]
        return None

    def of_tenant(self, tenant: str, limit: int | None, offset: int) -> list[DocumentInfo]:
        most = MAX_COUNT if limit is None else limit
        return [
            DocumentInfo(*r) for r in self._database.rows(_LIST, in_tenant=tenant, most=most, skipped=offset)
        ]

    def visible_sets(self, tenant: str, security: str | None, domain: str) -> list[DocumentSet]:
        audiences = (digest(tenant, *scope) for scope in product((None, security), (None, domain)))
        rows = self._database.rows(_VISIBLE, **dict(zip(_AUDIENCES, audiences, strict=True)))
        return sorted(DocumentSet(*row) for row in rows)

    def ordinals(self, set_uid: int) -> list[int]:
        return [ordinal for (ordinal,) in self._database.rows(_ORDINALS, set_uid=set_uid)]

    def read_index(
        self, set_uid: int, embedder: str, after: int, through: int
    ) -> list[tuple[int, bytes | None]]:
        rows = self._database.rows(
            _INDEXES, set_uid=set_uid, hashed=digest(embedder), above=after, up_to=through
        )
        return [(ordinal, body) for ordinal, body in rows]

    def save_index(self, tenant: str, set_uid: int, ordinal: int, embedder: str, index: bytes) -> None:
        def work(tx: Transaction) -> None:
            lock_tenant(tx, tenant)
            for (id,) in tx.rows(_ID_AT, set_uid=set_uid, at_ordinal=ordinal):
                tx.change(_REMOVE_INDEX, document=id, hashed=digest(embedder))
                tx.change(_ADD_INDEX, document_id=id, embedder=digest(embedder), body=index)

        self._database.write(work)

    def passages(self, set_uid: int, ordinal: int, start: int = 0, stop: int = MAX_COUNT) -> list[Passage]:
        rows = self._database.rows(_PASSAGES, set_uid=set_uid, at_ordinal=ordinal, low=start, high=stop)
        return [
            Passage(name, from_bytes(body), from_bytes(heading or b""), bool(continues))
            for name, body, heading, continues in rows
        ]


def _next_place(tx: Transaction, document: Document) -> tuple[int, int]:
    """The document's set, made if need be, and its ordinal there. Hold the tenant's lock."""
    audience = digest(document.tenant, document.security, document.domain)
    for set_uid, ordinal in tx.rows(_NOTE_ADDITION, hashed=audience):
        return set_uid, ordinal
    set_uid = secrets.randbits(62)
    tx.change(_ADD_SET, id=set_uid, audience=audience, tenant=document.tenant, added=1, removed=0)
    return set_uid, 1


def _remove(tx: Transaction, tenant: str, name: str, found: Sequence[Any], reason: str) -> None:
    invalidate_selected(tx, tenant, {"source": name}, reason)
    tx.change(_REMOVE, document=found[0])
    tx.change(_NOTE_REMOVAL, set_uid=found[1])
    tx.change(_DROP_IF_EMPTY, set_uid=found[1])
