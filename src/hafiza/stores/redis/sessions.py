"""Sessions, messages, summaries and recall's rows in Redis."""

import hashlib
import heapq
import secrets
from collections.abc import Callable, Sequence
from functools import lru_cache
from struct import Struct
from typing import Any

from hafiza.core.json import digest, dumps, loads
from hafiza.core.limits import MAX_COUNT
from hafiza.stores.protocols.sessions import (
    UNSCOPED,
    Appended,
    Imported,
    Row,
    SessionInfo,
    SessionKey,
    SessionRights,
    SessionScope,
    Summary,
    Tally,
    UserInfo,
)
from hafiza.stores.redis import scripts
from hafiza.stores.redis.client import Argument, Client

# A tenant's sessions are dealt among 16 hash tags. So one tenant spreads over a cluster, and yet a
# session shares its slot with the listings that name it, and one script can change them together.
_SHARDS = "0123456789abcdef"
_NUMBER, _ROW, _ORIGIN = Struct(">d"), Struct(">dd"), Struct(">dddd")
_DIGEST = 32
_MAX_RANK = 2**32


def _shard(tenant_hash: str, shard: str) -> str:
    return f"hafiza:{{{tenant_hash}:{shard}}}"


def _listings(shard: str) -> tuple[str, str, str]:
    return f"{shard}:written", f"{shard}:owners", f"{shard}:expiry"


def _listings_beside(key: str) -> tuple[str, str, str]:
    return _listings(key[: key.index("}") + 1])


def _session(tenant_hash: str, id_hash: str) -> str:
    return f"{_shard(tenant_hash, id_hash[0])}:session:{id_hash}"


def _with_listings(name: str) -> tuple[str, ...]:
    return name, *_listings_beside(name)


def _member(key: SessionKey) -> str:
    return digest(key.tenant, key.user) + digest(key.tenant, key.id)


@lru_cache(4096)
def _names(key: SessionKey) -> tuple[tuple[str], tuple[str, ...], str]:
    """A session's key alone, then with its listings, and its entry in those."""
    member = _member(key)
    name = _session(digest(key.tenant), member[_DIGEST:])
    return (name,), _with_listings(name), member


def session_name(key: SessionKey) -> str:
    return _names(key)[0][0]


def _tickets(shard: str, owner_hash: str) -> str:
    return f"{shard}:tickets:{owner_hash}"


def _tickets_for(key: SessionKey) -> str:
    member = _names(key)[2]
    return _tickets(_shard(digest(key.tenant), member[_DIGEST]), member[:_DIGEST])


class RedisSessions:
    def __init__(self, client: Client) -> None:
        self._client = client

    def append(
        self,
        key: SessionKey,
        messages: Sequence[tuple[float, bytes]],
        *,
        ttl: float | None = None,
        idempotency_key: str | None = None,
        uid: int | None = None,
        entry: str | None = None,
        replacing: tuple[SessionInfo, int] | None = None,
        scope: SessionScope = UNSCOPED,
        begun: int | None = None,
        proceed: Callable[[], None] | None = None,
    ) -> Appended:
        arguments = _appending(key, messages, ttl, scope, idempotency_key, uid, begun)
        if replacing:
            arguments += _truncating(*replacing)
        keys = _names(key)[1]
        if begun is not None:  # only then, since a cluster whose slot is moving refuses keys that are absent
            keys = (keys[0], _tickets_for(key), *keys[1:])
        if proceed:
            proceed()
        reply = self._client.run(scripts.REPLACE if replacing else scripts.APPEND, keys, *arguments)
        session, last, repeated = _unless_refused(reply, key)
        return Appended(int(session), int(last), bool(repeated))

    def begin(self, key: SessionKey) -> int:
        return int(self._client.run(scripts.BEGIN, (_tickets_for(key),), _names(key)[2]))

    def load(self, batch: Sequence[Imported]) -> None:
        calls = [
            (
                _names(item.key)[1],
                [
                    *_appending(item.key, item.messages, item.ttl, item.scope),
                    _ORIGIN.pack(item.after, item.created, item.updated, item.expires or 0),
                ],
            )
            for item in batch
        ]
        for item, reply in zip(batch, self._client.run_each(scripts.LOAD, calls), strict=True):
            _unless_refused(reply, item.key)

    def read(
        self,
        key: SessionKey,
        *,
        after: int = 0,
        before: int | None = None,
        limit: int | None = None,
        newest: bool = False,
        as_of: SessionInfo | None = None,
    ) -> list[Row]:
        bounds = after, MAX_COUNT if before is None else before, MAX_COUNT if limit is None else limit
        reply = self._client.run(scripts.READ, _names(key)[0], *_opener(key), *bounds, int(newest))
        return unpacked(_unless_refused(reply, key))

    def head(self, key: SessionKey) -> tuple[SessionInfo, Summary | None] | None:
        session, latest = self._opened(key, 1)
        return (session, next(iter(latest), None)) if session else None

    def summaries(self, key: SessionKey) -> list[Summary]:
        return self._opened(key, MAX_COUNT)[1]

    def find(self, tenant: str, id: str) -> SessionInfo | None:
        reply = self._client.run(scripts.HEAD, _names(SessionKey(tenant, id))[0], 0)
        return _info(reply) if reply else None

    def recent(
        self,
        tenant: str,
        user: str | None,
        limit: int | None,
        offset: int,
        rights: SessionRights | None = None,
    ) -> list[SessionInfo]:
        if rights is None:
            return self._page(tenant, user, limit, offset)
        end = asked = _MAX_RANK if limit is None else offset + limit
        while True:  # the listings know no scopes, so ask for more until enough are open
            listed = self._page(tenant, user, asked := asked * 4, 0)
            opened = list(filter(rights.opens, listed))
            if len(opened) >= end or len(listed) < asked:
                return opened[offset:end]

    def users(self, tenant: str) -> list[UserInfo]:
        found: dict[str, UserInfo] = {}
        for session in self._page(tenant, None, None, 0):
            if session.user:
                known = found.get(session.user) or UserInfo(session.user, 0, session.updated)
                found[session.user] = known._replace(sessions=known.sessions + 1)
        return list(found.values())

    def names(self, tenant: str) -> list[str]:
        """The keys of a tenant's sessions, whether or not they are listed. It scans the server."""
        return self._client.scan(_session(digest(tenant), "*"))

    def _page(self, tenant: str, user: str | None, limit: int | None, offset: int) -> list[SessionInfo]:
        tenant_hash, end = digest(tenant), min(_MAX_RANK if limit is None else offset + limit, _MAX_RANK)
        arguments = "" if user is None else digest(tenant, user), end
        calls = [(_listings(_shard(tenant_hash, shard)), arguments) for shard in _SHARDS]
        # An entry without its session would make a short page, which a reader takes for the last.
        while True:
            listed = [
                (-float(written), member.decode())
                for reply in self._client.run_each(scripts.LIST, calls)
                for member, written in zip(reply[::2], reply[1::2], strict=True)
            ]
            chosen = {
                member: _session(tenant_hash, member[_DIGEST:])
                for _, member in heapq.nsmallest(end, listed)[offset:]
            }
            found = {_member(session.key): session for session in self._infos(list(chosen.values()))}
            if not (dead := chosen.keys() - found.keys()):
                return [found[member] for member in chosen]
            self._client.run_each(scripts.UNLIST, [(_with_listings(chosen[one]), (one,)) for one in dead])

    def tally(self, tenant: str, user: str) -> Tally:
        tenant_hash, owner = digest(tenant), digest(tenant, user)
        calls = [(_listings(_shard(tenant_hash, shard)), (owner,)) for shard in _SHARDS]
        counts, times = zip(*self._client.run_each(scripts.TALLY, calls), strict=True)
        return Tally(sum(counts), max(map(float, times)), None)

    def truncate(self, session: SessionInfo, from_seq: int) -> bool:
        keys, token = _names(session.key)[0], secrets.token_bytes(8)
        return bool(self._client.run(scripts.TRUNCATE, keys, token, *_truncating(session, from_seq)))

    def delete(self, key: SessionKey) -> bool:
        return bool(_unless_refused(self._client.run(scripts.DELETE, _names(key)[1], *_opener(key)), key))

    def save_summary(self, session: SessionInfo, summary: Summary, previous: int) -> bool:
        body = _NUMBER.pack(summary.through) + dumps([summary.text, summary.template, summary.created])
        keys = _names(session.key)[0]
        return bool(self._client.run(scripts.SAVE_SUMMARY, keys, session.uid, previous, body))

    def save_index(self, session: SessionInfo, embedder: str, rows: Sequence[tuple[int, bytes]]) -> None:
        packed = [_NUMBER.pack(seq) + body for seq, body in rows]
        self._client.run(scripts.SAVE_INDEX, _names(session.key)[0], session.uid, digest(embedder), *packed)

    def drop_views(self, session: SessionInfo, seqs: Sequence[int]) -> None:
        self._client.run(scripts.DROP_VIEWS, _names(session.key)[0], session.uid, *seqs)

    def read_index(self, session: SessionInfo, embedder: str, after: int) -> list[tuple[int, bytes]]:
        keys = _names(session.key)[0]
        reply = self._client.run(scripts.READ_INDEX, keys, session.uid, digest(embedder), after)
        return [_numbered(row) for row in reply]

    def tenants(self) -> set[str]:
        shards = {_listings_beside(name): name for name in self._client.scan(_session("*", "*"))}
        return {session.tenant for session in self._infos(list(shards.values()))}

    def erase(self, tenant: str, user: str | None) -> None:
        shards, owner = (
            [_shard(digest(tenant), shard) for shard in _SHARDS],
            () if user is None else (user, ""),
        )
        if user is None:
            self._client.unlink(self._client.scan(_tickets(_shard(digest(tenant), "*"), "*")))
        else:
            self._client.unlink([_tickets(shard, digest(tenant, user)) for shard in shards])
        if user is None or self._client.may_evict():  # then a session may be missing from the listings
            names = self.names(tenant)
        else:
            names = [session_name(session.key) for session in self._page(tenant, user, None, 0)]
        self._client.run_each(scripts.DELETE, [(_with_listings(name), owner) for name in names])
        self.recent(tenant, user, None, 0)  # drops the entries of sessions that expired or were evicted
        _names.cache_clear()

    def purge(self) -> int:
        """Redis has removed the sessions. This counts and removes those still named in a listing."""
        names = self._client.scan(_listings(_shard("*", "*"))[2])
        return sum(self._client.run_each(scripts.PRUNE, [(_listings_beside(name), ()) for name in names]))

    def _infos(self, names: Sequence[str]) -> list[SessionInfo]:
        replies = self._client.run_each(scripts.HEAD, [((name,), (0,)) for name in names])
        return [_info(reply) for reply in replies if reply]

    def _opened(self, key: SessionKey, summaries: int) -> tuple[SessionInfo | None, list[Summary]]:
        if not (reply := self._client.run(scripts.HEAD, _names(key)[0], summaries)):
            return None, []
        session = _info(reply)
        key.check(session.user, session)
        return session, [Summary(through, *loads(body)) for through, body in map(_numbered, reply[13:])]


def _opener(key: SessionKey) -> tuple[str, str]:
    return key.user or "", f"{key.rights.vouched:d}{key.rights.security or ''}" if key.rights else ""


def _appending(
    key: SessionKey,
    messages: Sequence[tuple[float, bytes]],
    ttl: float | None,
    scope: SessionScope,
    idempotency_key: str | None = None,
    uid: int | None = None,
    begun: int | None = None,
) -> list[Argument]:
    key_hash = body_hash = ""
    if idempotency_key is not None:
        key_hash = digest(idempotency_key)
        body_hash = hashlib.sha256(b"\n".join(body for _, body in messages)).hexdigest()[:_DIGEST]
    return [
        *(*_opener(key), _names(key)[2], secrets.randbits(62), "" if uid is None else uid, ttl or ""),
        *(key_hash, body_hash, key.tenant, key.id),
        *(scope.security or "", int(scope.bound), int(scope.claimed), "" if begun is None else begun),
        *[_NUMBER.pack(at) + body for at, body in messages],
    ]


def _truncating(session: SessionInfo, from_seq: int) -> list[Argument]:
    return [session.uid, session.last_seq, session.size, from_seq]


def packed(rows: Sequence[Row]) -> list[bytes]:
    return [_ROW.pack(seq, at) + body for seq, at, body in rows]


def unpacked(rows: Sequence[bytes]) -> list[Row]:
    return [
        (int(seq), at, row[_ROW.size :])
        for row, (seq, at) in zip(rows, map(_ROW.unpack_from, rows), strict=True)
    ]


def _numbered(row: bytes) -> tuple[int, bytes]:
    return int(_NUMBER.unpack_from(row)[0]), row[_NUMBER.size :]


def _info(reply: Sequence[Any]) -> SessionInfo:
    uid, tenant, id, user, created, updated, ttl, expires, size, last_seq, security, bound, claimed = reply[
        :13
    ]
    names = tenant.decode(), id.decode(), user.decode() or None
    times = float(created), float(updated), ttl and float(ttl), expires and float(expires)
    scope = security and security.decode(), bool(bound), claimed == b"1"
    return SessionInfo(int(uid), *names, *times, int(size), int(last_seq), *scope)


def _unless_refused(reply: Any, key: SessionKey) -> Any:
    if isinstance(reply, int) and reply < 0:
        errors = {
            scripts.DENIED: key.denied,
            scripts.GONE: key.gone,
            scripts.KEY_REUSED: key.key_reused,
            scripts.OUT_OF_SCOPE: key.out_of_scope,
        }
        raise errors[reply]()
    return reply
