import subprocess
import sys

import pytest

import hafiza
from tests.cli import reference
from tests.fakes import assistant, user

SCOPE = hafiza.Scope(tenant="default", model="m")


def test_sessions_are_listed_shown_and_deleted(cli, memory):
    memory.session("s", tenant="acme", user="sara", ttl=600).append(user("a\x1b[2Jb"), assistant("سلام"))
    assert "Other tenants: acme" in cli("sessions", "list").err
    (listed,) = cli("sessions", "list", "--tenant", "acme", "--json").json
    assert (listed["id"], listed["user"], listed["messages"], listed["ttl"]) == ("s", "sara", 2, 600)
    assert "a\\u001b[2Jb" in cli("sessions", "show", "s", "--tenant", "acme").out
    assert cli("sessions", "show", "s", "--tenant", "acme", "--json").json == [
        user("a\x1b[2Jb"),
        assistant("سلام"),
    ]
    assert "belong" in cli("sessions", "delete", "s", "--tenant", "acme", "--user", "omid").error
    assert cli("sessions", "delete", "s", "--tenant", "acme").code == 0
    assert memory.sessions.list(tenant="acme") == []


@pytest.mark.parametrize(
    "command", ["sessions list", "cache list", "docs list", "cache explain why", "docs search why"]
)
def test_an_empty_listing_is_an_empty_array(cli, memory, command):
    assert cli(*command.split(), "--json").json == []


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sessions list --db typo.db", "no database at typo.db"),
        ("sessions show nothing", "no session 'nothing'"),
        ("sessions list --limit many", "--limit"),
        ("sessions list --budget 0", "budget"),
        ("frobnicate", "frobnicate"),
        ("cache invalidate", "--all"),
        ("cache invalidate --id 5", "no cached answer '5'"),
        ("docs add nothing.md", "nothing.md"),
        ("docs delete nothing.md", "no document"),
        ("erase", "--everything"),
        ("erase --user sara --everything", "either"),
        ("import nothing.csv", "nothing.csv"),
        ("import - --timezone Mars/Olympus", "Mars"),
        ("export --tenant nobody", "nobody"),
        ("export -o hafiza.db", "is a database"),
        ("migrate --index hnsw", "SQLite"),
        ("chat --session s --new", "not both"),
    ],
)
def test_an_error_is_one_line_that_names_its_cause(cli, upstream, memory, tmp_path, command, cause):
    assert cause in cli(*command.split()).error
    assert not (tmp_path / "typo.db").exists()


def test_explain_finds_what_chat_stored(cli, upstream):
    cli("chat", "--user", "sara", "--system", "Be brief.", input="How do I enable backups?\nAnd on a phone?")
    assert cli("cache", "explain", "How do I enable backups?").out.startswith("exact hit")
    assert cli("cache", "explain", "how can I enable backups").out.startswith("semantic hit")
    first = cli("cache", "explain", "How do I disable backups?", "--json").json[0]
    assert (first["outcome"], first["user"]) == ("miss", "sara")
    assert [(one["question"], one["served"]) for one in first["candidates"]] == [
        ("How do I enable backups?", False)
    ]
    assert "disable" in first["candidates"][0]["reason"]
    assert cli("cache", "explain", "How do I enable backups?", "--user", "omid", "--json").json == []
    assert cli("cache", "stats", "--json").json["requests"] == 2


def test_explain_finds_a_stateless_request_among_many_scopes(cli, upstream):
    with hafiza.Memory(model="m", embedder="openai:mock") as memory:
        memory.commit(
            memory.prepare("Where are your branches?", parameters={"temperature": 0}), "In Riyadh and Dubai."
        )
        for number in range(40):
            memory.cache.store("Tell me more", "No.", SCOPE, context=number, cache="exact")
    assert cli("cache", "explain", "where are your branches", "--json").json[0]["outcome"] == "semantic"


def test_answers_are_listed_counted_and_invalidated(cli, memory):
    kept = memory.cache.store("What are the fees?", "Three.", SCOPE)
    memory.cache.store("Is there a limit?", "None.", SCOPE, sources=["faq.md"])
    assert memory.cache.lookup("Is there a limit?", SCOPE)
    memory.drain()
    assert cli("cache", "invalidate", "--source", "faq.md").out == "Invalidated 1 answer.\n"
    assert not memory.cache.lookup("Is there a limit?", SCOPE)
    assert [one["state"] for one in cli("cache", "list", "--model", "m", "--json").json] == [
        "invalidated",
        "live",
    ]
    assert kept in cli("cache", "list", "--offset", 1).out
    assert ["Exact", "hits", "1"] in [line.split() for line in cli("cache", "stats").out.splitlines()]
    assert cli("cache", "invalidate", "--all").out == "Invalidated 1 answer.\n"


def test_a_folder_is_added_once_and_a_bad_file_stops_no_other(cli, upstream, tmp_path):
    (folder := tmp_path / "help" / "ar").mkdir(parents=True)
    (folder / "fees.txt").write_text("رسوم التحويل ثلاثة دنانير في كل مرة", "cp1256")
    (folder.parent / "cards.html").write_text("<h1>Cards</h1><p>A lost card is replaced.</p>", "utf-16")
    (folder.parent / "broken.pdf").write_bytes(b"%PDF-1.4 nothing")
    first = cli("docs", "add", "help")
    assert "broken.pdf" in first.error and first.out == "Added 2 documents, 1 failed.\n"
    assert cli("docs", "add", "./help/ar", folder / "fees.txt").out == "Added 0 documents, 1 unchanged.\n"
    assert cli("docs", "search", "رسوم التحويل", "--json").json[0]["document"] == "help/ar/fees.txt"
    assert "lost card" in cli("docs", "show", "help/cards.html").out
    assert cli("docs", "delete", "help/cards.html").code == 0
    assert [one["name"] for one in cli("docs", "list", "--json").json] == ["help/ar/fees.txt"]


def test_adding_a_document_again_does_not_widen_who_sees_it(cli, upstream, tmp_path):
    (file := tmp_path / "pay.md").write_text("Salaries rise in May.")
    cli("docs", "add", file, "--security", "staff")
    file.write_text("Salaries rise in June.")
    cli("docs", "add", file)
    assert cli("docs", "search", "salaries", "--json").json == []
    assert "June" in cli("docs", "search", "salaries", "--security", "staff").out


def test_erase_removes_one_user_from_the_file_and_then_the_tenant(cli, memory, tmp_path):
    memory.session("a", user="sara").append(user("MARKER"))
    memory.session("b", user="omid").append(user("kept"))
    assert "1 session and 1 message" in cli("erase", "--user", "sara").out
    assert not any(b"MARKER" in file.read_bytes() for file in tmp_path.glob("hafiza.db*"))
    assert [one.id for one in memory.sessions.list()] == ["b"]
    assert "check the names" in cli("erase", "--user", "sarah").err
    cli("erase", "--everything")
    assert memory.tenants() == []


def test_migrate_makes_the_tables(cli):
    assert cli("migrate", "--db", "new.db").code == 0
    assert cli("sessions", "list", "--db", "new.db", "--json").json == []


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", "sqlalchemy msgspec tqdm numpy"),
        ("sessions list", "tqdm numpy onnxruntime tokenizers httpx"),
    ],
)
def test_a_quick_command_loads_nothing_heavy(memory, tmp_path, command, unwanted):
    code = f"import sys; from hafiza.cli.app import run; print(run({command.split()}), *sys.modules)"
    status, *loaded = (
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).splitlines()[-1].split()
    )
    assert status == b"0" and not set(loaded) & set(unwanted.encode().split())


def test_the_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run `python -m tests.cli.reference`"
