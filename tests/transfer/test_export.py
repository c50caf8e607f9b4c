import json

import pytest

import hafiza
from hafiza.stores.protocols.sessions import Summary
from hafiza.transfer import exporter
from tests.fakes import assistant, user
from tests.servers import redis

ODD = [
    user("NUL\0 lone\ud800 سلام\u200c\u2028\x9b\x7f\u202e", timestamp="soon", _mine={"n": [1.5, 2**70]}),
    assistant(
        None, tool_calls=[{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]
    ),
    {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": "\r\n"}]},
]


@pytest.fixture
def filled(open_memory):
    memory = open_memory()
    session = memory.session("جلسة ", tenant="acme", user="sara", ttl=3600, security="hr")
    session.append(*ODD, user("removed"), at=5.25)
    session.pop()
    session.append(user("after a gap"), assistant("last"))
    store = memory.store.sessions
    store.save_summary(store.find("acme", session.id), Summary(5, "خلاصه", "default", 9.5), 0)
    memory.session(session.id).append(user("the same id in another tenant"))
    return memory


def test_an_export_comes_back_the_same_from_every_store(cli, filled, store_settings, open_memory, tmp_path):
    if store_settings["db"] == str(tmp_path / "hafiza.db"):
        store_settings = {**store_settings, "db": "other.db"}
    flags = [f"--{name}={value}" for name, value in store_settings.items()]
    exported = cli("export").out
    for _ in range(2):
        assert cli("import", *flags, input=exported).code == 0
    there, here = (
        [json.loads(line) for line in text.splitlines()] for text in (cli("export", *flags).out, exported)
    )
    for line in here:  # Redis keeps a session's own times to the millisecond
        line |= {name: pytest.approx(line[name], abs=1e-3) for name in ("created", "updated", "expires")}
    assert there == here and there[0]["security"] == "hr"
    session = open_memory(**store_settings).session("جلسة ", tenant="acme", user="sara")
    assert session.messages() == [*ODD, user("after a gap"), assistant("last")]
    assert session.summaries() == [Summary(4, "خلاصه", "default", 9.5)]


def test_a_session_on_many_lines_is_one_session(cli, filled, monkeypatch):
    whole = cli("export").out
    with monkeypatch.context() as patch:
        patch.setattr(exporter, "_LINE_BYTES", 0)
        patch.setattr(exporter, "_PAGE", 2)
        cli("export", "-o", "out.jsonl")
    cli("import", "out.jsonl", "--db", "other.db")
    assert cli("export", "--db", "other.db").out == whole
    assert not set(whole) & set("\u2028\x9b\x7f\u202e")


def test_documents_move_and_redis_refuses_them_before_anything_is_written(cli, upstream, filled):
    filled.documents.add("faq.md", "# Fees\nThree dinars.", tenant="acme", security="staff")
    exported, url = cli("export").out, redis.emptied().url
    assert "1 document" in cli("import", "--db", "other.db", input=exported).out
    assert cli("export", "--db", "other.db").out == exported
    assert "--skip-documents" in cli("import", "--db", url, input=exported).error
    assert cli("export", "--db", url).out == ""
    assert "Left out 1 document" in cli("import", "--db", url, "--skip-documents", input=exported).out


def test_an_import_never_widens_a_document(cli, upstream, memory):
    memory.documents.add("pay.md", "Old.", security="hr", domain="staff")
    for scope in ({}, {"security": None, "domain": None}):
        line = {"hafiza": 1, "tenant": "default", "document": "pay.md", "text": f"New {len(scope)}.", **scope}
        assert "Kept the narrower scope of 1 document" in cli("import", input=json.dumps(line)).out
        document = memory.documents.get("pay.md")
        assert (document.text, document.security, document.domain) == (line["text"], "hr", "staff")


def test_a_claimed_name_stays_claimed_and_the_first_format_still_imports(cli, memory, open_memory):
    memory.session_for("s", hafiza.Caller(user="sara", claimed=True)).append(user("hi"))
    line = json.loads(cli("export").out)
    first = {name: value for name, value in line.items() if name != "claimed"} | {
        "hafiza": 1,
        "session": "old",
    }
    cli("import", "--db", "other.db", input=f"{json.dumps(line)}\n{json.dumps(first)}")
    assert {one.id: one.claimed for one in open_memory(db="other.db").sessions.list()} == {
        "s": True,
        "old": False,
    }


def test_a_reply_keeps_its_origin_and_sources(cli, upstream, open_memory):
    memory = open_memory(model=lambda messages: "Three dinars.", model_id="m")
    memory.documents.add("fees.md", "The transfer fee is three dinars.")
    for id in "ab":
        memory.session(id, user="sara").chat("What is the transfer fee?")
    cli("import", "--db", "other.db", input=cli("export").out)
    lines = map(json.loads, cli("export", "--db", "other.db").out.splitlines()[:2])
    notes = [line["messages"][-1]["_hafiza"] for line in lines]
    assert [(one["source"], one["sources"]) for one in notes] == [
        ("model", ["fees.md"]),
        ("exact", ["fees.md"]),
    ]


@pytest.fixture
def remembered(open_memory):
    memory = open_memory()
    session = memory.session("s", user="sara")
    session.append(user("removed"))
    session.pop()
    for at, text in enumerate(["I live in Dubai.", "I am allergic to peanuts.", "I moved to Riyadh."], 1):
        session.append(user(text), assistant("Noted."), at=at)
    memory.facts.add("I prefer short answers.", user="sara", security="hr")
    memory.facts.add("أنا نباتي.", user="omid")
    (allergy,) = (one for one in memory.facts.list(user="sara", pick=True) if "peanuts" in one.text)
    memory.facts.forget(allergy.id, user="sara")
    return memory


def facts_in(memory, name="sara", **options):
    found = memory.facts.list(user=name, superseded=True, **options)
    return {(one.text, one.session, one.security, bool(one.superseded_by)) for one in found}


def test_facts_come_back_whole_from_every_store(
    cli, remembered, store_settings, open_memory, tmp_path, monkeypatch
):
    if store_settings["db"] == str(tmp_path / "hafiza.db"):
        store_settings = {**store_settings, "db": "other.db"}
    flags = [f"--{name}={value}" for name, value in store_settings.items()]
    monkeypatch.setattr(exporter, "_LINE_BYTES", 50)
    exported = cli("export").out
    assert "4 facts, 1 forgotten fact" in cli("import", *flags, input=exported).out
    assert "Left out 4 facts: already there" in cli("import", *flags, input=exported).out
    other = open_memory(**store_settings)
    assert facts_in(other) == facts_in(other, pick=True) == facts_in(remembered)
    assert ("I live in Dubai.", "s", None, True) in facts_in(other) and facts_in(other, "omid")
    session = other.session("s", user="sara")
    said = {item.seq: item.message["content"] for item in session.page()}
    assert all(said[one.seq] == one.text for one in other.facts.list(user="sara") if one.session)
    assert "peanuts" not in str(session.context("What can I eat?").messages)


def test_an_older_export_does_not_bring_back_a_fact_that_was_forgotten_since(cli, remembered):
    exported = cli("export").out
    remembered.session("s", user="sara").delete()
    remembered.facts.forget(remembered.facts.list(user="omid")[0].id, user="omid")
    assert "Left out 1 fact: forgotten here" in cli("import", input=exported).out
    assert facts_in(remembered, "omid") == set()


def test_facts_moved_to_another_tenant_are_the_same_facts_there(cli, remembered):
    cli("import", "--tenant", "acme", input=cli("export").out)
    remembered.facts.add("أنا نباتي.", tenant="acme", user="omid")
    assert len(remembered.facts.list(tenant="acme", user="omid")) == 1
    assert facts_in(remembered, tenant="acme", pick=True) == facts_in(remembered)


def test_what_stays_behind_is_said(cli, filled):
    assert "Not exported" not in cli("export").err
    filled.keys.create()
    filled.cache.store("Fees?", "Three.", hafiza.Scope(tenant="acme", model="m"))
    notes = cli("export").err
    assert "1 API key" in notes and "cached answers" in notes


def test_one_users_export_holds_nobody_elses(cli, filled):
    filled.documents.add("faq.md", "Three dinars.", tenant="acme")
    assert [json.loads(line)["user"] for line in cli("export", "--user", "sara").out.splitlines()] == ["sara"]


def test_an_expired_session_does_not_come_back(cli, filled):
    line = json.loads(cli("export", "--tenant", "acme").out) | {"expires": 10}
    assert "Left out 1 session: expired" in cli("import", "--db", "other.db", input=json.dumps(line)).out
    assert cli("export", "--db", "other.db").out == ""


def test_a_summary_is_not_put_over_other_messages(cli, filled, open_memory):
    other = open_memory(db="other.db").session("جلسة ", tenant="acme", user="sara")
    other.append(user("something else"))
    assert "Left out 1 summary" in cli("import", "--db", "other.db", input=cli("export").out).out
    assert other.summaries() == []


def test_a_failed_export_leaves_the_old_file(cli, filled, tmp_path, monkeypatch):
    def fail(line):
        raise hafiza.StoreError("the connection was lost")

    (tmp_path / "out.jsonl").write_text("old")
    monkeypatch.setattr(exporter, "_finished", fail)
    assert "lost" in cli("export", "-o", "out.jsonl").error
    assert (tmp_path / "out.jsonl").read_text() == "old"
