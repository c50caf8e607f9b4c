import zlib
from itertools import count

import numpy as np
import pytest

import hafiza
from tests.fakes import assistant, user
from tests.recall.chatter import chatter

QUESTION = "How long does the reset link last?"
HELP = {
    "reset": "# Passwords\nA reset link lasts one hour. Ask for a new one on the sign-in page.",
    "refunds": "# الاسترجاع\nيمكنك إرجاع المنتج واسترداد المبلغ كاملا خلال ثلاثين يوما من الشراء.",
    "shipping": "# ارسال\nسفارش‌ها ظرف سه روز کاری با پست به دست مشتری می‌رسد. ارسال رایگان است.",
}
_sessions = count()


def ask(memory, **scope):
    return memory.session(f"s{next(_sessions)}", user="sara", **scope).chat(QUESTION)


def test_a_turn_quotes_passages_beside_recalled_messages_and_names_its_sources(open_memory, model):
    memory = open_memory(model=model, budget=500)
    memory.documents.add("faq.md", "# Passwords\nThe reset link lasts one hour.\n" * 40)
    session = memory.session("s")
    session.append(user("My reset link is broken."), *chatter(60))
    memory.drain()
    context = session.context(QUESTION)
    names = [part.name for part in context.parts]
    assert names == ["system", "summary", "recent", "recalled", "passages", "question"]
    assert context.tokens <= 500 and "is broken" in context.parts[3].messages[0]["content"]
    assert session.chat(QUESTION).sources == ["faq.md"]
    assert model.prompts[-1][-3]["role"] == "user"
    assert "<<<passages from documents" in model.prompts[-1][-3]["content"]


def test_documents_that_are_not_used_take_no_room_from_the_history(open_memory):
    memory = open_memory(budget=500)
    memory.documents.add("faq.md", "Zzz qqq.")
    memory.session("s").append(*chatter(24))
    assert memory.session("s").context("And the soup?").messages[1:-1] == chatter(24)


@pytest.fixture(scope="module")
def help_desk():
    with hafiza.Memory(":memory:") as memory:
        for name, text in HELP.items():
            memory.documents.add(name, text)
        yield memory


@pytest.mark.parametrize(
    ("question", "sources"),
    [
        ("I forgot my password", ["reset"]),
        ("كيف أعيد تعيين كلمة السر للدخول؟", ["reset"]),
        ("Can I get my money back?", ["refunds"]),
        ("چطور پولم را پس بگیرم؟", ["refunds"]),
        ("When will my order arrive?", ["shipping"]),
        ("سفارشم کی می‌رسد؟", ["shipping"]),
        ("What is the capital of Peru?", []),
        ("Write a poem about the sea", []),
        ("Thanks!", []),
        ("Good morning", []),
        ("السلام عليكم", []),
        ("سلام، وقت بخیر", []),
        ("من فاز بكأس العالم؟", []),
        ("بلندترین کوه ایران کدام است؟", []),
    ],
)
def test_only_relevant_passages_enter_a_turn_in_any_language(help_desk, question, sources):
    assert help_desk.session("s").context(question).sources[:1] == sources


def test_a_greeting_gets_no_passage_even_from_a_document_that_opens_with_it(memory):
    memory.documents.add("welcome", "Good morning! Hello and welcome.")
    assert memory.session("s").context("Good morning!").sources == []


def test_the_best_passage_is_quoted_with_the_text_around_it_in_its_paragraph(memory):
    before, after = "Zebras graze at dawn. " * 14, "Vultures wait by noon. " * 13
    memory.documents.add(
        "long", f"Quite apart.\n\n{before}Error E4711 means that the tray is jammed. {after}"
    )
    quoted = str(memory.session("s").context("E4711 tray jammed").messages)
    assert memory.documents.list()[0].passages > 2
    assert (quoted.count("Zebras"), quoted.count("Vultures"), quoted.count("E4711 means")) == (14, 13, 1)


def test_a_follow_up_takes_its_subject_from_the_question_before(open_memory):
    def embed(texts):
        seeds = [0 if "reset" in text else zlib.crc32(text.encode()) for text in texts]
        return [np.random.default_rng(seed).standard_normal(512) for seed in seeds]

    memory = open_memory(embedder=embed)
    memory.documents.add("reset", HELP["reset"])
    session = memory.session("follow-up")
    assert session.context("Why an hour, though?").sources == []
    session.append(user(QUESTION), assistant("One hour."))
    assert session.context("Why an hour, though?").sources == ["reset"]
    assert session.context("Thanks!").sources == []


@pytest.mark.parametrize(
    "change",
    [
        lambda documents: documents.add("faq.md", "The reset link lasts two days."),
        lambda documents: documents.delete("faq.md"),
        lambda documents: documents.add("news.md", "Links now last for ever."),
    ],
    ids=["replaced", "deleted", "another added"],
)
def test_an_answer_is_not_reused_once_its_documents_differ(open_memory, sql_settings, model, change):
    memory = open_memory(**sql_settings, model=model, model_id="fake")
    memory.documents.add("faq.md", "The reset link lasts one hour.")
    ask(memory)
    memory.documents.add("faq.md", "The reset link lasts one hour.")
    memory.documents.add("staff.md", "Staff links last longer.", security="staff")
    again = ask(memory)
    assert (again.source, again.sources) == ("exact", ["faq.md"])
    change(open_memory(**sql_settings).documents)
    assert ask(memory).source == "model"


def test_an_answer_made_without_documents_is_not_reused_once_there_are_some(memory):
    ask(memory)
    memory.documents.add("faq.md", "The reset link lasts one hour.")
    assert ask(memory).sources == ["faq.md"]


def test_an_answer_is_not_stored_if_its_source_changed_while_it_was_written(memory):
    memory.documents.add("faq.md", "The reset link lasts one hour.")
    turn = memory.session("s").prepare(QUESTION)
    memory.documents.add("faq.md", "The reset link lasts two days.")
    assert memory.commit(turn, "One hour.").id is None
    assert memory.cache.entries() == []


def test_an_applications_own_answer_that_cites_a_document_is_withdrawn_with_it(open_memory, sql_settings):
    memory, scope = open_memory(**sql_settings), hafiza.Scope(tenant="default", model="m")
    memory.documents.add("faq.md", "The reset link lasts one hour.")
    memory.cache.store(QUESTION, "One hour.", scope, sources=["faq.md"])
    assert memory.cache.lookup(QUESTION, scope)
    memory.documents.delete("faq.md")
    assert not memory.cache.lookup(QUESTION, scope)
