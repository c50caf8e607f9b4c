"""Facts about users in Redis.

Picked facts are in their session's hash, so they expire and are deleted with it:

    facts                    a line for each: its message's number, its id and its JSON
    picked, reviewed         the session's `Progress`

Each user has a hash of their forgotten facts by id, and another with:

    a<id><scope>             a fact that was added outright
    s<uid>                   the key of a session that has had facts
    owner                    the tenant and the user, once a fact has been added or forgotten
"""

from collections.abc import Sequence

from hafiza.core.json import digest, dumps, loads
from hafiza.stores.protocols.facts import (
    FactRow,
    Forgotten,
    Progress,
    Stage,
    StoredFact,
    decoded_fact,
    decoded_forgotten,
    encoded,
)
from hafiza.stores.protocols.sessions import SessionInfo, SessionScope
from hafiza.stores.redis.client import Client, Script
from hafiza.stores.redis.scripts import SESSION
from hafiza.stores.redis.sessions import RedisSessions, session_name

_KEEP = """
local function kept_facts(wanted)
  local kept = {}
  for line in (redis.call('HGET', KEYS[1], 'facts') or ''):gmatch('[^\\n]+\\n') do
    local seq, id = line:match('^(%d+) (%S+)')
    if wanted(tonumber(seq), id) then kept[#kept + 1] = line end
  end
  return kept
end
"""
_SAVE = Script(
    SESSION,
    _KEEP,
    """
local stage, after, through = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
if uid ~= ARGV[1] or (tonumber(call('HGET', session, stage)) or 0) ~= after then return 0 end
local lines = kept_facts(function(seq) return seq <= after or seq > through end)
for n = 5, #ARGV do
  if position_of(tonumber(ARGV[n]:match('^%d+'))) then lines[#lines + 1] = ARGV[n] end
end
call('HSET', session, 'facts', table.concat(lines), stage, through)
return 1
""",
)
_REMOVE = Script(
    _KEEP,
    """
if redis.call('HGET', KEYS[1], 'uid') ~= ARGV[1] then return end
redis.call('HSET', KEYS[1], 'facts', table.concat(kept_facts(function(_, id) return id ~= ARGV[2] end)))
""",
)
_FIELDS = Script("return redis.call('HMGET', KEYS[1], unpack(ARGV))")
_ADD = Script("""
redis.call('HSET', KEYS[1], 'owner', ARGV[1], 'a' .. ARGV[2] .. ARGV[4], ARGV[3])
redis.call('HDEL', KEYS[2], ARGV[2])
""")
# Returns the uid and the key of each session that has had facts.
_FORGET = Script("""
redis.call('HSET', KEYS[1], 'owner', ARGV[1])
redis.call('HSET', KEYS[2], ARGV[2], ARGV[3])
local sources = {}
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  if field:sub(1, #ARGV[2] + 1) == 'a' .. ARGV[2] then redis.call('HDEL', KEYS[1], field) end
  if field:sub(1, 1) == 's' then table.insert(sources, {field:sub(2), redis.call('HGET', KEYS[1], field)}) end
end
return sources
""")
_VALUES = Script("return redis.call('HVALS', KEYS[1])")


def _user_hashes(tenant: str, user: str | None) -> tuple[str, str]:
    """That of the user's facts and that of the forgotten ones, in one slot of a cluster."""
    stem = f"hafiza:facts:{digest(tenant)}:{{{digest(tenant, user)}}}"
    return f"{stem}:kept", f"{stem}:forgotten"


class RedisFacts:
    def __init__(self, client: Client, sessions: RedisSessions) -> None:
        self._client = client
        self._sessions = sessions

    def read(self, tenant: str, user: str) -> list[FactRow]:
        name, _ = _user_hashes(tenant, user)
        rows, sources = [], {}
        for field, value in self._client.call(lambda redis: redis.hgetall(name)).items():
            if field.startswith(b"s"):
                sources[field] = value.decode()
            elif field.startswith(b"a"):
                security, body = value.split(b"\n")
                rows.append(FactRow(decoded_fact(body), None, SessionScope(security.decode() or None)))
        asked = "uid", "id", "security", "bound", "claimed", "facts"
        replies = self._client.run_each(_FIELDS, [((source,), asked) for source in sources.values()])
        ended = []
        for field, (uid, id, security, bound, claimed, lines) in zip(sources, replies, strict=True):
            if uid != field[1:]:
                ended.append(field)
                continue
            scope = SessionScope(security and security.decode(), bool(bound), claimed == b"1")
            bodies = (line.split(b" ", 2)[2] for line in (lines or b"").splitlines())
            rows += [FactRow(decoded_fact(body), id.decode(), scope) for body in bodies]
        if ended:
            self._client.call(lambda redis: redis.hdel(name, *ended))
        return rows

    def stamp(self, tenant: str, user: str) -> None:
        return None

    def forgotten(self, tenant: str, user: str) -> list[Forgotten]:
        return list(map(decoded_forgotten, self._client.run(_VALUES, _user_hashes(tenant, user)[1:])))

    def users(self, tenant: str) -> list[str]:
        return sorted(user for _, user in self._owners(digest(tenant)))

    def tenants(self) -> set[str]:
        return {tenant for tenant, _ in self._owners("*")}

    def add(self, tenant: str, user: str, fact: StoredFact, security: str | None) -> None:
        value = f"{security or ''}\n".encode() + encoded(fact)
        self._client.run(
            _ADD, _user_hashes(tenant, user), dumps([tenant, user]), fact.id, value, digest(security)
        )

    def forget(self, tenant: str, user: str, forgotten: Forgotten) -> None:
        hashes, id = _user_hashes(tenant, user), forgotten.id
        sources = self._client.run(_FORGET, hashes, dumps([tenant, user]), id, encoded(forgotten))
        self._client.run_each(_REMOVE, [((source.decode(),), (uid, id)) for uid, source in sources])

    def progress(self, session: SessionInfo) -> Progress:
        uid, *stages = self._client.run(_FIELDS, (session_name(session.key),), "uid", *Progress._fields)
        return Progress(*(int(seq or 0) for seq in stages)) if int(uid or 0) == session.uid else Progress()

    def behind(self, tenant: str, user: str, stage: Stage) -> list[str]:
        sessions = [one for one in self._sessions.recent(tenant, user, None, 0) if not one.claimed]
        replies = self._client.run_each(_FIELDS, [((session_name(one.key),), (stage,)) for one in sessions])
        return [one.id for one, (seq,) in zip(sessions, replies, strict=True) if int(seq or 0) < one.last_seq]

    def save(
        self, session: SessionInfo, stage: Stage, after: int, through: int, facts: Sequence[StoredFact]
    ) -> bool:
        source = session_name(session.key)
        lines = {(f.seq, f.id): f"{f.seq} {f.id} ".encode() + encoded(f) + b"\n" for f in facts}
        if lines:  # first, so that a crash leaves no fact that cannot be found
            name, _ = _user_hashes(session.tenant, session.user)
            self._client.call(lambda redis: redis.hset(name, f"s{session.uid}", source))
        return bool(self._client.run(_SAVE, (source,), session.uid, stage, after, through, *lines.values()))

    def erase(self, tenant: str, user: str | None) -> None:
        everyone = f"hafiza:facts:{digest(tenant)}:*"
        self._client.unlink(self._client.scan(everyone) if user is None else _user_hashes(tenant, user))

    def _owners(self, tenant_hash: str) -> list[list[str]]:
        names = self._client.scan(f"hafiza:facts:{tenant_hash}:*:kept")
        replies = self._client.run_each(_FIELDS, [((name,), ("owner",)) for name in names])
        return [loads(owner) for (owner,) in replies if owner]
