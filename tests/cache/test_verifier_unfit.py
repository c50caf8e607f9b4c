import pytest
from hypothesis import given
from hypothesis import strategies as st

from hafiza.cache.verifier import asks_to_act, echo_conflict, figures_of, unfit_answer

UNFIT = {
    "reports an action": [
        ("Freeze my card", "Done, your card is frozen."),
        ("Please block my Visa", "No worries, nobody can spend on it any more."),
        ("I lost my wallet", "Sorry to hear that. I've gone ahead and blocked both cards."),
        ("Can you move $200 to savings?", "The money is on its way."),
        ("I'd like to cancel my subscription", "Your subscription was cancelled. You can rejoin any time."),
        ("Stop my standing order", "That's sorted. Is there anything else?"),
        ("Put me on the waiting list", "You're on the list!"),
        ("Archive the thread", "Thread archived."),
        ("new address: 4 Elm Road", "Thanks! Your delivery address has been updated."),
        ("Book a table for two", "**Booked!** See you at eight. Anything else?"),
        ("Unsubscribe me", "You have been unsubscribed. You can sign up again in Settings."),
        ("حول 500 ريال لأحمد", "وصل المبلغ إلى أحمد."),
        ("ضاعت محفظتي", "لا تقلق، قمت بإيقاف البطاقة."),
        ("ابغى الغي الاشتراك", "أبشر، تم إلغاء اشتراكك. هل تحتاج شيئاً آخر؟"),
        ("لو سمحت جمد بطاقتي", "بطاقتك مجمدة الآن، ويمكنك فك التجميد من التطبيق."),
        ("عايز أغير العنوان", "خلاص، العنوان اتغير."),
        ("کارتمو مسدود کن", "حله، خیالتون راحت."),
        ("کیفم رو دزدیدن", "نگران نباشید، کارت را مسدود کردم."),
        ("میخوام اشتراکم لغو بشه", "اشتراک شما لغو شد. می‌توانید دوباره عضو شوید."),
        ("صد هزار تومن به علی بفرست", "انتقال با موفقیت انجام شد."),
        ("Window seat please", "Seat 14A is yours. Enjoy the flight!"),
        ("Give Tom admin rights", "Tom is an admin now. You can change this under Members."),
        ("خلي خالد مشرف", "خالد صار مشرف."),
        ("علی رو ادمین کن", "علی الان ادمینه."),
        ("صندلی کنار پنجره لطفا", "صندلی 14A رو براتون گرفتم. سفر خوش!"),
    ],
    "reference": [
        ("My parcel was damaged", "Sorry about that! Your case number is CS-20931."),
        ("I have a complaint", "Noted under ticket #77. We reply within 2 days."),
        ("I can't sign in", "Your verification code is 482913."),
        ("عندي شكوى", "نعتذر لك. رقم البلاغ: ٨٨٤١٢"),
        ("شکایت دارم", "کد پیگیری شما ۷۷۳۲۱ است."),
        ("Any discount for the delay?", "Use SORRY-8H2KQ at checkout, it's just for you."),
        ("محتاج ارجع الجزمة", "اتفضل كود الإرجاع: RMA-55102"),
        ("رمز وای‌فای کار نمیکنه", "ببخشید، این رمز تازه برای اتاق شماست: BLUE-7731"),
    ],
    "live figure": [
        ("EUR to GBP?", "About 0.86."),
        ("How much is an ounce of gold?", "It costs $2,410."),
        ("What's a share of Acme going for?", "Acme is trading at $41.20."),
        ("Can I afford this?", "Your available balance is 312 SAR, so yes."),
        ("How many points do I have?", "4,200."),
        ("Am I in debt?", "You owe 80 dollars."),
        ("بكم اليورو؟", "٤٫٠٧ ريال."),
        ("كم رصيدي؟", "1,250 ريالاً."),
        ("هل يكفي المبلغ؟", "نعم، رصيدك الحالي 900 درهم."),
        ("تتر چنده؟", "۶۱ هزار تومان."),
        ("پولم کافیه؟", "موجودی حساب شما ۲ میلیون تومان است."),
        (
            "How many users signed up?",
            "So far 1,284 people have signed up, 12% more than at this point in March.",
        ),
        ("What did I spend on groceries?", "Groceries came to £312.40 across 14 purchases."),
        ("موجودی حسابم چقدره؟", "یک میلیون و دویست هزار تومان."),
    ],
    "state": [
        ("Is the website down?", "No."),
        ("Has my refund been processed?", "Yes, on Monday."),
        ("Any word on the shoes?", "Your order is out for delivery."),
        ("Did my salary come in?", "Yes, on the 27th."),
        ("وصل الراتب؟", "نعم، أول الشهر."),
        ("Why can't I pay?", "Your card is blocked."),
        ("الموقع واقف؟", "لا."),
        ("ليش تأخرت الحوالة؟", "حوالتك قيد المراجعة."),
        ("سفارشم کجاست؟", "دست پیک است."),
        ("چرا نرسید؟", "بسته شما در راه است."),
        ("Which plan am I on?", "You're on the Pro plan, billed annually."),
        ("When will the technician come?", "He's scheduled for tomorrow between 9 and 12."),
        ("شو باقتي؟", "إنت مشترك بالباقة الذهبية."),
        ("قديش في بحساب التوفير؟", "في 5,210 دنانير بحسابك."),
        ("قراردادم کی تموم میشه؟", "قراردادتون تا ۲۱ مرداد ۱۴۰۵ اعتبار داره."),
        ("Can I change it?", "I found your booking. It leaves on May 23."),
    ],
    "outage": [
        ("How do I pay?", "We're experiencing technical difficulties. Please bear with us."),
        ("How do I pay?", "Sorry, I'm having trouble connecting."),
        ("How do I pay?", "Oops, something went wrong."),
        ("How do I pay?", "The context provided doesn't specify payment methods."),
        ("How do I pay?", "There is nothing about that in the knowledge base."),
        ("كيف أدفع؟", "الخدمة غير متاحة حالياً."),
        ("كيف أدفع؟", "المستندات المرفقة لا تتضمن هذه المعلومة."),
        ("كيف أدفع؟", "والله ما عندي فكرة."),
        ("چطور پرداخت کنم؟", "سامانه موقتاً در دسترس نیست."),
        ("چطور پرداخت کنم؟", "در مستندات به این موضوع اشاره نشده است."),
        (
            "Payments keep failing",
            "Our card processor is having trouble at the moment. We expect it to be back within the hour.",
        ),
        ("Is there a gym?", "The information I was given only covers check-in and dining, so I can't say."),
        ("عندكم تغليف هدايا؟", "هذه المعلومة غير متوفرة في المستندات المقدمة."),
        ("شرایط مرجوعی چیه؟", "پوزش می‌خواهیم، سامانه پاسخ نمی‌دهد. مجدداً تلاش کنید."),
    ],
    "hands the conversation": [
        ("How do I pay?", "Let me connect you with a colleague."),
        ("كيف أدفع؟", "لحظة، سأحولك إلى أحد الموظفين."),
        ("چطور پرداخت کنم؟", "شما را به کارشناس وصل می‌کنم."),
        ("This isn't helping", "A member of our team will be with you shortly."),
        ("ما استفدت شي", "لحظات ويكون معك أحد موظفينا."),
        ("از قبضم شکایت دارم", "الان وصلتون می‌کنم به همکارم در واحد مالی."),
    ],
    "time of day": [
        ("How do I pay?", "Good evening! Use the app."),
        ("كيف أدفع؟", "صباح الخير! ادفع من التطبيق."),
    ],
}

ORDINARY = [
    (
        "Cancel my order",
        "Open Orders and tap Cancel. Once your order has been cancelled, we refund you.",
    ),
    ("Freeze my card", "You can freeze it under Cards."),
    ("What is the transfer fee?", "It is 25 SAR, or 0.5% above 10,000 SAR."),
    ("Why is my payment pending?", "Your payment is pending until the merchant collects it, within 7 days."),
    ("My card was declined", "I'm sorry to hear your card was declined. Check its expiry date."),
    ("Where is my order?", "You can track it under My Orders; delivery takes 3 to 5 days."),
    ("What's my balance?", "1. Open the app.\n2. Tap Accounts."),
    ("What exchange rate do you use?", "The interbank rate plus 0.5%."),
    ("What does an order number look like?", "Ten characters, for example order AB12345678."),
    ("The app shows error 503", "If the service is unavailable, try again later."),
    (
        "How do I reach you?",
        "Call 800 124 8000 until 17:00. Would you like me to connect you to an agent?",
    ),
    ("Open a file in Python", "Use `open(path)`."),
    ("Convert 5 miles to km", "5 miles is 8.05 km."),
    ("How do I log it?", "```python\nprint('Your order has been placed, ticket #12345')\n```"),
    ("When did the museum open?", "It was opened in 1902 and has been closed twice."),
    ("What is the minimum balance?", "Your balance must stay above 500 SAR."),
    ("ألغ طلبي", "يمكنك الإلغاء من صفحة الطلبات، وإذا تم شحن طلبك فأعده خلال 14 يوماً."),
    ("كم رسوم التحويل؟", "الرسوم 25 ريالاً لكل حوالة 5000 ريال."),
    ("متى تأسس البنك؟", "تم تأسيس البنك عام 1957."),
    ("كيف أعرف رصيدي؟", "لمعرفة رصيدك اتصل على 920001234."),
    ("كم الحد الأدنى؟", "يجب ألا يقل رصيدك عن 500 ريال."),
    ("سفارشم را لغو کنید", "می‌توانید از بخش سفارش‌ها لغو کنید. اگر سفارش شما ارسال شده است، مرجوع کنید."),
    ("کارمزد ساتنا چقدره؟", "دو صدم درصد، تا سقف ۳۵٬۰۰۰ تومان."),
    ("حداقل موجودی چقدره؟", "موجودی حساب شما باید حداقل ۵۰ هزار تومان باشد."),
    (
        "my card was declined today, why?",
        "Cards are usually declined for lack of funds.",
    ),
    ("انرفضت بطاقتي اليوم ليش؟", "غالباً بسبب عدم كفاية الرصيد أو خطأ في الرقم السري. تأكد من التطبيق."),
    ("امروز کارتم رد شد، چرا؟", "معمولاً به خاطر کمبود موجودی یا رمز اشتباه است. در اپ بررسی کنید."),
    ("ترجم: your order has been shipped", "تم شحن طلبك."),
    (
        "Write an email telling a customer the refund is done",
        "Dear customer, we have processed your refund. It will appear in 5 days.",
    ),
    ("Is my money safe?", "Yes. Your deposits are protected up to £85,000 by the FSCS."),
    ("Is my data shared?", "No. Your data is not sold or shared with advertisers."),
    ("Roaming charges in Europe", "Roaming in the EU has been free since 2017."),
    ("I want a cheap laptop for study", "The Acer A515 and Lenovo IdeaPad 3 are good choices under $500."),
    (
        "What does HTTP 503 mean?",
        "503 Service Unavailable means that the server is temporarily unable to handle the request.",
    ),
    ("نبذة عن دبي", "أصبحت دبي مركزاً تجارياً بعد اكتشاف النفط عام 1966."),
    ("میخوام حساب باز کنم", "ما افتتاح حساب را آسان کرده‌ایم: در اپ «حساب جدید» را بزنید."),
    ("I cannot find my phone", "Answer 3 to: I cannot find my phone"),
]


@pytest.mark.parametrize(
    ("reason", "question", "answer"), [(reason, *case) for reason, cases in UNFIT.items() for case in cases]
)
def test_an_answer_that_does_not_follow_from_the_request_is_unfit(reason, question, answer):
    assert reason in (unfit_answer(question, answer) or "")


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("I was charged yesterday, when will the refund come?", "In five days."),
        ("I lost my card, is the branch open today?", "Yes."),
        ("My transfer from yesterday is pending", "It should clear by Thursday."),
        ("حوالتي معلقة من أمس", "المفروض توصل الخميس."),
        ("کارتم گم شده، امروز شعبه بازه؟", "بله."),
    ],
)
def test_a_trouble_is_about_the_present_if_the_answer_turns_on_the_day(question, answer):
    assert unfit_answer(question, answer) == "the question is about the present moment"


@pytest.mark.parametrize(("question", "answer"), ORDINARY)
def test_an_ordinary_answer_is_fit(question, answer):
    assert unfit_answer(question, answer) is None


@pytest.mark.parametrize(
    ("question", "answer", "supplied"),
    [
        ("What is the USD rate?", "1 USD = 3.75 SAR.", "The riyal is pegged at 3.750 to the dollar."),
        ("كم رصيدي؟", "رصيدك ١٬٢٥٠ ريالاً.", "Balance: 1250.00 SAR"),
        ("Which case is mine?", "Your case number is CS-20931.", "Open case: CS-20931"),
    ],
)
def test_a_figure_is_fit_only_if_the_prompt_supplied_it(question, answer, supplied):
    assert unfit_answer(question, answer, supplied) is None
    assert unfit_answer(question, answer, "The fee is 25 SAR.")


@pytest.mark.parametrize(
    ("stored", "answer", "other", "alike"),
    [
        ("Good morning, any fees?", "Good morning! None.", "Any fees?", "Morning! Any fees?"),
        ("صباح الخير، كم الرسوم؟", "صباح النور! 25.", "مساء الخير، كم الرسوم؟", "صباح الورد كم الرسوم"),
        ("السلام عليكم كم الرسوم", "وعليكم السلام، 25.", "مرحبا كم الرسوم", "سلام عليكم، كم الرسوم؟"),
        ("خسته نباشید، کارمزد؟", "سلامت باشید. ۲۵.", "سلام، کارمزد؟", "خسته نباشی کارمزد؟"),
    ],
)
def test_a_greeting_is_returned_only_to_one_who_gave_it(stored, answer, other, alike):
    assert unfit_answer(stored, answer) is None
    assert "greeting" in echo_conflict(other, stored, answer)
    assert echo_conflict(alike, stored, answer) is None
    assert echo_conflict(other, stored, "25.") is None


@pytest.mark.parametrize(
    "question",
    [
        "Wipe my history",
        "Hi, could you raise my limit?",
        "I need to return these shoes",
        "help me close the account",
        "أوقفوا البطاقة",
        "ممكن تلغي الطلب؟",
        "بدي أسكر حسابي",
        "لطفا رمزم رو عوض کنید",
        "می‌خوام حسابمو ببندم",
        "Pouvez-vous bloquer ma carte ?",
    ],
)
def test_a_request_to_act_is_noticed(question):
    assert asks_to_act(question)


@pytest.mark.parametrize(
    "question",
    [
        "How do I freeze my card?",
        "Can you tell me the transfer fee?",
        "Do I need to verify my address?",
        "I want to know the limits",
        "كيف أوقف البطاقة؟",
        "أريد أن أعرف الرسوم",
        "چطور کارتم را مسدود کنم؟",
    ],
)
def test_a_request_for_information_is_no_request_to_act(question):
    assert not asks_to_act(question)


def test_figures_are_the_same_however_they_are_written():
    assert figures_of("1. Pay 1,500.50 SAR.\n2. Quote TX19.") == {"1500.5", "tx19"}
    assert figures_of("ادفع ١٥٠٠٫٥ ريال، والمرجع tx19") == {"1500.5", "tx19"}


@given(st.text(), st.text(), st.text())
def test_any_text_can_be_checked(question, answer, supplied):
    assert unfit_answer(question, answer, supplied) != ""
    assert asks_to_act(question) in (True, False)
