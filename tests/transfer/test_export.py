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
