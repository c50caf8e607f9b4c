import pytest
from hypothesis import given
from hypothesis import strategies as st

from hafiza.cache.verifier import about_now, echo_conflict, unfit_answer


@pytest.mark.parametrize(
    "question",
    [
        "What's the gold price today?",
        "Is the site down right now?",
        "What time is it in Lima?",
        "weather lisbon",
        "ما هي آخر الأخبار؟",
        "الجو عامل ايه النهارده",
        "شو سعر الدولار هلق",
        "قیمت دلار چنده",
        "الان بانک بازه؟",
    ],
)
def test_a_question_about_the_present_is_noticed(question):
    assert about_now(question)


@pytest.mark.parametrize(
    "question",
    [
        "How do I open a current account?",
        "What is alternating current?",
        "I lost my card. What now?",
        "Do you know about snow?",
        "كم مرة في اليوم آخذ الدواء؟",
        "هل فعلاً يفيد الليمون؟",
        "رمز فعلی را فراموش کردم",
    ],
)
def test_a_timeless_question_is_not_about_the_present(question):
    assert not about_now(question)


@pytest.mark.parametrize(
    "answer",
    [
        "I’m sorry, but I can’t help with that.",
        "I don't have access to your account.",
        "As an AI language model, I cannot give legal advice.",
        "عذراً، لا يمكنني مساعدتك في ذلك.",
        "ليس لدي معلومات عن هذا.",
        "متأسفم، نمی‌توانم در این مورد کمک کنم.",
        "اطلاعاتی در این باره ندارم.",
    ],
)
def test_a_refusal_is_noticed(answer):
    assert unfit_answer("Why?", answer) == "the answer is a refusal"


@pytest.mark.parametrize(
    "answer",
    [
        "You can't change a closed order, but you can return it.",
        "I'm sorry to hear that! Freeze the card in the app.",
        "I can't help but agree.",
        "لا يمكنك إلغاء الطلب بعد شحنه.",
        "شما نمی‌توانید سفارش ارسال‌شده را لغو کنید.",
        "Open Settings. " * 30 + "I can't help with the rest.",
    ],
    ids=lambda answer: answer[:30],
)
def test_an_ordinary_answer_is_no_refusal(answer):
    assert unfit_answer("Why?", answer) is None


@pytest.mark.parametrize(
    ("asked", "stored", "answer", "detail"),
    [
        ("Where is my order?", "Where is order 48,213?", "Order 48213 has shipped.", "48213"),
        ("Send the link", "Send the link to kim@example.org", "Sent to Kim@example.org.", "example"),
        ("How do I log in?", "hi i'm tamsin, how do i log in?", "Hi Tamsin! Use the app.", "amsin"),
        ("how do i pay someone", "how do i pay okonkwe", "Add Okonkwe as a payee.", "konkwe"),
        ("Do you deliver?", "Do you deliver? I live on Birch Lane", "Yes, to Birch Lane.", "irch"),
        ("كيف أدخل؟", "اسمي وفاء، كيف أدخل؟", "أهلاً وفاء، استخدمي التطبيق.", "وفاء"),
        ("كيف أحول المبلغ؟", "كيف أحول المبلغ لخالد؟", "أضف خالد إلى المستفيدين.", "خالد"),
        ("سفارشم کجاست؟", "سفارش ۷۷۱ کجاست؟", "سفارش 771 ارسال شد.", "771"),
        ("چطور وارد شوم؟", "من پریسا هستم، چطور وارد شوم؟", "پریسا جان، از برنامه وارد شو.", "پریسا"),
    ],
)
def test_an_answer_that_repeats_a_detail_is_kept_from_a_question_without_it(asked, stored, answer, detail):
    reason = echo_conflict(asked, stored, answer)
    assert reason
    assert detail not in reason
    assert echo_conflict(f"{stored} 🙏", stored, answer) is None
    assert echo_conflict(asked, stored, "OK.") is None


@pytest.mark.parametrize(
    ("asked", "stored", "answer"),
    [
        ("Is five kg allowed?", "Is 5 kg allowed?", "Yes, 5 kg is fine."),
        ("How do I close my account?", "How do I delete my account?", "To delete your account, call us."),
        ("Do you ship to the UK?", "Do you ship to the United Kingdom?", "We ship to the United Kingdom."),
    ],
)
def test_ordinary_words_and_details_that_both_have_may_be_repeated(asked, stored, answer):
    assert echo_conflict(asked, stored, answer) is None


@given(st.text(st.characters()), st.text(st.characters()))
def test_any_question_may_have_its_own_answer(question, answer):
    assert echo_conflict(question, question, question + answer) is None
