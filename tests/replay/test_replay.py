import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from hafiza.charts import bar_chart, line_chart
from tests.fakes import assistant, user
from tests.upstream import Reply

EXAMPLE = Path(__file__).parents[2] / "examples/support-log.csv"
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
LOG = """question,answer,label
How long is the trip from London to Paris?,Two hours.,out
How long is the trip from London to Paris?,Two hours.,out
how long is the trip from London to Paris,Two hours.,out
How long is the trip from Paris to London?,All day by boat.,back
Nobody answered this,,none
"""


def figures(savings):
    return savings["hits"], savings["exact_hits"], savings["wrong"]


@pytest.mark.parametrize("labelled", [True, False])
def test_a_replay_counts_both_caches_with_no_chat_model_and_no_database(cli, upstream, tmp_path, labelled):
    report = cli("replay", "-", "--json", input=LOG if labelled else LOG.replace("label", "note")).json
    assert (report["requests"], report["labelled"]) == (4, labelled)
    assert (figures(report["hafiza"]), figures(report["fixed_threshold"])) == ((2, 1, 0), (3, 1, 1))
    assert 0 < report["hafiza"]["tokens"] < report["fixed_threshold"]["tokens"] < report["tokens"]
    assert [one["asked"] for one in report["refusals"]] == ["How long is the trip from Paris to London?"]
    assert upstream.chats == [] and list(tmp_path.iterdir()) == []


FEES = [user("What are the fees?"), assistant("Three dinars.")]
GREETING = [user("Hi"), assistant("Hello")]


def replayed(cli, log, *options):
    return cli("replay", "-", "--json", *options, input=log if isinstance(log, str) else json.dumps(log)).json


@pytest.mark.parametrize("asker", ["user", "session_id", "end_user"])
def test_askers_are_kept_apart_and_the_headline_says_so(cli, upstream, asker):
    log = [{asker: name, "messages": FEES} for name in "abcd"]
    apart, together = replayed(cli, log), replayed(cli, log, "--shared")
    assert (apart["hafiza"]["hits"], apart["fixed_threshold"]["hits"], apart["asked_by_others"]) == (0, 0, 3)
    assert (together["hafiza"]["hits"], together["fixed_threshold"]["hits"]) == (3, 3)
    assert (
        cli("replay", "-", input=json.dumps(log))
        .out.splitlines()[2]
        .startswith("Little is saved because the 4")
    )
    assert "Little" not in cli("replay", "-", "--shared", input=json.dumps(log)).out


def test_an_export_shares_as_its_security_scopes_did(cli, upstream, memory):
    for name, scope in (("a", "public"), ("b", "public"), ("c", "staff"), ("d", None)):
        memory.session(name, user=name, security=scope).append(*FEES)
    assert replayed(cli, cli("export").out)["hafiza"]["hits"] == 1


@pytest.mark.parametrize(("options", "hits"), [([], (1, 0)), (["--standalone"], (2, 2))])
def test_a_greeting_is_no_context_and_other_history_is(cli, upstream, options, hits):
    telling = [user("I am writing about our company account."), assistant("Go on.")]
    report = replayed(cli, [FEES, [*GREETING, *FEES], [*telling, *FEES]], *options)
    assert (report["hafiza"]["hits"], report["fixed_threshold"]["hits"]) == hits


def test_personal_prompts_are_served_on_evidence_and_its_calls_are_paid_for(cli, upstream):
    def chat(number):
        system = f"You answer for Acme. <personal>Customer: C{number}x.</personal>"
        return {"user": number, "model": "m", "messages": [{"role": "system", "content": system}, *FEES]}

    prices = '{"m": {"input": 1000000, "output": 1000000}}'
    report = replayed(cli, list(map(chat, range(40))), "--shared", "--max-wrong", 0.3, "--prices", prices)
    ours = report["hafiza"]
    assert ours["hits"] > 0 == report["fixed_threshold"]["hits"]
    assert ours["background_calls"] > 0 and 0 < ours["money"] < ours["tokens"]
    assert report["money"] == report["tokens"] and upstream.chats == []


def test_approved_answers_are_served_from_the_first_request(cli, upstream, tmp_path):
    (tmp_path / "faq.csv").write_text("question,answer\nWhat are the fees?,Three dinars.\n")
    report = replayed(cli, [{"user": "sara", "messages": FEES}], "--approved", "faq.csv")
    assert (report["hafiza"]["hits"], report["approved_hits"]) == (1, 1)


def test_a_judge_is_called_only_when_the_command_names_one(cli, upstream, monkeypatch):
    monkeypatch.setenv("HAFIZA_JUDGE", "judge")
    log = "question,answer\n" + "".join(
        f"What are the {word} fees?,Three.\n" for word in ("card", "bank", "loan")
    )
    replayed(cli, log)
    assert upstream.chats == []
    report = replayed(cli, log, "--judge", "judge")
    assert report["hafiza"]["judge_calls"] == len(upstream.chats) > 0
    assert {chat["model"] for chat in upstream.chats} == {"judge"}


def test_a_logged_call_is_replayed_as_it_was_sent(cli, upstream):
    def call(system, model="m"):
        sent = [{"role": "system", "content": system}, *GREETING, FEES[0]]
        return {
            "request": {"model": model, "messages": sent},
            "response": {"choices": [{"message": FEES[1]}]},
        }

    report = replayed(
        cli, [call("Be brief."), call("Be kind."), call("Be brief.", "other"), call("Be brief.")]
    )
    assert (report["requests"], report["hafiza"]["hits"], report["fixed_threshold"]["hits"]) == (4, 1, 1)


def test_labels_compare_in_any_case_and_a_blank_one_discards_no_other(cli, upstream):
    rows = "".join(f"What are the fees?,Three.,{label}\n" for label in ("Fees", " fees ", "", "other"))
    report = replayed(cli, "question,answer,label\n" + rows)
    assert report["labelled"] and (*figures(report["hafiza"]), report["hafiza"]["unchecked"]) == (3, 3, 1, 1)


def test_a_tool_call_is_never_reused(cli, upstream):
    chat = [user("Book it"), assistant("On it.", tool_calls=[{"id": "1"}])]
    report = cli("replay", "-", "--json", input=json.dumps([chat, chat])).json
    assert (report["requests"], report["hafiza"]["hits"], report["fixed_threshold"]["hits"]) == (2, 0, 0)


@pytest.mark.parametrize(("options", "hits"), [([], 1), (["--cache-ttl", 10**6], 2)])
def test_answers_expire_by_the_logs_clock_whatever_its_order(cli, upstream, options, hits):
    rows = "".join(
        f"What are the fees?,Three.,2024-01-{time}\n" for time in ("05 09:00", "01 09:00", "05 08:00")
    )
    report = cli("replay", "-", "--json", *options, input="question,answer,timestamp\n" + rows).json
    assert (report["hafiza"]["hits"], report["fixed_threshold"]["hits"]) == (hits, hits)


def test_a_replay_without_figures_is_an_error(cli, upstream, tmp_path):
    assert "no question" in cli("replay", "-", "--html", "r.html", input="role,content\nuser,hi\n").error
    upstream.script(Reply("no such embedder", status=404))
    assert "no such embedder" in cli("replay", "-", input=json.dumps([FEES])).error
    assert list(tmp_path.iterdir()) == []


def test_the_example_log_gets_wrong_answers_only_from_the_threshold(cli):
    report = cli("replay", EXAMPLE, "--json").json
    assert report["hafiza"]["wrong"] == 0 < report["fixed_threshold"]["wrong"]
    assert report["hafiza"]["hits"] > report["requests"] * 0.4
    assert {"number", "order", "opposite"} <= {one["rule"] for one in report["refusals"]}


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_page_keeps_text_as_text_and_arabic_right_to_left(cli, upstream, tmp_path):
    from playwright.sync_api import sync_playwright

    asked = "ما معنى <img src=x> في الصفحة"
    assert (
        cli(
            "replay", "-", "--html", "r.html", input=f"{LOG}{asked}؟,<b>صورة</b>,img\n{asked},صورة,img\n"
        ).code
        == 0
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, fetched = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        assert (
            page.get_by_text(asked, exact=True).evaluate("cell => getComputedStyle(cell).direction") == "rtl"
        )
        assert (page.locator("img, script").count(), page.locator("svg").count(), len(fetched)) == (0, 2, 1)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        sizes = "all => all.map(one => one.getBoundingClientRect().height)"
        assert min(filter(None, page.locator("svg text").evaluate_all(sizes))) >= 12
        cut_off = "all => all.filter(one => one.scrollWidth > one.clientWidth).length"
        assert page.locator("section").evaluate_all(cut_off) == 0
        assert page.locator("svg").get_by_text("Roles swapped", exact=True).is_visible()


@pytest.mark.parametrize("values", [[], [0], [0, 0], [0.5, 1e9]])
def test_a_chart_is_well_formed_whatever_its_labels_and_values(values):
    labels = [f'<{number}&"' for number in range(len(values))]
    for chart in (
        line_chart("<", labels, {"&": values}),
        bar_chart("<", dict(zip(labels, values, strict=True))),
    ):
        assert ElementTree.fromstring(chart).get("aria-label") == "<"
        assert not re.search("nan|inf", chart)
