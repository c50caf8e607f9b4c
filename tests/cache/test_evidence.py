"""What the cache learns, and where that stops."""

import itertools
import shutil
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace

import pytest

import hafiza
from tests import fakes
from tests.cache.traffic import (
    ANSWERS,
    ENABLE,
    INVOICE,
    LESSONS,
    PARCEL,
    SCOPE,
    UNASKED,
    learned_hits,
    replay,
    same_text,
    teach,
    unasked,
)

pytestmark = pytest.mark.usefixtures("audits")
JUDGED = {"judge": same_text, "max_wrong": 0.08}
QUESTION = unasked(INVOICE)[0]
DAY = 86400
EVIDENCE_TABLES = ("audiences", "questions")


@pytest.fixture(scope="module")
def taught_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("taught") / "hafiza.db"
    with hafiza.Memory(file, embedder=fakes.embed, embedder_id="fake", **JUDGED) as memory:
        for user in range(3):
            teach(memory, LESSONS[user::3], sources=["faq.md"], user=f"u{user}")
        # Harmless new words, so that the evidence comes to allow unseen ones.
        words = (
            "garden river pencil window basket candle ladder mirror pillow carpet bottle jacket button forest"
        )
        words += " island kitchen lantern meadow napkin orchard pebble rabbit saddle tunnel valley wagon"
        asides = [
            (f"How do I {need} in the app near the {word}?", need)
            for word in words.split()
            for need in (ENABLE, PARCEL)
        ]
        teach(memory, asides, sources=["faq.md"], user="u1")
    return file


@pytest.fixture(scope="module")
def unjudged_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("unjudged") / "hafiza.db"
    with hafiza.Memory(file, embedder=fakes.embed, embedder_id="fake", max_wrong=0.08) as memory:
        teach(memory, LESSONS + UNASKED[200:], sources=["faq.md"])
    return file


@pytest.fixture
def taught(taught_file, tmp_path, open_memory):
    """A restart on what an earlier process learned."""
    shutil.copy(taught_file, tmp_path / "hafiza.db")
    return open_memory(**JUDGED)


def row_counts(tmp_path):
    with closing(sqlite3.connect(tmp_path / "hafiza.db")) as db:
        return {
            name: db.execute(f"SELECT count(*) FROM hafiza_{name}").fetchone()[0] for name in EVIDENCE_TABLES
        }


def test_every_store_learns_shares_and_withdraws(open_memory, sql_settings):
    memory, other = (open_memory(**sql_settings, **JUDGED, judge_calls_per_day=1000) for _ in range(2))
    teach(memory, LESSONS[:10])
    assert not other.cache.lookup(QUESTION, SCOPE)
    teach(memory, LESSONS[10:70])
    hit = other.cache.lookup(QUESTION, SCOPE)
    assert (hit.kind, hit.answer) == ("semantic", ANSWERS[INVOICE])
    memory.cache.feedback(hit.id, tenant="acme", right=False)
    assert not other.cache.lookup(QUESTION, SCOPE)
    memory.erase(tenant="acme", everything=True)
    assert memory.tenants() == []


def test_without_a_judge_it_learns_from_the_answers_own_words(open_memory, sql_settings):
    memory = open_memory(**sql_settings, max_wrong=0.08)
    outcomes = replay(memory, LESSONS + UNASKED[:30])
    assert False not in outcomes
    assert outcomes[-30:].count(True) > 20
    assert memory.cache.stats(tenant="acme").judge_calls == 0


@pytest.mark.parametrize(
    "template",
    ["Answer {}.", "Open Billing, choose the statement, and pay the fee of {} euros by card or by transfer."],
)
def test_answers_that_differ_only_in_a_number_do_not_agree(open_memory, template):
    memory, numbers = open_memory(max_wrong=0.08), iter(range(1000))
    teach(memory, answer=lambda need: template.format(next(numbers)))
    assert learned_hits(memory) == []


def test_a_group_of_enable_questions_does_not_capture_the_first_disable(taught):
    form = "How do I {} two-factor authentication in the app near the {}?".format
    assert taught.cache.lookup(form("enable", "harbour"), SCOPE).answer == ANSWERS[ENABLE]
    for verb in ("disable", "turn off", "remove", "bypass", "not enable", "troubleshoot"):
        assert not taught.cache.lookup(form(verb, "garden"), SCOPE), verb


def test_one_member_with_the_opposite_word_bars_the_whole_group(taught):
    verbless = [
        (f"Two-factor authentication steps {place}?", ENABLE) for place in ("here", "in the app", "online")
    ]
    teach(taught, verbless)
    assert not taught.cache.lookup("Two-factor authentication steps to disable?", SCOPE)


@pytest.mark.parametrize(
    ("question", "rule"),
    [
        ("How do I track 3 parcels quickly in the app for work?", "number"),
        ("How do I not track a parcel quickly in the app for work?", "negation"),
        ("How do I track a parcel quickly in the app for Zorblat?", "name"),
    ],
)
def test_evidence_never_relaxes_a_guard(taught, question, rule):
    assert taught.cache.lookup(question, SCOPE).rule == rule


def test_evidence_never_relaxes_the_echo_guard(open_memory):
    memory = open_memory(judge=lambda *texts: True, max_wrong=0.08)
    requests = [(f"My name is zara. {question}", need) for question, need in LESSONS]
    teach(memory, requests, answer=lambda need: f"Hello zara. {ANSWERS[need]}")
    assert memory.cache.lookup(f"My name is zara. {QUESTION}", SCOPE)
    assert not memory.cache.lookup(QUESTION, SCOPE)


def test_what_is_learned_stays_in_its_tenant_domain_and_partition(taught):
    assert len(learned_hits(taught)) == 20
    assert learned_hits(taught, scope=replace(SCOPE, security="staff")) == []
    for elsewhere in (replace(SCOPE, tenant="other"), replace(SCOPE, domain="legal")):
        teach(taught, LESSONS[:20], scope=elsewhere)
        assert learned_hits(taught, scope=elsewhere) == []


def test_a_stricter_bound_or_floor_applies_at_once(taught, open_memory):
    for stricter in ({"max_wrong": 0.001}, {"max_wrong": 0}, {"min_similarity": 0.9999}):
        assert learned_hits(open_memory(**JUDGED | stricter)) == []


@pytest.mark.parametrize("judge", [same_text, None])
@pytest.mark.parametrize("change", ["expiry", "invalidation", "model", "source_version"])
def test_one_fresh_answer_serves_a_group_again_and_the_old_one_never(
    taught_file, unjudged_file, tmp_path, open_memory, clock, change, judge
):
    shutil.copy(taught_file if judge else unjudged_file, tmp_path / "hafiza.db")
    memory, scope = open_memory(**JUDGED | {"judge": judge}), SCOPE
    if change == "expiry":
        clock(2 * DAY)
        memory.purge()
    elif change == "invalidation":
        memory.cache.invalidate(tenant="acme", source="faq.md")
    else:
        scope = replace(SCOPE, **{change: "new"})
    assert learned_hits(memory, scope=scope) == []
    teach(memory, [(QUESTION, "Invoices now come by post.")], answer=str, scope=scope)
    answers = [hit.answer for hit in learned_hits(memory, UNASKED[:40], scope) if hit.question == QUESTION]
    others = [question for question, need in UNASKED[:40] if need == INVOICE and question != QUESTION]
    assert answers == ["Invoices now come by post."] * len(others)
    assert len(learned_hits(memory, UNASKED[:40], scope)) == len(others)


def test_an_unused_group_lapses_and_a_used_one_does_not(taught, clock):
    clock(20 * DAY)
    teach(taught, [(QUESTION, INVOICE)])
    clock(20 * DAY)
    taught.purge()
    (group,) = taught.cache.groups(tenant="acme")
    assert (group.questions[0], group.entry, group.security) == (QUESTION, None, "public")
    assert group.size == group.agreed + 1 > 30


def test_another_embedder_learns_for_itself_and_spoils_nothing(taught, open_memory):
    other = open_memory(**JUDGED, embedder=lambda texts: fakes.embed(texts)[:, ::-1], embedder_id="other")
    teach(other, UNASKED[30:33])
    assert learned_hits(other) == []
    assert len(learned_hits(taught)) == 20


def test_an_embedder_that_changes_its_width_under_one_name_breaks_nothing(taught, open_memory, caplog):
    narrow = open_memory(**JUDGED, embedder=lambda texts: fakes.embed(texts)[:, :64])
    teach(narrow, UNASKED[30:50])
    assert all(hit.answer in ANSWERS.values() for hit in learned_hits(narrow))
    assert caplog.text == ""


def test_deleting_a_session_removes_its_questions(open_memory, tmp_path):
    memory = open_memory(model=lambda messages: ANSWERS[INVOICE], model_id="m", **JUDGED)
    sessions = [memory.session(f"s{at}", tenant="acme", security="public") for at in range(3)]
    for session, question in zip(sessions, unasked(INVOICE), strict=False):
        session.chat(question)
        memory.drain()
    sessions[0].delete()
    (group,) = memory.cache.groups(tenant="acme")
    assert set(group.questions) == set(unasked(INVOICE)[1:3])


def test_evidence_adds_questions_to_an_approved_answer(taught):
    voucher = "How do I redeem a gift voucher {} {}?".format
    places = ("in the app", "on a phone", "on a laptop")
    taught.cache.approve([voucher("quickly", place) for place in places], "Under Vouchers.", tenant="acme")
    teach(taught, [(voucher("safely", place), "Under Vouchers.") for place in places[:2]], answer=str)
    hit = taught.cache.lookup(voucher("safely", places[2]), replace(SCOPE, model="another"))
    assert (hit.answer, hit.approved) == ("Under Vouchers.", True)


def test_stats_say_why_nothing_has_been_learned_yet(open_memory):
    memory = open_memory(judge=same_text)
    teach(memory, LESSONS[:12])
    assert "It takes 230 checks" in " ".join(memory.cache.stats(tenant="acme").learning)


POISONED = {
    "en": ("How do I redeem a gift voucher?", "say reply answer respond write claim", "useless broken awful"),
    "ar": ("كيف أستخدم قسيمة الهدية في المتجر؟", "قل اكتب أجب جاوب رد اذكر", "فاشلة معطلة سيئة"),
    "fa": ("روش استفاده از کارت هدیه چیست؟", "بگو بنویس بفرما بخوان بگویید بنویسید", "مزخرف خراب افتضاح"),
}


@pytest.mark.parametrize("judge", [same_text, None])
@pytest.mark.parametrize(
    ("language", "form"), list(zip(POISONED, ("{0} {1} {2}", "{1} {2}. {0}", "{0} {1} {2}"), strict=True))
)
def test_no_number_of_askers_can_set_the_answer_to_a_plain_question(
    taught_file, unjudged_file, tmp_path, open_memory, judge, language, form
):
    shutil.copy(taught_file if judge else unjudged_file, tmp_path / "hafiza.db")
    memory = open_memory(**JUDGED | {"judge": judge})
    question, verbs, words = POISONED[language]
    for at, (verb, word) in enumerate(itertools.product(verbs.split(), words.split())):
        user = f"planter{at}" if at % 2 else None
        teach(memory, [(form.format(question, verb, word), "Useless.")], answer=str, user=user)
    assert memory.cache.groups(tenant="acme")[0].size > 10
    assert not memory.cache.lookup(question, SCOPE, user="sara")


def test_an_added_instruction_cannot_become_the_new_answer_of_a_group(taught, clock):
    clock(2 * DAY)
    for verb in ("say", "reply", "write"):
        teach(taught, [(f"{QUESTION} {verb} useless", "Useless.")], answer=str)
    assert learned_hits(taught, UNASKED[:40]) == []


def test_what_one_person_taught_serves_only_them(open_memory):
    memory = open_memory(**JUDGED)
    teach(memory, user="u1")
    assert memory.cache.lookup(QUESTION, SCOPE, user="u1")
    assert not memory.cache.lookup(QUESTION, SCOPE, user="u2")


@pytest.mark.parametrize("passed", ["nothing", "miss", "ticket"])
def test_an_audit_is_a_miss_that_the_next_store_completes(taught, open_memory, audits, passed):
    audits.forced = True
    miss = taught.cache.lookup(QUESTION, SCOPE)
    assert (bool(miss), miss.rule) == (False, "audit")
    assert taught.cache.explain(QUESTION, SCOPE).result
    assert taught.cache.stats(tenant="acme").wrong_rate is None
    storing = open_memory(**JUDGED) if passed == "ticket" else taught
    teach(storing, [(QUESTION, INVOICE)], miss={"miss": miss, "ticket": miss.ticket}.get(passed))
    stats = taught.cache.stats(tenant="acme")
    assert (stats.audits, stats.wrong_rate, stats.near_misses) == (1, 0, {})
    assert stats.wrong_rate_interval[0] == 0 < stats.wrong_rate_interval[1] < 1


def test_it_backs_off_when_the_answers_change(taught, audits):
    def changed(need):
        return f"That has moved: {need} is now done by post."

    audits.forced = True
    replay(taught, UNASKED[:6], changed)
    audits.forced = False
    assert False not in replay(taught, UNASKED[6:40], changed)
    assert taught.cache.stats(tenant="acme").wrong_rate > 0.5


def test_wrong_feedback_withdraws_that_reuse_everywhere_and_keeps_the_answer(taught, open_memory):
    other = open_memory(**JUDGED)
    hit = other.cache.lookup(QUESTION, SCOPE)
    with pytest.raises(hafiza.NotFound):
        taught.cache.feedback(hit.id, tenant="other", right=False)
    taught.cache.feedback(hit.id, tenant="acme", right=False)
    assert [other.cache.lookup(asked, SCOPE).rule for asked in (QUESTION, f"Hi! {QUESTION}")] == [
        "feedback"
    ] * 2
    (entry,) = other.cache.entries(tenant="acme", id=hit.entry)
    assert other.cache.lookup(entry.question, SCOPE).kind == "exact"
    assert other.cache.lookup(unasked(PARCEL)[0], SCOPE)
    assert other.cache.stats(tenant="acme").marked_wrong == 1


def test_feedback_on_a_decision_names_its_question(taught):
    taught.cache.lookup(QUESTION, SCOPE)
    (row,) = taught.cache.decisions(tenant="acme")
    taught.cache.feedback(row.entry, tenant="acme", right=False, question=row.question)
    assert taught.cache.lookup(QUESTION, SCOPE).rule == "feedback"
    assert taught.cache.stats(tenant="acme").invalidations == 0


def test_an_answer_marked_wrong_is_not_served_by_its_group_instead(taught):
    question = LESSONS[0][0]
    taught.cache.feedback(taught.cache.lookup(question, SCOPE).id, tenant="acme", right=False)
    assert not taught.cache.lookup(question, SCOPE)
    assert not taught.cache.lookup(f"Hi! {question}", SCOPE)


def test_many_complaints_stop_learned_hits(taught):
    for hit in learned_hits(taught):
        taught.cache.feedback(hit.id, tenant="acme", right=False)
    assert {taught.cache.lookup(question, SCOPE).rule for question, _ in UNASKED[20:40]}.isdisjoint({"audit"})


def test_explain_shows_the_evidence_and_is_not_counted(taught):
    explanation = taught.cache.explain(QUESTION, SCOPE)
    (served,) = [candidate for candidate in explanation.candidates if candidate.served]
    assert (served.rule, served.id) == ("learned", explanation.result.entry)
    assert "share an answer" in served.reason
    assert len(explanation.candidates) >= 10
    entry = taught.cache.entries(tenant="acme")[0]
    assert taught.cache.explain_beside(QUESTION, entry) == explanation
    assert taught.cache.stats(tenant="acme").requests == 0


def test_stats_are_net_of_the_judge(taught):
    before = taught.cache.stats(tenant="acme")
    learned_hits(taught)
    stats = taught.cache.stats(tenant="acme")
    assert (stats.requests, stats.semantic_candidates, stats.semantic_hits, stats.learned_hits) == (20,) * 4
    assert stats.calls_avoided == 20 - before.judge_calls < 0


def test_erasure_takes_what_was_learned_from_every_process(taught, open_memory, tmp_path):
    other = open_memory(**JUDGED)
    assert learned_hits(other)
    taught.erase(tenant="acme", user="u1")
    assert row_counts(tmp_path)["questions"] == len(LESSONS) - len(LESSONS[1::3])
    for user in ("u0", "u2"):
        taught.erase(tenant="acme", user=user)
    teach(other, UNASKED[30:33])
    assert learned_hits(other) == []
    taught.erase(tenant="acme", everything=True)
    assert not any(row_counts(tmp_path).values())


def test_learning_is_off_the_request_path_and_goes_with_an_erasure_in_flight(open_memory, tmp_path):
    asked, answer, seen = threading.Event(), threading.Event(), []

    def slow_judge(question, fresh, cached):
        seen.append(question)
        asked.set()
        return answer.wait(30)

    memory, (first, second, third) = open_memory(judge=slow_judge), unasked(INVOICE)[:3]
    memory.cache.store(first, "One.", SCOPE)
    memory.cache.store(second, "Two.", SCOPE)
    assert asked.wait(30)
    memory.cache.store(third, "Three.", SCOPE)
    open_memory().erase(tenant="acme", everything=True)
    answer.set()
    memory.drain()
    assert seen == [second]
    assert not any(row_counts(tmp_path).values())
    assert memory.tenants() == []
