import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hafiza
from hafiza.cache.verifier import compare, forget, read

REWORDINGS = {
    "courtesy": [
        ("How do I descale a kettle?", "Hi there, hope you're well! How do I descale a kettle? Cheers"),
        ("My printer won't connect", "Help, my printer won't connect. Any help appreciated"),
        ("Can I pay by cheque?", "I was wondering if I can pay by cheque"),
        ('Translate "good morning" into Spanish', "Please translate “good morning” to Spanish"),
        ("كيف أجدد جواز السفر؟", "السلام عليكم كيف أجدد جواز السفر جزاكم الله خيراً"),
        ("چطور فر را تمیز کنم؟", "سلام خسته نباشید، چطور فر را تمیز کنم؟ ممنون"),
    ],
    "spelling": [
        ("What's the colour of the centre line?", "WHAT IS THE COLOR OF THE CENTER LINE"),
        ("Is the fee 1,500 euros?", "Is the fee €1500?"),
        ("Convert 25 miles to kilometers", "convert twenty five miles into km"),
        ("كم مدة صلاحية رخصة القيادة؟", "كم مدّة صلاحيه رخصـــه القياده"),
        ("هل أرجع المنتج بعد ١٤ يوماً؟", "هل ارجع المنتج بعد أربعة عشر يوم"),
        ("سود ده میلیون تومان چقدر است", "سود ۱۰ ميليون تومن چقدره"),
    ],
    "typo": [
        ("How do I renew my passport?", "hwo do i renew my pasport"),
        ("How do I sort a list in Python?", "How do I sort a list in Pyhton?"),
        ("متى يفتح المتحف؟", "متى يفتح المتخف"),
        ("كيف أفتح حساب توفير؟", "كيييف أفتح حساب توفير"),
        ("مدارک لازم برای وام چیست؟", "مدراک لازم برای وام چیست"),
    ],
    "order": [
        ("What are the side effects of ibuprofen?", "ibuprofen side effects"),
        ("How do I renew my passport?", "My passport: how do I renew it?"),
        ("How far is it from Lyon to Turin?", "How far is it to Turin from Lyon?"),
        ("Will I get a refund if I cancel?", "If I cancel, will I get a refund?"),
        ("ما الفرق بين الزكاة والصدقة؟", "ما هو الفرق بين الصدقة والزكاة؟"),
        ("متى يفتح المتحف يوم الجمعة؟", "المتحف متى يفتح يوم الجمعة"),
        ("آیا طلا از پلاتین گران‌تر است؟", "آیا طلا گران‌تر از پلاتین است؟"),
    ],
    "synonym or dialect": [
        ("How do I turn off notifications?", "What's the procedure for disabling notifications?"),
        ("How much does shipping cost?", "What does shipping cost?"),
        ("أريد إلغاء الاشتراك", "عايز الغي الاشتراك"),
        ("ما هي أعراض السكري؟", "شو اعراض السكري"),
        ("كيف يمكنني تغيير كلمة المرور؟", "شلون اغير كلمة السر"),
        ("چطور گذرنامه‌ام را تمدید کنم؟", "چجوری پاسپورتمو تمدید کنم"),
    ],
}

CONFLICTS = {
    "negation": [
        ("Why is my laptop charging?", "Why isn't my laptop charging?"),
        ("I have a fever but no cough", "I have a cough but no fever"),
        ("Can I take it with food?", "Can I take it without food?"),
        ("وصلت البطاقة", "ما وصلت البطاقة"),
        ("وصلت البطاقة", "ماوصلت البطاقة"),
        ("التطبيق بيشتغل", "التطبيق مبيشتغلش"),
        ("لا، أريد الإلغاء", "لا أريد الإلغاء"),
        ("پول واریز شده", "پول واریز نشده"),
    ],
    "opposite": [
        ("How do I enable two-factor login?", "How do I disable two-factor login?"),
        ("How do I set up autopay?", "I want to turn off autopay"),
        ("Is it legal to park here?", "Is it illegal to park here?"),
        ("كيف أفعل الإشعارات", "كيف أوقف الإشعارات"),
        ("بعد از غذا بخورم؟", "قبل از غذا بخورم؟"),
    ],
    "number": [
        ("Convert 12 miles to km", "Convert 1.2 miles to km"),
        ("A table for four", "A table for fourteen"),
        ("أريد حجز غرفة", "أريد حجز غرفتين"),
        ("سود ده میلیون تومان", "سود ده میلیارد تومان"),
    ],
    "unit": [
        ("Is 5 mg too much?", "Is 5 mcg too much?"),
        ("بعد ٣ أيام", "بعد ٣ أشهر"),
        ("۵ تومان", "۵ ریال"),
    ],
    "date": [
        ("Is it open on Monday?", "Is it open on Sunday?"),
        ("Is it open at 9 am?", "Is it open at 9pm?"),
    ],
    "name": [
        ("What is an alkane?", "What is an alkene?"),
        ("Who is Jon Smyth?", "Who is Jon Smith?"),
        ("حول المبلغ إلى أحمد", "حول المبلغ إلى خالد"),
        ("پایتخت اتریش کجاست", "پایتخت استرالیا کجاست"),
    ],
    "person": [("How do I renew my passport?", "How do I renew my son's passport?")],
    "symbol": [
        ("What is (2+3)*4?", "What is 2+3*4?"),
        ("What is C#?", "What is C++?"),
        ("What does ls -l do?", "What does ls -L do?"),
        ("What does userId hold?", "What does userID hold?"),
        ("What is PATH?", "What is a path?"),
    ],
    "order": [
        ("Trains from Lyon to Turin", "Trains from Turin to Lyon"),
        ("Can dogs eat chicken?", "Can chickens eat dogs?"),
        ("What is chocolate milk?", "What is milk chocolate?"),
        ("گربه موش را می‌خورد؟", "گربه را موش می‌خورد؟"),
        ("What is 7 - 2?", "What is 2 - 7?"),
        ("هل الذهب أغلى من البلاتين؟", "هل البلاتين أغلى من الذهب؟"),
        ("بلیط تهران به مشهد", "بلیط مشهد به تهران"),
    ],
    "language": [
        ("Where is the station?", "أين المحطة؟"),
        ("ما هو الذهب", "طلا چیست"),
        ("Où est la gare ?", "Où sont les gares ?"),
        ("میرا کارڈ کہاں ہے", "کہاں ہے میرا کارڈ"),
    ],
    "quotation": [('Reverse "stop it"', 'Reverse "Stop it"')],
    "spelling": [("ما معنى عِلم", "ما معنى عَلم")],
    "length": [("word " * 500, "word " * 500 + "please")],
}

# Neither the same nor ruled out: only evidence may serve these.
UNSURE = {
    "another aspect": [("How do I boil an egg?", "Why do I boil an egg?"), ("أين أدفع؟", "متى أدفع؟")],
    "a condition": [("How long do I boil an egg?", "How long do I boil an egg at altitude?")],
    "a real word, not a typo": [
        ("What is a station?", "What is a statin?"),
        ("What is insulin?", "What is inulin?"),
        ("ما علاج الكحة", "ما علاج الحكة"),
        ("خواص شیر چیست", "خواص سیر چیست"),
        ("قطره چیست", "قطعه چیست"),
    ],
    "grammar": [
        ("What is the capital of Peru?", "What was the capital of Peru?"),
        ("Is the account closed?", "The account is closed."),
        ("What is the tallest building?", "What are the tallest buildings?"),
        ("What are enzymes?", "What do enzymes do?"),
        ("What do you deliver?", "Do you deliver?"),
        ("Send it from my account to an account", "Send it from an account to my account"),
        ("في البنك كيف أغير عنواني؟", "في البنك كيف أغير عنوانه؟"),
    ],
    "courtesy as the subject": [("What is the meaning of please?", "What is the meaning of thanks?")],
    "an aside that negates nothing": [
        ("How do I get a card?", "I want a card but I don't know how"),
        ("كيف أحصل على بطاقة؟", "أريد بطاقة ولا أعرف كيف"),
    ],
}


def cases(table):
    return [(kind, *pair) for kind, pairs in table.items() for pair in pairs]


def both_ways(one, other):
    return compare(read(one), read(other)), compare(read(other), read(one))


@pytest.mark.parametrize(("kind", "one", "other"), cases(REWORDINGS))
def test_a_rewording_is_the_same_question(kind, one, other):
    assert [verdict.kind for verdict in both_ways(one, other)] == ["same", "same"]


@pytest.mark.parametrize(("rule", "one", "other"), cases(CONFLICTS), ids=lambda text: text[:40])
def test_a_look_alike_conflicts_by_the_rule_that_names_its_kind(rule, one, other):
    assert {(verdict.kind, verdict.rule) for verdict in both_ways(one, other)} == {("conflict", rule)}


@pytest.mark.parametrize(("kind", "one", "other"), cases(UNSURE))
def test_other_differences_are_left_to_evidence(kind, one, other):
    assert [verdict.kind for verdict in both_ways(one, other)] == ["open", "open"]


def test_a_verdict_names_the_words_without_a_counterpart():
    verdict = compare(read("How do I fry an egg?"), read("How do I boil an egg?"))
    assert (verdict.added, verdict.dropped) == ({"fry"}, {"boil"})
    assert "boil, fry" in verdict.reason


def test_a_language_without_rules_matches_only_the_same_words():
    assert compare(read("Où est la gare ?"), read("où est la gare")).kind == "same"


def test_forget_drops_remembered_questions():
    reading = read("Where is my parcel?")
    assert read("Where is my parcel?") is reading
    forget()
    assert read("Where is my parcel?") is not reading


def test_the_cache_serves_a_rewording_and_refuses_a_look_alike(memory):
    scope = hafiza.Scope(tenant="acme", model="m")
    memory.cache.store("How do I enable two-factor login?", "Open Security.", scope)
    assert memory.cache.lookup("hi, how can i enable two factor login", scope).answer == "Open Security."
    assert memory.cache.lookup("How do I disable two-factor login?", scope).rule == "opposite"


def sentences(table):
    return [text for _, *pair in cases(table) for text in pair if len(text) < 100]


SENTENCES = sentences(REWORDINGS) + sentences(CONFLICTS) + sentences(UNSURE)
WORDS = sorted({word for sentence in SENTENCES for word in sentence.split()})
TEXTS = st.text(st.characters()) | st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join)


@settings(max_examples=200)
@given(TEXTS)
def test_any_text_is_the_same_as_itself(text):
    assert compare(read(text), read(text)).kind == "same"


@settings(max_examples=200)
@given(st.sampled_from(SENTENCES), st.data())
def test_being_the_same_is_symmetric(sentence, data):
    words = sentence.split() + data.draw(st.lists(st.sampled_from(WORDS), max_size=1))
    forwards, backwards = both_ways(sentence, " ".join(data.draw(st.permutations(words))))
    assert (forwards.kind == "same") == (backwards.kind == "same")


@given(st.sampled_from(SENTENCES), st.integers(0, 10**6), st.integers(1, 10**6))
def test_questions_with_different_numbers_always_conflict(sentence, number, step):
    assert compare(read(f"{sentence} {number}"), read(f"{sentence} {number + step}")).kind == "conflict"


@pytest.mark.parametrize(
    ("asked", "stored", "quoted"),
    [
        ("My parcels vanished, what should I do?", "Why do parcels vanish?", "what should I do"),
        ("How do I stop emails from switching on?", "How do I stop emails?", "switching on"),
        ("شلون أغير عنواني؟", "متى أغير عنواني؟", "شلون"),
    ],
)
def test_a_reason_quotes_the_words_that_were_typed(asked, stored, quoted):
    assert quoted in compare(read(asked), read(stored)).reason


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("How do I get a visa?", "How do I get my visa?", False),
        ("How do I find a receipt?", "How do I find the receipt?", False),
        ("How do I send files to my phone?", "How do I send files to a phone?", False),
        ("What is the cost of silver?", "What is the price of silver?", False),
        ("كم تكلفة السهم؟", "كم سعر السهم؟", False),
        ("كيف أطلب بطاقة؟", "كيف أطلب بطاقتي؟", False),
        ("أبي أرسل المبلغ", "أبغى أرسل المبلغ", False),
        ("نرخ وام چقدره؟", "قیمت وام چقدره؟", False),
        ("چطور حسابمو باز کنم؟", "چطور حساب افتتاح کنم؟", False),
        ("How do I reset my router?", "how to reset a router", True),
        ("أبي أجدد الرخصة", "أريد تجديد الرخصة", True),
        ("ما هي رسوم التجديد؟", "يا هلا، جم رسوم التجديد طال عمرك", True),
        ("فقدت رخصتي", "رخصتي ضاعت", True),
        ("رمزم را فراموش کردم", "رمزم یادم رفته", True),
    ],
)
def test_dialect_is_matched_and_look_alikes_are_not(one, other, same):
    assert (compare(read(one), read(other)).kind == "same") == same
