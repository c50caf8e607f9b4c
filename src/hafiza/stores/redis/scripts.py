"""The Lua behind `RedisSessions`. Each script is one transaction.

A session is one hash, so it expires, or is evicted, whole:

    uid tenant id user created updated ttl expires size last_seq security bound claimed    its `SessionInfo`
    member                   its entry in the listings
    m<position>              a message: its sequence number and time as doubles, then its JSON
    s<n>, summaries          the summaries, each after the number that it ends at, and their count
    i<position>:<embedder>   recall's data, after the message's number; `embedders` lists those hashes
    facts, picked, reviewed  see facts.py
    k<hash>                  what an idempotency key was used for
    t<token>                 the result of a write, for when it is sent again

Messages leave only from the end, so positions run from 1 to `size` while sequence numbers may skip.
A uid stays a string, since Lua's numbers are doubles.
"""

from hafiza.stores.protocols.sessions import MIXED
from hafiza.stores.redis.client import Script

DENIED, GONE, KEY_REUSED, OUT_OF_SCOPE = -1, -2, -3, -4

SESSION = f"""
local call, session = redis.call, KEYS[1]
local DENIED, GONE, KEY_REUSED, OUT_OF_SCOPE = {DENIED}, {GONE}, {KEY_REUSED}, {OUT_OF_SCOPE}
local state = call('HMGET', session, 'uid', 'user', 'size', 'last_seq', 'summaries')
local uid, user = state[1], state[2]
local size, last, summaries = tonumber(state[3]) or 0, tonumber(state[4]) or 0, tonumber(state[5]) or 0

-- `SessionKey.check`. Rights are empty, or 0 or 1 for `vouched` and then a security scope.
local function refusal(opener, rights)
  if not uid then return end
  if user ~= opener then return DENIED end
  if rights == '' then return end
  local security, bound = unpack(call('HMGET', session, 'security', 'bound'))
  if security and security ~= rights:sub(2) or bound and rights:sub(1, 1) == '0' then return OUT_OF_SCOPE end
end

local function number_in(field)
  return (struct.unpack('>d', call('HGET', session, field)))
end

-- How many messages are numbered up to seq. It reads none unless some were removed.
local function count_to(seq)
  if seq >= last then return size end
  local low, high = math.max(0, seq - (last - size)), math.min(size, seq)
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if number_in('m' .. middle) <= seq then low = middle else high = middle - 1 end
  end
  return low
end

local function position_of(seq)
  local position = count_to(seq)
  return position > 0 and number_in('m' .. position) == seq and position
end

-- The fields that exist of a numbered run. unpack takes only a few thousand values.
local function fetch(prefix, from, to, suffix)
  local found = {{}}
  for start = from, to, 1000 do
    local fields = {{}}
    for n = start, math.min(start + 999, to) do fields[n - start + 1] = prefix .. n .. suffix end
    for _, value in ipairs(call('HMGET', session, unpack(fields))) do
      if value then found[#found + 1] = value end
    end
  end
  return found
end
"""

# The last three keys list a shard's sessions, each as its owner's hash and then its own.
_LISTINGS = """
local written, owners, expiry = KEYS[#KEYS - 2], KEYS[#KEYS - 1], KEYS[#KEYS]
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function unlist(member)
  for _, listing in ipairs({written, owners, expiry}) do redis.call('ZREM', listing, member) end
end

local function unlist_expired(most)
  local expired = redis.call('ZRANGEBYSCORE', expiry, '-inf', now * 1000 - 1, 'LIMIT', 0, most)
  for _, member in ipairs(expired) do unlist(member) end
  return #expired
end

-- The listings end with the last session in them.
local function time_listings()
  local latest = redis.call('ZRANGE', expiry, -1, -1, 'WITHSCORES')[2]
  if not latest then return end
  for _, listing in ipairs({written, owners, expiry}) do
    if latest == 'inf' then
      redis.call('PERSIST', listing)
    else
      redis.call('PEXPIREAT', listing, tonumber(latest))
    end
  end
end
"""

_DROPS = """
local function drop_summaries(from)
  while summaries > 0 and number_in('s' .. summaries) >= from do
    call('HDEL', session, 's' .. summaries)
    summaries = call('HINCRBY', session, 'summaries', -1)
  end
end

local function drop_index(position)
  for embedder in (call('HGET', session, 'embedders') or ''):gmatch(':%x+') do
    call('HDEL', session, 'i' .. position .. embedder)
  end
end
"""

# Takes the last four arguments: the session as it was read, and the first number to remove.
_TRUNCATION = f"""{_DROPS}
local from, seen_size, seen_last = tonumber(table.remove(ARGV)), table.remove(ARGV), table.remove(ARGV)
local unchanged = table.remove(ARGV) == uid and tonumber(seen_last) == last and tonumber(seen_size) == size

local function truncate()
  local kept, facts = count_to(from - 1), call('HGET', session, 'facts')
  drop_summaries(from)
  for position = kept + 1, size do
    call('HDEL', session, 'm' .. position)
    drop_index(position)
  end
  size = kept
  call('HSET', session, 'size', size)
  local function if_removed(seq) return tonumber(seq) >= from and '' end
  if facts then call('HSET', session, 'facts', (facts:gsub('(%d+) [^\\n]+\\n', if_removed))) end
end
"""

# Redis refuses a script for lack of memory only at its first write, so that one must be a write that
# adds. No message can be read before the write of `size`.
# The token, which is random, is also the uid of a new session.
# With `begun`, KEYS[2] holds what `BEGIN` gave, until the session is made or its owner is erased.
_ADMIT = """
local opener, rights, member, token, expected, ttl, key, body_hash, tenant, id = unpack(ARGV, 1, 10)
local security, bound, claimed, begun = unpack(ARGV, 11, 14)
if begun ~= '' and not uid and tonumber(call('ZSCORE', KEYS[2], member) or 0) ~= tonumber(begun) then
  return GONE
end
if expected ~= '' and (uid ~= expected or user ~= opener) then return GONE end
local refused = refusal(opener, rights)
if refused then return refused end
local known = call('HMGET', session, 't' .. token, 'k' .. key, 'ttl', 'security')
if known[1] then return {uid, known[1], 0} end
if known[2] and position_of(tonumber(known[2]:sub(#body_hash + 1))) then
  if known[2]:sub(1, #body_hash) ~= body_hash then return KEY_REUSED end
  return {uid, known[2]:sub(#body_hash + 1), 1}
end

-- Each listing is written every time, which mends one that the server has evicted.
local unlisted = call('ZADD', written, updated, member) + call('ZADD', owners, 0, member)
"""

_ADD = f"""
local fields = {{}}
local function set(field, value) fields[#fields + 1] = field; fields[#fields + 1] = value end
for n = 15, #ARGV do
  if #fields == 1000 then call('HSET', session, unpack(fields)); fields = {{}} end
  size, last = size + 1, last + 1
  set('m' .. size, struct.pack('>d', last) .. ARGV[n])
end
set('size', size); set('last_seq', last); set('updated', updated); set('t' .. token, last)
if key ~= '' then set('k' .. key, body_hash .. last) end
if not uid then
  set('uid', token); set('tenant', tenant); set('id', id); set('user', opener); set('created', created)
  set('member', member)
  if begun ~= '' then call('ZREM', KEYS[2], member) end
end
if security ~= '' then set('security', (known[4] or security) == security and security or '{MIXED}') end
if bound == '1' then set('bound', 1) end
if claimed == '1' or not uid then set('claimed', claimed) end
ttl = tonumber(ttl) or tonumber(known[3])
expires = ttl and (expires or now + ttl)
if ttl then set('ttl', ttl); set('expires', expires) end
call('HSET', session, unpack(fields))

local ends = ttl and math.ceil(expires * 1000)
if ends then call('PEXPIREAT', session, ends) end
if call('ZADD', expiry, 'CH', ends or 'inf', member) + unlisted > 0 then
  unlist_expired(8)
  time_listings()
end
return {{uid or token, last, 0}}
"""

_NOW = "local created, updated, expires = now, now, nil"

APPEND = Script(SESSION, _LISTINGS, _NOW, _ADMIT, _ADD)

REPLACE = Script(SESSION, _LISTINGS, _NOW, _TRUNCATION, _ADMIT, "if unchanged then truncate() end", _ADD)

# An append that is skipped unless it follows a given number. A session that it makes takes given times.
LOAD = Script(
    SESSION,
    _LISTINGS,
    """
local after, created, updated, expires = struct.unpack('>dddd', table.remove(ARGV))
if uid and user ~= ARGV[1] then return DENIED end
if after ~= last then return end
if uid then updated = now end
if uid or expires == 0 then expires = nil end
""",
    _ADMIT,
    _ADD,
)

# A ticket is the microsecond at which a session's first turn began. One that is abandoned lasts a day.
BEGIN = Script("""
local clock = redis.call('TIME')
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', (clock[1] - 86400) .. '000000')
redis.call('ZADD', KEYS[1], 'NX', clock[1] .. string.format('%06d', clock[2]), ARGV[1])
redis.call('EXPIRE', KEYS[1], 86400)
return tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1]))
""")

UNLINK = Script("redis.call('UNLINK', KEYS[1])")

READ = Script(
    SESSION,
    """
if not uid then return {} end
local refused = refusal(ARGV[1], ARGV[2])
if refused then return refused end
local from, to, limit = count_to(tonumber(ARGV[3])) + 1, count_to(ARGV[4] - 1), tonumber(ARGV[5])
if to - from >= limit then
  if ARGV[6] == '1' then from = to - limit + 1 else to = from + limit - 1 end
end
return fetch('m', from, to, '')
""",
)

# The session, and as many of its latest summaries as are asked for.
HEAD = Script("""
local info = redis.call('HMGET', KEYS[1],
  'uid', 'tenant', 'id', 'user', 'created', 'updated', 'ttl', 'expires', 'size', 'last_seq',
  'security', 'bound', 'claimed', 'summaries')
if not info[1] then return false end
local count = tonumber(table.remove(info)) or 0
for n = math.max(1, count - ARGV[1] + 1), count do info[#info + 1] = redis.call('HGET', KEYS[1], 's' .. n) end
return info
""")

TRUNCATE = Script(
    SESSION,
    _TRUNCATION,
    """
local token = 't' .. ARGV[1]
if call('HEXISTS', session, token) == 1 then return 1 end
if not unchanged then return 0 end
truncate()
call('HSET', session, token, 1)
return 1
""",
)

# With no arguments it removes anyone's.
DELETE = Script(
    SESSION,
    _LISTINGS,
    """
if not uid then return 0 end
local refused = ARGV[1] and refusal(ARGV[1], ARGV[2])
if refused then return refused end
unlist(call('HGET', session, 'member'))
call('UNLINK', session)
time_listings()
return 1
""",
)

SAVE_SUMMARY = Script(
    SESSION,
    """
local previous, through = tonumber(ARGV[2]), struct.unpack('>d', ARGV[3])
if uid ~= ARGV[1] or through <= previous or not position_of(through) then return 0 end
if previous ~= (summaries > 0 and number_in('s' .. summaries) or 0) then return 0 end
call('HSET', session, 's' .. summaries + 1, ARGV[3], 'summaries', summaries + 1)
return 1
""",
)

SAVE_INDEX = Script(
    SESSION,
    """
if uid ~= ARGV[1] then return end
local embedder, embedders = ':' .. ARGV[2], call('HGET', session, 'embedders') or ''
if not embedders:find(embedder, 1, true) then call('HSET', session, 'embedders', embedders .. embedder) end
for n = 3, #ARGV do
  local position = position_of((struct.unpack('>d', ARGV[n])))
  if position then call('HSETNX', session, 'i' .. position .. embedder, ARGV[n]) end
end
""",
)

DROP_VIEWS = Script(
    SESSION,
    _DROPS,
    """
if uid ~= ARGV[1] then return end
drop_summaries(tonumber(ARGV[2]))
for n = 2, #ARGV do
  local position = position_of(tonumber(ARGV[n]))
  if position then drop_index(position) end
end
""",
)

READ_INDEX = Script(
    SESSION,
    """
if uid ~= ARGV[1] then return {} end
return fetch('i', count_to(tonumber(ARGV[3])) + 1, size, ':' .. ARGV[2])
""",
)

# Members and their times of writing, in turn: a user's, or the latest of everyone's.
LIST = Script(
    _LISTINGS,
    """
unlist_expired(-1)
if ARGV[1] == '' then return redis.call('ZREVRANGE', written, 0, ARGV[2], 'WITHSCORES') end
local found = {}
for _, member in ipairs(redis.call('ZRANGEBYLEX', owners, '[' .. ARGV[1], '(' .. ARGV[1] .. '~')) do
  found[#found + 1] = member
  found[#found + 1] = redis.call('ZSCORE', written, member) or '0'
end
return found
""",
)

# How many sessions a user has, and when the last was written.
TALLY = Script(
    _LISTINGS,
    """
unlist_expired(-1)
local members, latest = redis.call('ZRANGEBYLEX', owners, '[' .. ARGV[1], '(' .. ARGV[1] .. '~'), '0'
for _, member in ipairs(members) do
  local at = redis.call('ZSCORE', written, member) or '0'
  if tonumber(at) > tonumber(latest) then latest = at end
end
return {#members, latest}
""",
)

# Removes an entry whose session was evicted, or whose id has since passed to another user.
UNLIST = Script(_LISTINGS, "if redis.call('HGET', KEYS[1], 'member') ~= ARGV[1] then unlist(ARGV[1]) end")

PRUNE = Script(_LISTINGS, "return unlist_expired(-1)")
