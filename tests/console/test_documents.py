import pytest

from hafiza.documents import files
from tests.console.client import field, link, words

TEXT = "# الأسعار\n\nتكلفة الرحلة يوروان، ويمكن الدفع بالبطاقة أو من التطبيق في أي وقت."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1256"])
def test_an_upload_is_read_however_it_was_saved(console, encoding):
    console.post("documents/add", files={"file": ("أسعار.MD", TEXT.replace("\n", "\r\n").encode(encoding))})
    assert console.memory.documents.get("أسعار.MD").text == TEXT


def test_an_html_upload_keeps_its_text_alone(console):
    console.post("documents/add", name="page", files={"file": ("../a.html", b"<h1>Fees</h1><p>Two euros.")})
    assert console.memory.documents.get("page").text.split() == ["#", "Fees", "Two", "euros."]


@pytest.mark.parametrize(
    ("form", "problem"),
    [
        ({"files": {"file": ("a.docx", b"PK\x03\x04")}}, "a.docx: "),
        ({"files": {"file": ("a.txt", b"")}}, "a.txt: holds no text"),
        ({"files": {"file": ("a.txt", b"One")}, "text": "Two"}, "not both"),
        ({"text": "No name"}, "both a name and some text"),
    ],
)
def test_a_document_that_cannot_be_added_gets_the_cause(console, form, problem):
    said = words(console.post("documents/add", **form), 400)
    assert problem in said and form.get("text", "") in said
    assert console.memory.documents.list() == []


def test_what_could_not_be_read_of_a_file_is_said_on_the_page_and_over_rest(console, monkeypatch):
    warning = "a.pdf: page <2> is a picture"
    monkeypatch.setattr(files, "file_text", lambda *_: files.FileText("Page one.", (warning,)))
    assert warning in words(console.post("documents/add", files={"file": ("a.pdf", b"%PDF-")}))
    gateway = console.gateway
    added = gateway.http.put(
        "/v1/document-files/b.pdf", content=b"%PDF-", headers=gateway.headers(console.key)
    )
    assert added.json() == {"changed": True, "warnings": [warning]}


def test_a_document_is_replaced_only_on_request(console):
    console.memory.documents.add("faq", "For staff.", security="staff")
    assert "My new text" in words(console.post("documents/add", name="faq", text="My new text"), 400)
    assert console.memory.documents.get("faq").text == "For staff."
    console.post("documents/add", name="faq", text="My new text", replace="on")
    replaced = console.memory.documents.get("faq")
    assert (replaced.text, replaced.security) == ("My new text", "staff")


def test_replace_is_prefilled_and_widens_a_scope_only_when_told_to(console):
    def stored():
        document = console.memory.documents.get("faq")
        return document.text, document.security, document.domain

    console.memory.documents.add("faq", "For staff.", security="staff", domain="pay")
    page = console.get("documents/add", replacing="faq")
    assert "For staff." in words(page) and (field(page, "security"), field(page, "domain")) == (
        "staff",
        "pay",
    )
    console.post(
        "documents/add?replacing=faq", text="For staff.", files={"file": ("new.txt", b"From a file.")}
    )
    assert stored() == ("From a file.", "staff", "pay")
    console.post("documents/add?replacing=faq", text="For all.", domain="pay", widen="on")
    assert stored() == ("For all.", None, "pay")


def test_an_upload_past_the_gateways_limit_is_refused(open_console):
    console = open_console(max_body=2000)
    assert console.post("documents/add", files={"file": ("a.txt", b"word " * 500)}).status_code == 413


def test_search_sees_what_the_chosen_scope_would(console):
    console.post("documents/add", name="pay", text="Salaries are paid monthly.", security="staff")
    said = words(console.post("documents", question="When are salaries paid?"))
    assert "1 document outside this scope was not searched" in said and "Security scope staff" in said
    said = words(console.post("documents", question="When are salaries paid?", security="staff"))
    assert "paid monthly" in said and "not searched" not in said


def test_a_long_document_is_read_in_pages(console):
    console.memory.documents.add("long", "First. " + "Filler goes here. " * 3000 + "Last.")
    first = console.get("document", name="long")
    assert "First." in words(first) and "Last." not in words(first)
    assert "Last." in console.read(link(first, "next"))
