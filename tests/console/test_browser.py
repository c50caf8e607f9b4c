import base64
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.console.browser import chromium, sign_in
from tests.console.client import PAGES, SCOPE
from tests.fakes import assistant, user
from tests.upstream import Reply, tool_call

MARKUP = '"></textarea></title><i id=stray>&amp;{{ 1 }}'
PIXEL = base64.b64encode(
    bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b")
)

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, console):
    """Signed in. The test fails if a page breaks its own security policy, or asks another origin."""
    with browser.new_context(base_url=f"{console.gateway.url}/console/") as context:
        page, faults = context.new_page(), []
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda one: one.url.startswith(console.gateway.url) or faults.append(one.url))
        page.on("request", lambda one: console.key in one.url and faults.append("the key is in a URL"))
        sign_in(page, console.gateway.url, console.key)
        yield page
    assert faults == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_from_a_new_document_to_a_cached_reply_that_is_marked_wrong(page, upstream):
    def ask(question):
        page.get_by_role("link", name="Playground", exact=True).click()
        page.get_by_label("Message").fill(question)
        expect(page.get_by_label("Model")).to_have_value("mock")
        button(page, "Send").click()
        return page.locator(".message.assistant")

    expect(page.get_by_text("No lookups in the last 24 hours")).to_be_visible()
    page.goto("documents/add")
    upload = {"name": "faq.md", "mimeType": "text/markdown", "buffer": b"Scan the code to unlock a bike."}
    page.get_by_label("File").set_input_files(upload)
    button(page, "Add").click()
    expect(page.get_by_role("status")).to_contain_text("ready to search")
    expect(ask("How do I unlock a bike?").locator(".badge")).to_have_text("Model")
    reply = ask("how do i unlock a bike")
    expect(reply.locator(".badge")).to_have_text("Cached: semantic hit")
    expect(reply.get_by_role("link", name="faq.md")).to_be_visible()
    assert len(upstream.chats) == 1
    page.goto("cache")
    button(page, "Wrong answer").click()
    expect(page.locator(":target")).to_contain_text("No longer served")
    expect(ask("how do i unlock a bike").locator(".badge")).to_have_text("Model")


def test_the_playground_works_by_keyboard_and_keeps_the_text_when_the_upstream_fails(page, upstream):
    upstream.script(Reply("not now", status=400))
    page.goto("playground")
    page.get_by_label("Model").fill("mock")
    message, typed = page.get_by_label("Message"), f"\nسلام\n{MARKUP}"
    message.fill(typed)
    for outcome, left in ((page.get_by_role("alert"), typed), (page.locator(".message.assistant"), "")):
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(outcome).to_be_visible()
        expect(message).to_have_value(left)
        expect(message).to_be_focused()
    assert upstream.chats[-1]["messages"][-1]["content"] == typed


def test_a_reply_streams_can_be_stopped_and_its_chat_resumed(page, console, upstream):
    upstream.script(Reply("Slowly " * 2000, chunk_delay=0.02), "At once.")
    page.goto("playground")
    page.get_by_label("Model").fill("other")
    page.get_by_label("Message").fill("Tell me a story")
    button(page, "Send").dblclick()
    expect(page.locator("#answer")).to_contain_text("Slowly")
    button(page, "Stop").click()
    expect(page.get_by_role("alert")).to_contain_text("You stopped the reply")
    assert upstream.abandoned.wait(30) and len(upstream.chats) == 1 and console.memory.sessions.list() == []
    button(page, "Send").click()
    page.get_by_role("link", name="Inspect the session").click()
    page.get_by_role("link", name="Resume in the playground").click()
    expect(page.locator(".message.assistant")).to_contain_text("At once.")
    expect(page.get_by_label("Model")).to_have_value("other")


@pytest.mark.parametrize(
    ("path", "label", "action"), [("playground", "Message", "Send"), ("documents/add", "Or text", "Add")]
)
def test_typed_text_survives_signing_in_again(page, console, path, label, action):
    page.goto(path)
    page.get_by_label(label).fill(f"سؤالي\n{MARKUP}")
    if path == "playground":
        page.get_by_label("Model").fill("other")
    page.context.clear_cookies()
    button(page, action).click()
    page.get_by_label("Admin key").fill(console.key)
    button(page, "Sign in").click()
    expect(page.get_by_label(label)).to_have_value(f"سؤالي\n{MARKUP}")


def test_any_name_can_be_opened_and_deleted(page, console):
    name = "../a//.%2F%zz +&#?/ گفت‌وگو"
    console.memory.session(name, user=name).append(user("Found me"))
    console.memory.documents.add(name, "Found me too")
    for listing, text in (("sessions", "Found me"), ("documents", "Found me too")):
        page.goto(listing)
        page.locator("td a").first.click()
        expect(page.locator("article")).to_contain_text(text)
    button(page, "Delete…").click()
    button(page, "Cancel").click()
    button(page, "Delete…").click()
    button(page, "Delete").click()
    expect(page.get_by_text("No documents here")).to_be_visible()
    page.goto("users")
    page.locator("td a").first.click()
    button(page, "Erase user…").click()
    assert console.memory.sessions.list()
    button(page, "Erase user").click()
    expect(page.get_by_text("No users yet")).to_be_visible()


def test_stored_text_stays_text_and_every_page_fits_a_phone(page, console):
    memory, text = console.memory, MARKUP + "W" * 120
    memory.documents.add(text, text, security=text, domain=text)
    memory.cache.store(text, text, SCOPE, sources=[text], tags=[text], user=text)
    assert memory.cache.lookup(text, SCOPE, user=text, session=text)
    memory.cache.approve([text + "?"], text, security=text, domain=text, sources=[text])
    memory.facts.add(text, user=text)
    image = {"type": "image_url", "image_url": {"url": f"{console.gateway.url}/{text}"}}
    memory.session(text, user=text).append(
        user([{"type": "text", "text": text}, image, {"type": text}], name=text),
        assistant(text, tool_calls=[tool_call(text, {text: text}, id=text)], _replaced=[user(text)]),
        {"role": "tool", "tool_call_id": text, "content": text},
    )
    page.set_viewport_size({"width": 360, "height": 740})
    query = quote(text, safe="")
    without_text = ("documents/add", "playground", "cache/approve", "cache/groups", "cache/shadow")
    named = [
        "session?id=",
        "user?name=",
        "document?name=",
        "documents/add?replacing=",
        "cache?rule=",
        "cache/entries?value=",
    ]
    for path in [*PAGES, *(start + query for start in named)]:
        assert page.goto(path).ok
        found = "[document.querySelectorAll('#stray, main img').length, document.documentElement.scrollWidth]"
        assert page.evaluate(found) == [0, 360], path
        assert path in without_text or "<i id=stray>&amp;" in page.inner_text("main")


def test_a_charts_text_is_readable_on_a_phone(page, console):
    console.memory.cache.lookup("Anything?", SCOPE)
    page.set_viewport_size({"width": 390, "height": 740})
    page.goto("?period=week")
    boxes = [text.bounding_box() for text in page.locator(".chart text:visible").all()]
    assert len(boxes) > 10
    assert all(box["height"] >= 13 and 0 <= box["x"] <= 390 - box["width"] for box in boxes)


def test_arabic_and_persian_start_at_the_right_beside_english_and_images_load(page, console):
    image = {"type": "image_url", "image_url": {"url": f"data:image/gif;base64,{PIXEL.decode()}"}}
    lines = "PIN را چگونه تغییر دهم؟\nIn English, a line that is longer than the other two.\nكيف أغير الرمز؟"
    console.memory.session("s").append(user([{"type": "text", "text": lines}, image]))
    page.goto("session?id=s")
    starts = page.locator(".message .prose").evaluate_all(
        """runs => runs.map(run => {
            const first = document.createRange(), box = run.getBoundingClientRect();
            first.setStart(run.firstChild, 0);
            first.setEnd(run.firstChild, 1);
            return first.getBoundingClientRect().left > box.left + box.width / 2 ? "right" : "left";
        })"""
    )
    assert starts == ["right", "left", "right"]
    expect(page.locator(".message img")).to_have_js_property("naturalWidth", 1)


def test_it_follows_the_systems_theme_and_tab_skips_to_the_content(page):
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
    for scheme, colour in (("dark", "rgb(14, 19, 21)"), ("light", "rgb(245, 246, 244)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
    assert page.evaluate("document.cookie") == ""


def drawn(locator):
    """The characters of one line, from left to right."""
    return locator.evaluate(
        """element => {
            const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), places = [];
            for (let node; node = walker.nextNode(); )
                for (let at = 0; at < node.length; at++) {
                    const range = new Range();
                    range.setStart(node, at);
                    range.setEnd(node, at + 1);
                    const box = range.getBoundingClientRect();
                    if (box.width) places.push([Math.round(box.bottom / 12), box.left, node.data[at]]);
                }
            return places.sort((a, b) => Math.abs(a[0] - b[0]) > 1 ? a[0] - b[0] : a[1] - b[1])
                .map(place => place[2]).join("");
        }"""
    )


def test_numbers_keep_their_order_in_right_to_left_text_and_in_tool_json(page, console):
    numbers = ["+966 50 123 4567", "۰۹۱۲ ۳۴۵ ۶۷۸۹", "(011) 234-5678", "2027-01-04", "SA03 8000 0000 6080"]
    session = console.memory.session("s")
    session.append(*(user(f"هذا هو الرقم الجديد {number} من فضلك") for number in numbers))
    session.append({"role": "tool", "tool_call_id": "c", "content": '{"a": "شارع الملك 12"}'})
    page.goto("session?id=s")
    for number, line in zip(numbers, page.locator(".message.user .prose").all(), strict=True):
        assert number in drawn(line)
    assert f'"a": "12 {"شارع الملك"[::-1]}"' in drawn(page.locator(".message.tool pre"))
