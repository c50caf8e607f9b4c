"""What every store promises about sessions."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import hafiza
from hafiza.stores.finding import sessions_with, users_named
from hafiza.stores.protocols.sessions import MIXED, Imported, SessionKey, SessionRights, SessionScope, Summary
from tests.fakes import assistant, user

KEY = SessionKey("default", "s")
ODD_MESSAGES = [
    user("nul \x00, a lone surrogate \ud83d, a split pair \ud83d" + "\ude00"),
    user("مَرْحَبًا می\u200cخواهم 🧠", name="x", trace={"big": 2**80, "ratio": 0.1, "none": None, "": []}),
    assistant(
        None, tool_calls=[{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{"}}]
    ),
    {"role": "tool", "tool_call_id": "c", "content": ""},
    user(
        [
            {"type": "text", "text": "look"},
            {"type": "image_url", "image_url": {"url": "data:," + "A" * 99_000}},
        ]
    ),
]


@pytest.fixture
def memory(open_memory, store_settings):
    return open_memory(**store_settings)


@pytest.fixture
def store(memory):
    return memory.store.sessions


def numbered(count):
    return [user(str(number)) for number in range(count)]


def summary(through):
    return Summary(through, f"up to {through} \x00 خلاصه", "default@1", 5.0)


def test_messages_come_back_as_they_went_in(memory, open_memory, store_settings):
    memory.session("s").append(*ODD_MESSAGES)
    assert open_memory(**store_settings).session("s").messages() == ODD_MESSAGES


def test_order_is_the_order_of_appending_whatever_the_times(memory):
    session = memory.session("s")
    session.append(user("a"), at=datetime(2030, 1, 1, tzinfo=UTC))
    session.append(user("b"), at="1960-01-01T03:30:00.25+03:30")
    assert [(item.at, item.message["content"]) for item in session.page()] == [
        (1893456000, "a"),
        (-315619199.75, "b"),
    ]


def test_the_last_messages_and_pages_in_both_directions(memory):
    session = memory.session("s")
    session.append(*numbered(10))
    assert session.messages(last=3) == numbered(10)[7:]
    assert session.messages(last=0) == []
    assert session.messages(last=10**30) == numbered(10)
    assert [item.seq for item in session.page(after=2, limit=3)] == [3, 4, 5]
    assert [item.seq for item in session.page(before=6, limit=2)] == [4, 5]
    assert [item.seq for item in session.page(after=3, before=6)] == [4, 5]
    assert memory.session("other").messages() == []


def test_a_large_append_is_kept_whole(memory):
    memory.session("s").append(*numbered(9000))
    assert memory.session("s").messages() == numbered(9000)


def test_an_append_with_one_bad_message_adds_none(memory):
    with pytest.raises(hafiza.InvalidInput, match="role"):
        memory.session("s").append(user("fine"), {"content": "no role"})
    assert memory.sessions.list() == []


def test_names_that_look_alike_are_different_sessions(memory):
    names = [("a:b", "c"), ("a", "b:c"), ("A", "b:c"), ("a", "b:c "), ("{a}", "*"), ("شركة", "گفت\u200cوگو")]
    for tenant, id in names:
        memory.session(id, tenant=tenant).append(user(tenant + "/" + id))
    for tenant, id in names:
        assert memory.session(id, tenant=tenant).messages() == [user(tenant + "/" + id)]
    assert memory.tenants() == sorted({tenant for tenant, _ in names})


@pytest.mark.parametrize(("owner", "other"), [("u1", "u2"), ("u1", None), (None, "u2")])
def test_a_session_opens_only_for_its_user(memory, owner, other):
    memory.session("s", user=owner).append(user("private"))
    intruder = memory.session("s", user=other)
    attempts = [
        intruder.messages,
        intruder.page,
        intruder.summaries,
        intruder.remove_last_turn,
        intruder.delete,
    ]
    for attempt in [
        *attempts,
        intruder.context,
        lambda: intruder.recall("x"),
        lambda: intruder.append(user("x")),
    ]:
        with pytest.raises(hafiza.AccessDenied):
            attempt()
    assert memory.session("s", user=owner).messages() == [user("private")]


def test_sessions_are_listed_by_last_write_and_by_user(memory):
    for id, owner in [("a", "u1"), ("b", "u2"), ("c", "u1"), ("a", "u1")]:
        memory.session(id, user=owner).append(user("x"))
        time.sleep(0.002)
    memory.session("d", tenant="other").append(user("x"))
    assert [(info.id, info.user, info.size) for info in memory.sessions.list()] == [
        ("a", "u1", 2),
        ("c", "u1", 1),
        ("b", "u2", 1),
    ]
    assert [info.id for info in memory.sessions.list(user="u1")] == ["a", "c"]
    assert [info.id for info in memory.sessions.list(limit=1, offset=1)] == ["c"]
    with pytest.raises(hafiza.NotFound):
        memory.sessions.get("d")


def test_a_retried_append_does_not_double(memory):
    session = memory.session("s")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: session.append(*numbered(2), idempotency_key="k"), range(4)))
    memory.session("t").append(*numbered(2), idempotency_key="k")
    assert session.messages() == memory.session("t").messages() == numbered(2)
    assert memory.sessions.get("s").size == 2


def test_an_idempotency_key_cannot_swallow_other_messages(memory):
    memory.session("s").append(user("a"), idempotency_key="k")
    with pytest.raises(hafiza.InvalidInput, match="idempotency key"):
        memory.session("s").append(user("b"), idempotency_key="k")


def test_concurrent_appends_keep_their_pairs_together(memory):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: memory.session("s").append(user(str(n)), assistant(str(n))), range(48)))
    contents = [message["content"] for message in memory.session("s").messages()]
    assert contents[::2] == contents[1::2]
    assert sorted(contents[::2], key=int) == [str(n) for n in range(48)]


def test_a_deleted_session_leaves_nothing_to_its_successor(memory, store):
    session = memory.session("s")
    session.append(*numbered(3), idempotency_key="k")
    old = memory.sessions.get("s")
    store.save_summary(old, summary(2), 0)
    store.save_index(old, "e", [(1, b"x")])
    assert (session.delete(), session.delete()) == (True, False)
    session.append(*numbered(3), idempotency_key="k")
    assert (session.messages(), session.summaries()) == (numbered(3), [])
    assert not store.save_summary(old, summary(2), 0)
    store.save_index(old, "e", [(2, b"x")])
    assert store.read_index(memory.sessions.get("s"), "e", 0) == []
    with pytest.raises(hafiza.NotFound):
        store.append(KEY, [(1.0, b"{}")], uid=old.uid)
    assert session.messages() == numbered(3)


def test_a_session_expires_as_a_whole_and_frees_its_id(memory):
    memory.session("kept").append(user("x"))
    memory.session("s", user="u1").append(user("old"))
    memory.session("s", user="u1", ttl=0.05).append(user("new"))
    time.sleep(0.1)
    assert memory.session("s", user="u1").messages() == []
    assert [info.id for info in memory.sessions.list()] == ["kept"]
    memory.session("s", user="u2").append(user("fresh"))
    assert memory.session("s", user="u2").messages() == [user("fresh")]
    assert memory.sessions.get("s").expires is None


def test_each_append_renews_the_ttl_that_the_session_has(memory):
    memory.session("s", ttl=1000).append(user("a"))
    first = memory.sessions.get("s")
    time.sleep(0.01)
    memory.session("s").append(user("b"))
    second = memory.sessions.get("s")
    assert second.ttl == 1000
    assert first.expires < second.expires == pytest.approx(second.updated + 1000, abs=1)


def test_removing_a_turn_drops_only_the_summaries_and_index_rows_that_cover_it(memory, store):
    session = memory.session("s")
    session.append(user("q1"), assistant("a1"), user("q2"), *[assistant("step")] * 20)
    info = memory.sessions.get("s")
    assert store.save_summary(info, summary(2), 0) and store.save_summary(info, summary(4), 2)
    store.save_index(info, "e", [(2, b"\x00two"), (3, b"three")])
    assert session.remove_last_turn() == [user("q2"), *[assistant("step")] * 20]
    session.append(user("q3"), assistant("a3"))
    assert [item.seq for item in session.page()] == [1, 2, 24, 25]
    assert session.summaries() == [summary(2)] == [store.head(KEY)[1]]
    assert not store.save_summary(info, summary(4), 2)
    store.save_index(info, "e", [(2, b"again"), (4, b"gone"), (24, b"new")])
    assert [tuple(row) for row in store.read_index(info, "e", 0)] == [(2, b"\x00two"), (24, b"new")]
    assert store.read_index(info, "another embedder", 0) == []
    assert memory.sessions.get("s").size == 4


def test_a_removal_does_not_take_messages_that_arrived_meanwhile(memory, store):
    memory.session("s").append(user("a"))
    seen = memory.sessions.get("s")
    memory.session("s").append(user("b"))
    assert not store.truncate(seen, 1)
    assert [memory.session("s").pop() for _ in range(3)] == [user("b"), user("a"), None]


def test_of_two_summaries_from_the_same_start_one_is_saved(memory, store):
    memory.session("s").append(*numbered(8))
    info = memory.sessions.get("s")
    with ThreadPoolExecutor(4) as pool:
        saved = list(pool.map(lambda through: store.save_summary(info, summary(through), 0), [2, 3, 4, 5]))
    assert saved.count(True) == len(memory.session("s").summaries()) == 1


def test_erasure_takes_one_user_or_one_tenant(memory):
    owners = [("a", "u1"), ("a", "u2"), ("a", None), ("b", "u1")]
    sessions = [
        memory.session(f"s{n}", tenant=tenant, user=owner) for n, (tenant, owner) in enumerate(owners)
    ]
    for session in sessions:
        session.append(user("x"))
    memory.erase(tenant="a", user="u1")
    assert [len(session.messages()) for session in sessions] == [0, 1, 1, 1]
    with pytest.raises(hafiza.InvalidInput, match="everything=True"):
        memory.erase(tenant="a")
    memory.erase(tenant="a", everything=True)
    assert [len(session.messages()) for session in sessions] == [0, 0, 0, 1]
    assert memory.tenants() == ["b"]


def test_an_idempotency_key_is_free_again_once_its_turn_is_removed(open_memory, store_settings):
    session = open_memory(**store_settings).session("s")
    session.append(user("A"), assistant("a"), idempotency_key="k")
    session.remove_last_turn()
    for _ in range(2):
        session.append(user("A"), assistant("b"), idempotency_key="k")
    assert session.messages() == [user("A"), assistant("b")]


ROW = [(1.0, b'{"role":"user","content":"a"}')]


def test_a_session_stays_claimed_once_a_claimed_name_has_written(store):
    claimed = []
    for scope in (SessionScope(), SessionScope(claimed=True), SessionScope(bound=True)):
        store.append(KEY, ROW, scope=scope)
        claimed.append(store.head(KEY)[0].claimed)
    store.append(KEY._replace(id="new"), ROW, scope=SessionScope(claimed=True))
    assert claimed == [False, True, True]
    assert store.find("default", "new").claimed


@pytest.mark.parametrize(
    ("written", "refused", "allowed"),
    [
        (SessionScope("hr"), SessionRights(None, True), SessionRights("hr", False)),
        (SessionScope("hr"), SessionRights("sales", True), SessionRights("hr", True)),
        (SessionScope(bound=True), SessionRights(None, False), SessionRights("hr", True)),
        (SessionScope(MIXED), SessionRights("hr", True), None),
    ],
)
def test_every_call_checks_the_rights_of_its_key(store, written, refused, allowed):
    store.append(KEY, ROW, scope=written, idempotency_key="k")
    session = store.head(KEY)[0]
    calls = [
        lambda key: store.head(key),
        lambda key: store.summaries(key),
        lambda key: store.read(key),
        lambda key: store.read(key, limit=1),
        lambda key: store.read(key, limit=1, newest=True, as_of=session),
        lambda key: store.append(key, ROW, idempotency_key="k"),
        lambda key: store.append(key, ROW, uid=session.uid, replacing=(session, 1)),
        lambda key: store.delete(key),
    ]
    for call in calls:
        with pytest.raises(hafiza.AccessDenied, match="security scope"):
            call(KEY._replace(rights=refused))
    assert store.head(KEY)[0] == session
    results = [call(KEY._replace(rights=allowed)) for call in calls]
    assert results[2] == results[3] == results[4] == [(1, *ROW[0])]
    assert store.head(KEY) is None


def test_an_append_that_is_called_off_leaves_nothing(store):
    def call_off():
        raise KeyError

    store.append(KEY, ROW, proceed=lambda: None)
    session = store.head(KEY)[0]
    with pytest.raises(KeyError):
        store.append(KEY, ROW * 2, replacing=(session, 1), proceed=call_off)
    assert (store.head(KEY)[0], store.read(KEY)) == (session, [(1, *ROW[0])])


def test_a_page_of_the_sessions_that_rights_open_is_full(store):
    for number in range(30):
        store.append(KEY._replace(id=str(number)), ROW, scope=SessionScope("hr" if number < 4 else "sales"))
    assert [one.id for one in store.recent("default", None, 2, 1, SessionRights("hr", True))] == ["2", "1"]


def test_users_and_sessions_are_found_however_the_text_was_typed(memory, store):
    memory.session("a", user="لیلی").append(user("سلام"), user("كتاب ١٢"))
    memory.session("b", user="Sara").append(user("The BOOK"))
    memory.session("booking", user="لیلی").append(user("hello"))
    memory.session("c").append(user("nothing"))
    memory.session("d", tenant="other", user="Sam").append(user("book"))

    def found(text, owner=None):
        return [(session.id, seq) for session, seq, _ in sessions_with(store, "default", owner, text)]

    assert [one[:2] for one in users_named(store, "default", "")] == [("لیلی", 2), ("Sara", 1)]
    assert [one.name for one in users_named(store, "default", "ليلى")] == ["لیلی"]
    assert found("کتاب 12") == [("a", 2)]
    assert (found("book"), found("book", "Sara")) == ([("booking", 1), ("b", 1)], [("b", 1)])


def test_a_user_with_many_sessions_is_erased_whole(memory):
    owners = {f"{owner} {number}": owner for owner in ("sara", "omid") for number in range(230)}
    batch = [
        Imported(SessionKey("default", id, owner), 0, ROW, 1, 1, None, None) for id, owner in owners.items()
    ]
    memory.store.load(batch)
    memory.erase(user="sara")
    assert [one.user for one in memory.sessions.list()] == ["omid"] * 230
