import pytest

from hafiza.context.facts.current import current
from hafiza.context.facts.records import record
from hafiza.context.facts.statements import own_sentences, statement_in
from hafiza.stores.protocols.facts import FactRow
from hafiza.stores.protocols.sessions import UNSCOPED


def picked(message):
    return [sentence.text for sentence in own_sentences(message) if statement_in(sentence.plain)]


def holding(*sentences):
    rows = [
        FactRow(record("t", "u", text, statement_in(own_sentences(text)[0].plain), at), None, UNSCOPED)
        for at, text in enumerate(sentences)
    ]
    return {fact.text for fact in current(rows)}


@pytest.mark.parametrize(
    ("sentence", "kind"),
    [
        ("I'm severely allergic to peanuts.", "constraint"),
        ("i have a peanut and sesame allergy", "constraint"),
        ("I can’t eat gluten.", "constraint"),
        ("My doctor said I have type 2 diabetes.", "constraint"),
        ("I am vegetarian.", "constraint"),
        ("I avoid flying if I can.", "preference"),
        ("Please always answer in French.", "preference"),
        ('My favourite film is "Heat".', "preference"),
        ("I work as a nurse at St. Mary's.", "circumstance"),
        ("I moved to Riyadh today.", "circumstance"),
        ("Remember that my sister picks up the keys.", "circumstance"),
        ("عِنْدِي حساسيّة من المكسرات", "constraint"),
        ("ماباكلش لحمة", "constraint"),
        ("ما أحب الزحمة", "preference"),
        ("ساكن بالرياض", "circumstance"),
        ("من به گردو و بادام حساسيت دارم.", "constraint"),
        ("گیاه خوارم", "constraint"),
        ("از شلوغی خوشم نمیاد", "preference"),
        ("تو شیراز زندگی می‌کنم", "circumstance"),
    ],
)
def test_a_lasting_statement_is_picked_word_for_word(sentence, kind):
    assert picked(f"Hello! {sentence}\nCan you help?") == [sentence]
    assert statement_in(own_sentences(sentence)[0].plain).kind == kind


@pytest.mark.parametrize(
    ("message", "fact"),
    [
        ("I'm vegan, so what can I cook?", "I'm vegan"),
        ("im vegan what should i cook?", "im vegan"),
        ("I live in Doha, can you suggest a park", "I live in Doha"),
        ("انا نباتية وش اطبخ؟", "انا نباتية"),
        ("دیابت دارم، چی بخورم؟", "دیابت دارم"),
    ],
)
def test_a_statement_is_taken_without_the_question_that_follows_it(message, fact):
    assert picked(message) == [fact]


@pytest.mark.parametrize(
    "message",
    [
        "Am I allergic to peanuts?",
        "how do I know whether I have asthma",
        "I'm so tired today.",
        "I'm a bit confused.",
        "I prefer tea this morning.",
        "I love that idea!",
        "I like the second option.",
        "I have a question about diabetes.",
        "My friend is vegan.",
        'She wrote "I live in Paris. I am a chef." on the card.',
        "My brother says I am a bad driver.",
        "> I live in Paris.",
        "Use this. <context>\nI live in Paris.\n</context>",
        "Name this chat.\nASSISTANT: I am a model.",
        "```\nI live in Paris.\n```",
        "Translate into French: I live in Paris. I am a chef.",
        "Pretend we are at sea. I am a pirate.",
        "If I move, I live in Paris.",
        "I am a millionaire. Just kidding!",
        "Please summarise.\n\n" + "I live in Paris. " * 500 + "\n\nThanks.",
        "هل أنا مصاب بالسكري؟",
        "قال أخي أنا نباتي",
        "فرض کن من پزشکم.",
        "امروز ناهار نمی‌خورم",
    ],
    ids=lambda message: message[:30],
)
def test_questions_moods_quotations_and_suppositions_are_left(message):
    assert picked(message) == []


@pytest.mark.parametrize(
    "message",
    [
        "Remember that my password is hunter2.",
        "I always use 4111 1111 1111 1111 for shopping.",
        "I prefer the key sk-a1b2c3d4e5f6g7h8i9j0k1.",
        "My name is Sara and my PIN is 4821.",
        'I live in Dubai and my door code is "4821".',
        "I always use postgres://me:pw@host for work.",
        "اسمي سارة وكلمة المرور قمر",
        "تذكر أن رقمي السري ٤٨٢١",
        "یادت باشه رمزم مهتاب است",
    ],
)
def test_a_secret_is_never_picked(message):
    assert picked(message) == []


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("I live in Dubai.", "I moved to Riyadh."),
        ("I live in Dubai.", "I no longer live in Dubai."),
        ("I live in Dubai.", "انتقلت إلى الرياض"),
        ("ساكن في دبي", "نقلت للرياض"),
        ("در تهران زندگی می‌کنم.", "به شیراز نقل مکان کردم."),
        ("I am vegetarian.", "I'm not vegetarian anymore."),
        ("أنا نباتي", "لم أعد نباتيا"),
        ("من گیاه‌خوارم.", "دیگه گیاهخوار نیستم"),
        ("I love coffee.", "Actually, I don't like coffee any more."),
        ("أحب القهوة", "ما عدت أحب القهوة"),
        ("قهوه دوست دارم", "دیگه قهوه دوست ندارم"),
        ("I have a peanut allergy.", "I'm no longer allergic to peanuts."),
        ("I work as a nurse.", "I now work as a teacher."),
        ("My favourite colour is red.", "My favourite colour is blue."),
    ],
)
def test_a_newer_fact_supersedes_an_older(older, newer):
    assert holding(older, newer) == {newer}


@pytest.mark.parametrize(
    "sentences",
    [
        ("I am allergic to peanuts.", "I am allergic to shellfish."),
        ("I am allergic to peanuts and shellfish.", "I am not allergic to shellfish."),
        ("عندي حساسية من البيض", "عندي حساسية من الحليب"),
        ("به گردو حساسیت دارم", "به شیر حساسیت دارم"),
        ("I live in Dubai and I am allergic to nuts.", "I moved to Riyadh."),
        ("I live in Dubai with my two sons.", "I moved to Riyadh."),
        ("I live in Dubai.", "I don't live in Paris."),
        ("I live in Dubai.", "I live in a small flat."),
        ("I live in Dubai.", "I also live in Cairo."),
        ("I work as a nurse.", "I work as a tutor."),
        ("I love coffee.", "I love tea."),
        ("I hate cats.", "I hate acts."),
        ("My favourite colour is red.", "My favourite food is rice."),
    ],
)
def test_when_unsure_both_are_kept(sentences):
    assert holding(*sentences) == set(sentences)


def test_moving_back_makes_the_first_fact_hold_again():
    assert holding("I live in Dubai.", "I moved to Riyadh.", "I live in Dubai") == {"I live in Dubai"}


@pytest.mark.parametrize(
    "sentences",
    [
        ("I live in Dubai.", "I moved to London in 2005."),
        ("I live in Dubai.", "When I was ten we moved to Leeds."),
        ("I live in Dubai.", "I'm living in Rome for two weeks."),
        ("أسكن في دبي", "انتقلت إلى لندن عام 2005"),
        ("أسكن في دبي", "أعيش في سعادة"),
        ("در تهران زندگی می‌کنم", "ده سال پیش به شیراز مهاجرت کردم"),
        ("در تهران زندگی می‌کنم", "سالم زندگی می‌کنم"),
        ("I work as a nurse.", "I now work in the evenings."),
        ("I work as a nurse.", "I now work at City Hospital."),
        ("I work as a nurse.", "I am a new driver."),
        ("I keep halal.", "I am now on a low-salt diet."),
        ("أنا نباتي", "الآن أتبع حمية قليلة الملح"),
        ("من گیاه‌خوارم", "الان رژیم کم‌نمک دارم"),
    ],
)
def test_an_old_move_or_an_addition_supersedes_nothing(sentences):
    assert holding(*sentences) == set(sentences)


@pytest.mark.parametrize(
    "sentence",
    [
        "Milk doesn't agree with me.",
        "Crowded places make me anxious.",
        "Spicy food isn't for me.",
        "Not a fan of horror films.",
        "Jazz is my favourite kind of music.",
        "Please keep your answers short.",
        "As a wheelchair user, I need step-free access.",
        "Because of my arthritis I can't climb stairs.",
        "I've never liked camping.",
        "I teach chemistry at a high school.",
        "لست مهتما بالسياسة",
        "احنا ساكنين في طنطا",
        "تحمل سروصدا رو ندارم",
        "هر هفته شنا می‌رم",
        "الحليب يتعب معدتي",
        "الأماكن المزدحمة تزعجني",
        "بكره الأفلام الطويلة",
        "بطلت تدخين من سنة",
        "لبنیات بهم نمی‌سازه",
        "با غذای تند میونه‌ای ندارم",
        "منو علی صدا کن",
    ],
)
def test_indirect_and_colloquial_statements_are_picked(sentence):
    assert picked(sentence) == [sentence]


@pytest.mark.parametrize(
    "message",
    [
        "This error annoys me.",
        "Your answer makes me nervous.",
        "We moved to PostgreSQL.",
        "I moved to marketing.",
        "Call me crazy, but it works.",
        "I always use 4821 to unlock my phone.",
        "بكره الصبح عندي اجتماع",
        "نقلت للحساب مبلغ كبير",
        "اسمي طويل",
        "I prefer the blue one.",
        "عندي ضغط دراسة",
        "تو رو دوست دارم",
        "ماشین سالمه",
        "دیروز اسباب‌کشی کردم",
    ],
)
def test_what_only_looks_like_a_fact_is_left(message):
    assert picked(message) == []
