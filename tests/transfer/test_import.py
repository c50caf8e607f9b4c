import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hafiza
from hafiza.text import decode
from hafiza.transfer import importer, text_files
from hafiza.transfer.overlap import Fingerprint, new_ones
from tests.fakes import assistant, user
from tests.servers import redis

NOON = 1706702400  # 2024-01-31T12:00:00Z
PAIR = [user("كم الرسوم؟"), assistant('ثلاثة, "فقط"\nشكرا')]
CSV = 'session_id,role,content\ns,user,كم الرسوم؟\ns,assistant,"ثلاثة, ""فقط""\nشكرا"\n'
ROWS = [{"session_id": "s", **message} for message in PAIR]


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def chats(memory):
    return {one.id: memory.session(one.id, user=one.user).messages() for one in memory.sessions.list()}


FORMS = {
    "loose messages": lines(ROWS),
    "array of rows": json.dumps(ROWS, indent=2),
    "chat": json.dumps({"id": "s", "messages": PAIR}, indent=2),
    "chats": lines([{"conversation_id": "s", "messages": PAIR}]),
    "wrapped chats": json.dumps({"conversations": [{"sessionId": "s", "messages": PAIR}]}),
    "sessions by id": json.dumps({"s": PAIR}),
    "request and response": lines(
        [{"session": "s", "request": {"messages": PAIR[:1]}, "response": {"choices": [{"message": PAIR[1]}]}}]
    ),
    "question and answer": lines(
        [{"session": "s", "prompt": PAIR[0]["content"], "reply": PAIR[1]["content"]}]
    ),
    "json from PowerShell": lines(ROWS).replace("\n", "\r\n").encode("utf-16"),
    "csv": CSV,
    "csv UTF-8 from Excel": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "Arabic Windows": CSV.encode("cp1256"),
    "Unicode text": CSV.replace(",", "\t").replace("\t ", ", ").encode("utf-16"),
    "sep line and title": "sep=;\nتقرير المحادثات;;\n;;\n"
    + CSV.replace(",", ";").replace("; ", ", ")
    + ";;\n",
    "Arabic header": CSV.replace("session_id,role,content", "الجلسة,الدور,الرسالة").replace(
        "user", "المستخدم"
    ),
    "Persian header": CSV.replace("session_id,role,content", "جلسه,نقش,پيام").replace("assistant", "دستیار"),
    "typed by hand": CSV.replace("session_id,role,content", "Session ID, Role, Content").replace(
        "s,user,", "s, User, "
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_messages_once(cli, memory, form):
    assert cli("import", input=FORMS[form]).out == "Imported 2 messages in 1 session from standard input.\n"
    assert "Left out 2 messages: already there" in cli("import", "-", input=FORMS[form]).out
    assert chats(memory) == {"s": PAIR}


def test_a_messages_other_fields_stay_and_a_tables_other_columns_are_named(cli, memory):
    message = assistant(None, tool_calls=[{"id": "1", "function": {"name": "f"}}], label="x", user="y")
    assert (
        "fields title" in cli("import", input=lines([{"id": "s", "title": "T", "messages": [message]}])).out
    )
    assert chats(memory) == {"s": [message]}
    assert "fields mood" in cli("import", input="session,role,content,mood\nt,user,hi,glad\n").out


@pytest.mark.parametrize("named", [{}, {"session": "s"}])
def test_a_log_of_requests_gives_each_turn_once(cli, memory, named):
    said = [user("a"), assistant("b"), user("a"), assistant("b"), user("c"), assistant("d")]
    log = [
        {"id": end, **named, "messages": said[:end], "choices": [{"message": said[end]}]} for end in (1, 3, 5)
    ]
    cli("import", input=lines(log))
    assert list(chats(memory).values()) == [said]


def test_a_sqlite_table_keeps_the_order_of_its_ids_and_its_times(cli, memory, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as old, old:
        old.execute("CREATE TABLE messages (id INT, session_id, role, content, created_at)")
        rows = [
            (3, 7, "assistant", "b\0", "2024-01-31 11:00:00"),
            (1, 7, "user", "a", NOON),
            (2, "t", "user", 5, None),
        ]
        old.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?)", rows)
    assert cli("import", "old.db").code == 0
    assert chats(memory) == {"7": [user("a"), assistant("b\0")], "t": [user("5")]}
    assert [item.at for item in memory.session("7").page()] == [NOON, NOON - 3600]
    assert "among: messages" in cli("import", "old.db", "--table", "log").error
    assert "hafiza export" in cli("import", "hafiza.db").error


def test_redis_lists_are_followed_as_they_grow_and_are_trimmed(cli, memory):
    from redis import Redis

    url, said = redis.emptied().url, [user(f"message {number % 700}") for number in range(1500)]
    with Redis.from_url(url) as old:
        old.rpush("chat:a:1", *map(json.dumps, said))
        old.expire("chat:a:1", 5000)
        old.set("chat:count", 1)
        assert cli("import", url).code == 0
        assert 4000 < memory.sessions.get("a:1").ttl <= 5000
        old.ltrim("chat:a:1", -10, -1)
        old.rpush("chat:a:1", json.dumps(said[0]), json.dumps(PAIR[0]))
        cli("import", url)
        old.rpush("chat:b", "{")
        assert "key chat:b, item 0: not valid JSON" in cli("import", url).error
    assert chats(memory) == {"a:1": [*said, said[0], PAIR[0]]}


def test_a_grown_source_adds_only_its_end_even_after_the_application_has_written(cli, memory):
    said = [user("yes"), assistant("ok"), user("yes"), assistant("ok"), user("bye")]
    cli("import", input=json.dumps({"s": said[:2]}))
    memory.session("s").append(user("live"))
    for _ in range(2):
        cli("import", input=json.dumps({"s": said}))
    assert chats(memory) == {"s": [*said[:2], user("live"), *said[2:]]}


def test_the_same_words_at_another_time_are_another_message(cli, memory):
    for day in (1, 2, 1):
        cli("import", input=f"session,role,content,date\ns,user,hi,2024-03-0{day}\n")
    assert chats(memory) == {"s": [user("hi")] * 2}


def test_chats_without_ids_are_found_again_in_any_order(cli, memory):
    one, other, third = ([user("hi"), assistant(text)] for text in "abc")
    cli("import", input=lines([{"messages": chat} for chat in (one, one, other)]))
    grown = [third, [*other, user("more")], one, one]
    for _ in range(2):
        cli("import", input=json.dumps(grown))
    assert sorted(chats(memory).values(), key=str) == sorted(grown, key=str)


@given(st.lists(st.sampled_from("abc"), min_size=1), st.lists(st.sampled_from("abc")), st.data())
def test_importing_any_beginning_and_then_the_whole_gives_the_whole(texts, held, data):
    def after(source, session):
        source = [Fingerprint(text, None) for text in source]
        new = new_ones(source, [Fingerprint(text, 0) for text in session])
        return [*session, *(mark.text for mark, is_new in zip(source, new, strict=True) if is_new)]

    assert after(texts, texts[: data.draw(st.integers(0, len(texts)))]) == texts
    assert after(texts, after(texts, held)) == after(texts, held)


def test_an_interrupted_import_says_how_far_it_got_and_the_next_finishes(cli, memory, monkeypatch):
    source = {f"s{number}": [user("a"), user("a"), user("a")] for number in range(3)}
    store = type(memory.store)
    load, allowed = store.load, iter(range(4))

    def fail_in_time(self, batch):
        if next(allowed, None) is None:
            raise hafiza.StoreError("the disk is full")
        load(self, batch)

    with monkeypatch.context() as patch:
        patch.setattr(importer, "_SESSION_BYTES", 0)
        patch.setattr(importer, "_BATCH_BYTES", 0)
        patch.setattr(store, "load", fail_in_time)
        assert "so far: 4 messages in 2 sessions" in cli("import", input=json.dumps(source)).error
    assert "Imported 5 messages" in cli("import", input=json.dumps(source)).out
    assert chats(memory) == source


def test_a_session_that_is_written_to_meanwhile_is_reported(cli, store_settings, open_memory, monkeypatch):
    memory, flush = open_memory(**store_settings), importer.Importer._flush

    def after_a_live_turn(self):
        memory.session("s").append(user("live"), assistant("too"))
        flush(self)

    monkeypatch.setattr(importer.Importer, "_flush", after_a_live_turn)
    assert "'s' changed" in cli("import", "--db", store_settings["db"], input=CSV).error


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lines(ROWS) + "{oops\n", "line 3: not valid JSON"),
        ('{"role": \n' + lines(ROWS), "line 1: not valid JSON"),
        (json.dumps([*ROWS, {"role": "robot", "content": ""}], indent=0), "line 12: a message's role"),
        (json.dumps(ROWS, indent=0)[:-2], "line 11: not valid JSON"),
        (lines([{"messages": [PAIR[0], 5]}]), "line 1: message 2"),
        (lines([{"role": "user", "content": float("nan")}]), "nan"),
        (lines([{"price": 1}]), "expected role and content"),
        (lines([{"mapping": 1}]), "not as ChatGPT writes it"),
        ("[" * 100_000, "nested too deeply"),
        (CSV + "s,user,one, two\n", "line 5: the row has 4 cells"),
        (CSV + 's,user,"open\ns,user,x\n', "line 5: not valid CSV"),
        (CSV + "1.23457E+17,user,x\n", "line 5: a spreadsheet has rounded"),
        (CSV + ",user,whose\n", "line 5: session_id is empty"),
        ("session,user,role,content\ns,sara,user,a\ns,omid,user,b\n", "line 3: a session has one user"),
        ("role,content,date\nuser,a,soon\n", "line 2: cannot read the time 'soon'"),
        ("role,content,date\nuser,a,01/02/2024\n", "line 2: the date 01/02/2024 can be"),
        ("name,price\ntea,3\n", "role and content"),
        (b"PK\x03\x04 and so on", "damaged or cut short"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_row_is_named_and_nothing_is_imported(cli, memory, source, cause):
    error = cli("import", input=source).error
    assert cause in error and "Nothing was imported" in error
    assert memory.tenants() == []


def test_bad_rows_can_be_skipped_and_added_when_mended(cli, memory):
    source = lines([*ROWS, {**ROWS[0], "role": "usr", "content": "x"}, {**ROWS[0], "content": "y"}])
    result = cli("import", "--skip-bad", input=source)
    assert "line 3" in result.err and "Left out 1 row: unreadable" in result.out
    assert "Imported 1 message " in cli("import", input=source.replace("usr", "user")).out
    assert len(chats(memory)["s"]) == 4


def test_messages_with_no_content_are_named_and_not_stored(cli, memory):
    empty = [None, " ", [], [{"type": "text", "text": ""}]]
    result = {"role": "tool", "tool_call_id": "1", "content": ""}
    source = lines([*ROWS, *({**ROWS[0], "content": one} for one in empty), {**ROWS[0], **result}])
    assert "4 messages: no content (line 3; line 4; line 5; line 6)" in cli("import", input=source).out
    assert chats(memory) == {"s": [*PAIR, result]}


def test_with_recall_for_users_an_import_picks_facts_and_indexes(cli, upstream, memory):
    source = lines([{"id": "s", "user": "sara", "messages": [user("I am allergic to peanuts.")]}])
    cli("import", input=source)
    assert memory.store.facts.read("default", "sara") == []
    cli("import", "--recall", "user", input=source)
    assert [row.fact.text for row in memory.store.facts.read("default", "sara")] == [
        "I am allergic to peanuts."
    ]
    with closing(sqlite3.connect("hafiza.db")) as database:
        assert database.execute("SELECT count(*) FROM hafiza_message_index").fetchone() == (1,)


def test_a_file_that_changes_encoding_is_refused(cli, monkeypatch):
    monkeypatch.setattr(decode, "_STREAM_SAMPLE", len(CSV.encode()) - 1)
    assert "save it as UTF-8" in cli("import", input=CSV.encode() + "s,user,سلام\n".encode("cp1256")).error


def test_another_users_session_is_not_written_to(cli, memory):
    memory.session("s", user="sara").append(user("mine"))
    assert "user 'sara'" in cli("import", input=json.dumps({"first": PAIR, "s": PAIR})).error
    assert chats(memory) == {"s": [user("mine")]}


def test_options_place_the_sessions(cli, memory):
    cli("import", "--tenant", "acme", "--user", "sara", "--ttl", 600, input=CSV)
    session = memory.sessions.get("s", tenant="acme")
    assert (session.user, session.ttl) == ("sara", 600)
    assert "merge" in cli("import", "--tenant", "t", input="tenant,role,content\na,user,x\nb,user,y\n").error


def test_an_array_is_read_in_pieces_and_an_endless_value_is_refused(cli, memory, monkeypatch):
    said = [user(f"\\ \U0001f600 {'é' * number}", flag=True) for number in range(60)]
    monkeypatch.setattr(text_files, "_CHUNK", 7)
    monkeypatch.setattr(text_files, "MAX_VALUE_CHARACTERS", 1000)
    assert cli("import", input=json.dumps(said)).code == 0
    assert list(chats(memory).values()) == [said]
    assert "is over" in cli("import", input=json.dumps([user("x" * 5000)])).error
