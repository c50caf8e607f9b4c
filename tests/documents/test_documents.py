import pytest

import hafiza
from hafiza.documents import library
from tests import fakes
from tests.recall.chatter import Embedder

FAQ = "# Help\r\n## Passwords\r\nThe reset link lasts one hour.\r\n## Fees\r\nTwo euros. \0\r\n"


def names(passages):
    return sorted({passage.document for passage in passages})


def test_a_document_is_added_found_replaced_and_deleted_as_another_process_sees_it(open_memory, sql_settings):
    documents, other = (open_memory(**sql_settings).documents for _ in range(2))
    assert other.search("reset link") == []
    assert [documents.add("faq.md", FAQ, created=5), documents.add("faq.md", FAQ)] == [True, False]
    documents.add("cards.md", "Cards arrive within a week.")
    assert other.get("faq.md").text == FAQ
    assert [(info.name, info.passages) for info in other.list()] == [("cards.md", 1), ("faq.md", 2)]
    assert [info.name for info in other.list(limit=1, offset=1)] == ["faq.md"]
    (best,) = other.search("reset link", k=1)
    assert (best.document, best.heading) == ("faq.md", "Help > Passwords")
    assert best.text.endswith("lasts one hour.")

    assert documents.add("faq.md", "The reset link lasts two days.")
    assert [passage.text for passage in other.search("reset link one hour", k=1)] == [
        "The reset link lasts two days."
    ]
    assert other.get("faq.md").created == 5 < other.get("faq.md").updated
    assert [documents.delete("faq.md"), documents.delete("faq.md")] == [True, False]
    assert names(other.search("reset link", k=1)) == ["cards.md"]
    assert other.get("faq.md") is None


def test_a_search_sees_only_its_tenant_security_scope_and_domain(open_memory, sql_settings):
    documents = open_memory(**sql_settings).documents
    documents.add("all", "Pay is monthly.", tenant="acme")
    documents.add("staff", "Pay rises in May.", tenant="acme", security="staff")
    documents.add("hr", "Pay slips are online.", tenant="acme", domain="hr")
    documents.add("both", "Pay bands are secret.", tenant="acme", security="staff", domain="hr")
    documents.add("theirs", "Pay is weekly.", tenant="other")

    def seen(**scope):
        return names(documents.search("pay", tenant="acme", k=9, **scope))

    assert seen() == seen(security="hr", domain="staff") == ["all"]
    assert seen(security="staff") == ["all", "staff"]
    assert seen(domain="hr") == ["all", "hr"]
    assert seen(security="staff", domain="hr") == ["all", "both", "hr", "staff"]
    assert documents.add("all", "Pay is monthly.", tenant="acme", security="staff")
    assert seen() == []
    assert (documents.get("theirs", tenant="acme"), documents.delete("theirs", tenant="acme")) == (
        None,
        False,
    )


def test_hidden_documents_neither_crowd_out_nor_sway_the_visible(memory):
    memory.documents.add("public", "Ask about the merger at the desk.")
    before = memory.documents.search("merger date", k=1)
    memory.documents.add("secret", "# Plan\nThe merger date is set.\n" * 50, security="board")
    assert memory.documents.search("merger date", k=1) == before != []


def scope_of(documents, name="pay"):
    return documents.get(name).security, documents.get(name).domain


def test_a_replaced_document_keeps_a_scope_that_is_left_out_until_it_is_widened(open_memory, sql_settings):
    documents = open_memory(**sql_settings).documents
    documents.add("pay", "Pay is monthly.", security="staff", domain="hr")
    assert not documents.add("pay", "Pay is monthly.")
    assert documents.add("pay", "Pay is weekly.")
    assert (scope_of(documents), documents.search("pay")) == (("staff", "hr"), [])
    assert documents.add("pay", "Pay is weekly.", domain="finance")
    assert scope_of(documents) == ("staff", "finance")
    assert documents.add("pay", "Pay is weekly.", security="staff", widen=True)
    assert scope_of(documents) == ("staff", None)
    assert documents.add("pay", "Pay is weekly.", widen=True)
    assert names(documents.search("pay")) == ["pay"]


def test_a_scope_that_is_given_while_a_replacement_is_embedded_is_kept_and_checked(open_memory, sql_settings):
    other, seen = open_memory(**sql_settings).documents, []

    def embed(texts):
        other.add("pay", "Pay is secret.", security="board")
        return fakes.embed(texts)

    other.add("pay", "Pay is monthly.")
    documents = open_memory(**sql_settings, embedder=embed).documents
    assert documents.add("pay", "Pay is weekly.", check=lambda earlier: seen.append(earlier.security))
    assert (other.get("pay").text, scope_of(other), seen) == (
        "Pay is weekly.",
        ("board", None),
        [None, "board"],
    )


def test_a_check_that_raises_keeps_the_document(memory):
    def refuse(earlier):
        raise hafiza.AccessDenied(earlier.name)

    memory.documents.add("pay", "Pay is monthly.", check=refuse)
    with pytest.raises(hafiza.AccessDenied):
        memory.documents.add("pay", "Pay is weekly.", check=refuse)
    with pytest.raises(hafiza.AccessDenied):
        memory.documents.delete("pay", check=refuse)
    assert memory.documents.get("pay").text == "Pay is monthly."


def test_a_failed_replacement_keeps_the_old_version(open_memory):
    embedder = Embedder()
    documents = open_memory(embedder=embedder).documents
    documents.add("faq.md", FAQ)
    embedder.broken = True
    with pytest.raises(hafiza.ModelError):
        documents.add("faq.md", "New text.")
    assert "one hour" in documents.search("reset link")[0].text


@pytest.mark.parametrize(
    "bad",
    [
        {"name": ""},
        {"text": " \n"},
        {"text": b"x"},
        {"text": "x" * 101},
        {"security": ""},
        {"created": "now"},
        {"widen": "no"},
    ],
)
def test_a_bad_document_is_refused(memory, monkeypatch, bad):
    monkeypatch.setattr(library, "MAX_DOCUMENT_CHARACTERS", 100)
    with pytest.raises(hafiza.InvalidInput):
        memory.documents.add(**{"name": "a", "text": "b"} | bad)
    assert memory.documents.list() == []


async def test_the_async_twin_does_the_same(tmp_path):
    async with hafiza.AsyncMemory(tmp_path / "a.db", embedder=fakes.embed) as memory:
        await memory.documents.add("faq.md", FAQ)
        assert names(await memory.documents.search("fees")) == ["faq.md"]


def test_a_long_row_stays_whole_but_the_embedder_gets_only_what_it_reads(open_memory):
    def embed(texts):
        assert all(len(text.encode()) <= 1024 for text in texts)
        return [[1.0, len(text)] for text in texts]

    memory, answer = open_memory(embedder=embed), "أحضر الإيصال معك. " * 60 + "شكرا"
    memory.documents.add("faq.md", f"| Question | Answer |\n|-|-|\n| Returns | {answer} |")
    assert memory.documents.search("returns")[0].text.endswith(answer)
