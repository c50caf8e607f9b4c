"""What is derived from a session's messages and goes with them: summaries, and recall's rows."""

from collections.abc import Sequence

from sqlalchemy import BigInteger, and_, bindparam, delete, func, insert, select

from hafiza.core.json import digest, to_bytes
from hafiza.stores.protocols.sessions import SessionInfo, Summary
from hafiza.stores.sql.database import Database, Transaction
from hafiza.stores.sql.session_rows import lock_session
from hafiza.stores.sql.tables.sessions import message_index, messages, summaries

_m, _uid = messages.c, bindparam("sid", type_=BigInteger)
_i = message_index.c
_INDEXED = and_(_i.session_id == _uid, _i.embedder == bindparam("hashed"))
_READ_INDEX = select(_i.seq, _i.body).where(_INDEXED, _i.seq > bindparam("above")).order_by(_i.seq)
_UNINDEXED = select(_m.seq).where(
    _m.session_id == _uid,
    _m.seq.between(bindparam("low"), bindparam("high")),
    ~select(_i.seq).where(_INDEXED, _i.seq == _m.seq).exists(),
)
_INDEX = insert(message_index)
_seq = bindparam("numbered", type_=BigInteger)
_DROP_INDEX = delete(message_index).where(_i.session_id == _uid, _i.seq == _seq)
_DROP_SUMMARIES = delete(summaries).where(summaries.c.session_id == _uid, summaries.c.seq >= _seq)


class SqlSessionViews:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save_summary(self, session: SessionInfo, summary: Summary, previous: int) -> bool:
        def work(tx: Transaction) -> bool:
            lock_session(tx, session.uid)
            ends = select(func.max(summaries.c.seq)).where(summaries.c.session_id == session.uid)
            latest = tx.rows(ends)[0][0]
            remains = tx.rows(select(_m.seq).where(_m.session_id == session.uid, _m.seq == summary.through))
            if (latest or 0) != previous or summary.through <= previous or not remains:
                return False
            tx.change(
                insert(summaries),
                session_id=session.uid,
                seq=summary.through,
                body=to_bytes(summary.text),
                template=to_bytes(summary.template),
                created=summary.created,
            )
            return True

        return self._database.write(work)

    def save_index(self, session: SessionInfo, embedder: str, rows: Sequence[tuple[int, bytes]]) -> None:
        hashed = digest(embedder)

        def work(tx: Transaction) -> None:
            lock_session(tx, session.uid)
            wanted = {
                seq
                for (seq,) in tx.rows(
                    _UNINDEXED, sid=session.uid, hashed=hashed, low=rows[0][0], high=rows[-1][0]
                )
            }
            tx.many(
                _INDEX,
                [
                    {"session_id": session.uid, "seq": seq, "embedder": hashed, "body": body}
                    for seq, body in rows
                    if seq in wanted
                ],
            )

        if rows:
            self._database.write(work)

    def drop_views(self, session: SessionInfo, seqs: Sequence[int]) -> None:
        def work(tx: Transaction) -> None:
            lock_session(tx, session.uid)
            tx.change(_DROP_SUMMARIES, sid=session.uid, numbered=seqs[0])
            tx.many(_DROP_INDEX, [{"sid": session.uid, "numbered": seq} for seq in seqs])

        self._database.write(work)

    def read_index(self, session: SessionInfo, embedder: str, after: int) -> list[tuple[int, bytes]]:
        return list(self._database.rows(_READ_INDEX, sid=session.uid, hashed=digest(embedder), above=after))
