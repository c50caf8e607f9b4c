import pytest
from hypothesis import given
from hypothesis import strategies as st

from hafiza.cache.verifier import is_pleasantry, stands_alone, words_key

WITH_NAMES = [
    "Good morning, Sara! How can I help?",
    "Hello Mr. Okafor, welcome to Acme Bank. What can I do for you today?",
    "Hi Mark! How may I assist you?",
    "Thanks, Tamsin",
    "صباح النور يا وفاء! كيف أقدر أساعدك؟",
    "وعليكم السلام أستاذ بندر، تفضل",
    "أهلاً سارة",
    "سلام پریسا جان، چطور می‌تونم کمکتون کنم؟",
]


@pytest.mark.parametrize(
    "text",
    [
        "hi",
        "Hey there, how are you?",
        "OK, thanks a lot! 🙏",
        "I'm doing well, thanks for asking! How can I help you today?",
        "You're welcome! Is there anything else I can help with?",
        "السلام عليكم ورحمة الله وبركاته",
        "هلا والله، شلونك؟",
        "أهلاً بك! كيف يمكنني مساعدتك اليوم؟",
        "سلام، وقتتون بخیر. خسته نباشید",
        "سلام! چه کمکی از دستم برمیاد؟",
    ],
)
def test_greetings_and_thanks_are_pleasantries(text):
    assert is_pleasantry(text, names=False)


@pytest.mark.parametrize("text", WITH_NAMES)
def test_a_pleasantry_may_have_a_name_unless_guesses_are_ruled_out(text):
    assert is_pleasantry(text)
    assert not is_pleasantry(text, names=False)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "OK",
        "Yes please",
        "No thanks",
        "Hi, I'm Sara",
        "Hi, refund",
        "Hello, Fees?",
        "Thanks, Cancelled",
        "Hi, 4821",
        "Good morning, this is about a company account",
        "Hello Sara! Your card is blocked. How can I help?",
        "Thanks, card blocked. Anything else?",
        "مرحبا، حسابي تجاري",
        "شكراً، تم الإيقاف. كيف أساعدك؟",
        "مرحبا، الرسوم",
        "سلام، من مشتری حقوقی هستم",
        "سلام کارمزد",
    ],
)
def test_a_message_that_carries_information_is_no_pleasantry(text):
    assert not is_pleasantry(text)


@pytest.mark.parametrize(
    "question",
    [
        "What is the transfer fee?",
        "How long does it take to get a new card?",
        "I lost my card, how do I replace it?",
        "There is a payment that I don't recognise",
        "كم رسوم التحويل الدولي؟",
        "وين ألقى رقم الآيبان؟",
        "ضاعت بطاقتي، كيف أوقفها؟",
        "کارمزد ساتنا چقدره؟",
        "چطور رمز کارتم را عوض کنم؟",
    ],
)
def test_a_question_that_names_its_subject_stands_alone(question):
    assert stands_alone(question)


@pytest.mark.parametrize(
    "question",
    [
        "How long does that take?",
        "How long does it take?",
        "Is there a fee?",
        "Can I use my card to pay for it?",
        "And for business accounts?",
        "What about savings accounts?",
        "Can I use the app instead?",
        "Why?",
        "كم يستغرق ذلك؟",
        "كم الرسوم؟",
        "وللحساب التجاري؟",
        "كيف ألغيها من التطبيق؟",
        "چقدر طول می‌کشه؟",
        "برای حساب حقوقی چی؟",
        "کارمزدش برای شرکت‌ها چقدره؟",
        "Combien coûte un virement pour une entreprise ?",
    ],
)
def test_a_follow_up_does_not_stand_alone(question):
    assert not stands_alone(question)


def test_rewordings_have_one_key():
    assert words_key("What are the side effects of ibuprofen?") == words_key("Hi, ibuprofen side effects")
    assert words_key("كيف يمكنني تغيير كلمة المرور؟") == words_key("شلون اغير كلمة السر")
    assert words_key("How do I open an account?") != words_key("How do I close an account?")
    assert words_key("word " * 1000) is None


@given(st.text())
def test_any_text_can_be_placed_in_a_conversation(text):
    assert is_pleasantry(text) or not is_pleasantry(text, names=False)
    assert stands_alone(text) in (True, False)
