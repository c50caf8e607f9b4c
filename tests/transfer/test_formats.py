"""Other programs' files. Those of LangChain and the Agents SDK are written by the libraries themselves."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from hafiza.sessions.notes import note, without_notes
from hafiza.transfer import sources
from tests.fakes import assistant, user
from tests.servers import redis

NOON, AT_NOON = 1706702400, "2024-01-31T12:00:00Z"
SAID = [user("متى تفتحون؟"), assistant("At nine."), user("And close?"), assistant("At five.")]
TEXTS = [message["content"] for message in SAID]
CALL = {"id": "c1", "type": "function", "function": {"name": "hours", "arguments": "{}"}}


def only_session(memory):
    """Its id, user, messages, first time and last model."""
    (found,) = memory.sessions.list()
    page = memory.session(found.id, user=found.user).page()
    messages = [without_notes(item.message) for item in page]
    return found.id, found.user, messages, page[0].at, note(page[-1].message, "model")


def zipped(files):
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, value in files.items():
            archive.writestr(name, json.dumps(value))
    return file.getvalue()


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {name: json.dumps(cell) if isinstance(cell, list | dict) else cell for name, cell in row.items()}
        )
    return text.getvalue()


def chatgpt():
    def node(parent, role, *parts, kind="text", **fields):
        content = {"content_type": kind, "parts": parts}
        return {"parent": parent, "message": {"author": {"role": role}, "content": content, **fields}}

    spoken = {"content_type": "audio_transcription", "text": TEXTS[2]}
    mapping = {
        "root": {"parent": None, "message": None},
        "system": node("root", "system", ""),
        "about": node("system", "user", kind="user_editable_context"),
        "q1": node("about", "user", TEXTS[0], create_time=NOON),
        "search": node("q1", "assistant", "hours", recipient="web"),
        "found": node("search", "tool", "9 to 5"),
        "a1": node("found", "assistant", TEXTS[1] + "\ue200cite\ue202turn0search0\ue201"),
        "q2": node("a1", "user", spoken, kind="multimodal_text"),
        "a2": node("q2", "assistant", TEXTS[3], metadata={"model_slug": "m"}),
        "regenerated": node("q2", "assistant", "Never."),
    }
    return [{"conversation_id": "s", "create_time": NOON - 9, "mapping": mapping, "current_node": "a2"}]


def claude():
    def message(id, parent, sender, text, *steps):
        blocks = [*steps, {"type": "text", "text": text}]
        linked = {"uuid": id, "parent_message_uuid": parent, "created_at": AT_NOON}
        return {**linked, "sender": sender, "text": "Hmm. " * len(steps) + text, "content": blocks}

    messages = [
        message("1", "00000000-0000-4000-8000-000000000000", "human", TEXTS[0]),
        message("2", "1", "assistant", TEXTS[1], {"type": "thinking", "thinking": "Hmm."}),
        message("3", "2", "human", "Edited since."),
        message("4", "2", "human", TEXTS[2]),
        message("5", "4", "assistant", TEXTS[3]),
    ]
    return [{"uuid": "s", "account": {"uuid": "sara"}, "model": "m", "chat_messages": messages}]


def librechat_rows():
    linked = [("0", TEXTS[0]), ("1", "Regenerated."), ("1", TEXTS[1]), ("3", TEXTS[2]), ("4", TEXTS[3])]
    common = {"conversationId": "s", "user": "sara", "sender": "Clerk", "model": "m", "createdAt": AT_NOON}
    return [
        {
            "messageId": str(id),
            "parentMessageId": parent,
            "text": text,
            "isCreatedByUser": id in (1, 4),
            **common,
        }
        for id, (parent, text) in enumerate(linked, 1)
    ]


def librechat_tree(parent="0"):
    return [
        {
            **row,
            "text": "",
            "content": [{"type": "text", "text": row["text"]}],
            "children": librechat_tree(row["messageId"]),
        }
        for row in librechat_rows()
        if row["parentMessageId"] == parent
    ]


def litellm(*, spend_log=False):
    """Newest first, with a session id made up for each call, and a call that failed."""

    def call(end, status="success"):
        sent = {"messages": SAID[:end]}
        return {
            "call_type": "acompletion",
            "status": status,
            "startTime": NOON + end - 1,
            "model": "m",
            "end_user": "sara",
            "user": "owner of the key",
            "session_id" if spend_log else "trace_id": "s" if end == 1 else f"minted {status}",
            **({"messages": {}, "proxy_server_request": sent} if spend_log else sent),
            "response": {
                "choices": [{"message": {**SAID[end], "tool_calls": None}, "finish_reason": "stop"}]
            },
        }

    return [call(3), call(3, "failure"), call(1)]


def langfuse_generation(end):
    common = {"id": f"g{end}", "traceId": f"t{end}", "type": "GENERATION", "model": "m"}
    return {**common, "startTime": f"2024-01-31T12:00:0{end - 1}Z", "input": SAID[:end], "output": SAID[end]}


def langfuse_trace(end):
    named = {"id": f"t{end}", "projectId": "p", "sessionId": "s", "userId": "sara", "model": "m"}
    given = {"args": [TEXTS[end - 1]], "kwargs": {}}
    return {**named, "timestamp": NOON + end - 1, "input": given, "output": TEXTS[end]}


def langfuse_blob(end):
    named = {"trace_id": f"t{end}", "session_id": "s", "user_id": "sara", "provided_model_name": "m"}
    texts = {"input": json.dumps({"messages": SAID[:end]}), "output": json.dumps(SAID[end])}
    return {**named, "type": "GENERATION", "start_time": f"2024-01-31 12:00:0{end - 1}.000000", **texts}


SHAREGPT = [
    {"from": speaker, "value": text} for speaker, text in zip(["human", "gpt"] * 2, TEXTS, strict=True)
]
SOURCES = {
    "ChatGPT": zipped({"conversations.json": chatgpt(), "user.json": {"id": "sara"}, "a.png": ""}),
    "ChatGPT in parts": zipped(
        {"x/conversations-000.json": [], "x/conversations-001.json": chatgpt(), "x/user.json": {"id": "sara"}}
    ),
    "Claude": claude(),
    "Claude zipped": zipped({"conversations.json": claude(), "users.json": []}),
    "ShareGPT": [{"id": "s", "user_id": "sara", "model": "m", "timestamp": NOON, "conversations": SHAREGPT}],
    "LibreChat": {"conversationId": "s", "messages": librechat_rows()},
    "LibreChat as a tree": {"conversationId": "s", "messagesTree": librechat_tree()},
    "LibreChat as CSV": as_csv(librechat_rows()),
    "LibreChat's collection": [{**row, "createdAt": {"$date": AT_NOON}} for row in librechat_rows()],
    "LiteLLM": litellm(),
    "LiteLLM's spend logs": {"data": litellm(spend_log=True), "total": 3},
    "LiteLLM as CSV": as_csv(litellm(spend_log=True)),
    "Langfuse's traces": [langfuse_trace(3), langfuse_trace(1)],
    "Langfuse's traces with their calls": [
        {"trace": langfuse_trace(end), "observations": [langfuse_generation(end)]} for end in (3, 1)
    ],
    "Langfuse's observations": {"data": [langfuse_blob(3), langfuse_blob(1)], "meta": {}},
    "Langfuse as CSV": as_csv([langfuse_blob(3), langfuse_blob(1)]),
}


def piped(source):
    return source if isinstance(source, str | bytes) else json.dumps(source)


@pytest.mark.parametrize("name", SOURCES)
def test_each_source_gives_the_kept_conversation_once_with_its_owner_time_and_model(cli, memory, name):
    assert cli("import", input=piped(SOURCES[name])).out.startswith("Imported 4 messages in 1 session")
    assert "4 messages: already there" in cli("import", input=piped(SOURCES[name])).out
    assert only_session(memory) == ("s", "sara", SAID, NOON, "m")


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("ChatGPT", ["1 message: on a branch", "3 steps: thinking"]),
        ("Claude", ["1 message: on a branch", "1 step: thinking"]),
        ("LibreChat as CSV", ["1 message: on a branch"]),
        ("LiteLLM", ["1 call: failed"]),
        ("Langfuse's traces with their calls", ["2 records: its trace's"]),
    ],
)
def test_what_is_left_out_is_counted(cli, name, left_out):
    said = cli("import", input=piped(SOURCES[name])).out
    assert all(f"Left out {words}" in said for words in left_out)


def test_one_account_can_be_renamed_and_several_are_never_merged(cli, memory):
    cli("import", "--user", "me", input=json.dumps(claude()))
    others = [{**claude()[0], "uuid": name, "account": {"uuid": name}} for name in "ab"]
    cli("import", "--user", "me", input=json.dumps(others))
    assert {one.id: one.user for one in memory.sessions.list()} == {"s": "me", "a": "a", "b": "b"}


def test_text_that_was_pasted_is_kept_and_a_picture_is_named(cli, memory):
    files = {
        "attachments": [{"file_name": "a.txt", "extracted_content": "Pasted."}],
        "files": [{"file_name": "b.png"}],
    }
    source = json.dumps({"chat_messages": [{"sender": "human", "text": "See?", **files}]})
    assert "Left out 1 attachment" in cli("import", input=source).out
    assert only_session(memory)[2] == [user("[b.png]\n\n[a.txt]\n```\nPasted.\n```\n\nSee?")]


def test_sharegpts_tool_steps_become_a_call_and_its_result(cli, memory):
    steps = [{"from": "function_call", "value": '{"name": "hours"}'}, {"from": "observation", "value": "9"}]
    cli(
        "import",
        input=json.dumps({"system": "Be brief.", "conversations": [SHAREGPT[0], *steps, SHAREGPT[1]]}),
    )
    system, _, called, result, _ = only_session(memory)[2]
    assert (system["role"], called["tool_calls"][0]["function"]) == ("system", CALL["function"])
    assert (result["tool_call_id"], result["content"]) == (called["tool_calls"][0]["id"], "9")


@pytest.mark.parametrize(
    "exchange",
    [
        {
            "proxy_server_request": {
                "input": [{"role": "user", "content": [{"type": "input_text", "text": TEXTS[0]}]}]
            },
            "response": {
                "output": [
                    {
                        "type": "message",
                        "role": "assistant",
                        "content": [{"type": "output_text", "text": TEXTS[1]}],
                    }
                ]
            },
        },
        {
            "messages": SAID[:1],
            "response": {
                "type": "message",
                "stop_reason": "end_turn",
                "content": [{"type": "text", "text": TEXTS[1]}],
            },
        },
    ],
    ids=["responses", "anthropic"],
)
def test_logged_calls_of_the_other_protocols_are_read(cli, memory, exchange):
    cli("import", input=json.dumps({"startTime": NOON, **exchange}))
    assert only_session(memory)[2] == SAID[:2]


def test_a_structured_output_is_kept_as_text_and_a_cut_cell_is_refused(cli, memory):
    assert (
        "not valid JSON"
        in cli("import", input=as_csv([langfuse_blob(1) | {"output": '{"role": "assi'}])).error
    )
    cli("import", input=json.dumps(langfuse_generation(1) | {"output": {"hour": 9}}))
    assert only_session(memory)[2] == [SAID[0], assistant('{"hour":9}')]


def test_calls_that_are_no_chat_or_were_redacted_are_left_out(cli, memory):
    call = litellm()[-1]
    log = [
        call | {"call_type": "aembedding"},
        call | {"messages": [user("redacted-by-litellm")]},
        call | {"messages": {}},
    ]
    assert "Left out 3 records: not a chat" in cli("import", input=json.dumps(log)).out
    assert memory.tenants() == []


def test_calls_join_though_their_system_prompt_changes_and_others_open_alike(cli, memory):
    def call(sent, reply, number):
        return {"messages": [{"role": "system", "content": f"It is {number}."}, *sent], "response": reply}

    turns = [(SAID[:1], TEXTS[1])] * 2 + [(SAID[:3], TEXTS[3]), (SAID[:3], "At six.")]
    log = [call(*turn, number) for number, turn in enumerate(turns)]
    assert "Imported 10 messages in 2 sessions" in cli("import", input=json.dumps(log)).out


def test_a_zip_past_the_limit_or_without_conversations_is_refused(cli, monkeypatch):
    assert "CSV UTF-8" in cli("import", input=zipped({"xl/workbook.xml": ""})).error
    assert (
        "conversations.json, line 1: not as Claude"
        in cli("import", input=zipped({"conversations.json": [{"chat_messages": 1}]})).error
    )
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 100)
    assert "it unpacks to" in cli("import", input=SOURCES["ChatGPT"]).error


@pytest.mark.parametrize("kept_in", ["file", "table", "redis"])
def test_langchains_histories(cli, memory, tmp_path, kept_in):
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict
    from redis import Redis

    stored = messages_to_dict(
        [
            HumanMessage(TEXTS[0]),
            AIMessage("", tool_calls=[{"id": "c1", "name": "hours", "args": {}}]),
            ToolMessage("9", tool_call_id="c1"),
            AIMessage(TEXTS[1], response_metadata={"model_name": "m"}),
        ]
    )
    source = redis.emptied().url if kept_in == "redis" else tmp_path / "history"
    if kept_in == "file":
        source.write_text(json.dumps(stored))
    elif kept_in == "table":
        with closing(sqlite3.connect(source)) as old, old:
            old.execute("CREATE TABLE message_store (id INTEGER PRIMARY KEY, session_id TEXT, message TEXT)")
            old.executemany(
                "INSERT INTO message_store VALUES (NULL, 's', ?)", [[json.dumps(one)] for one in stored]
            )
    else:
        with Redis.from_url(source) as old:
            old.lpush("message_store:s", *map(json.dumps, stored))
    assert cli("import", source).code == 0
    _, _, messages, _, model = only_session(memory)
    result = {"role": "tool", "content": "9", "tool_call_id": "c1"}
    assert (messages, model) == ([SAID[0], assistant("", tool_calls=[CALL]), result, SAID[1]], "m")


async def test_the_agents_sdk_gets_back_the_items_of_its_main_branch(cli, memory, tmp_path):
    from agents.extensions.memory import AdvancedSQLiteSession

    from hafiza.integrations.agents import HafizaSession

    items = [
        SAID[0],
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "function_call", "call_id": "c1", "name": "hours", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "9"},
        {
            "type": "message",
            "role": "assistant",
            "id": "msg_1",
            "content": [{"type": "output_text", "text": TEXTS[1]}],
        },
        SAID[2],
    ]
    theirs = AdvancedSQLiteSession(session_id="s", db_path=tmp_path / "agent.db", create_tables=True)
    await theirs.add_items(items)
    await theirs.create_branch_from_turn(2)
    await theirs.add_items([user("On another branch.")])
    theirs.close()
    assert "1 message: on a branch" in cli("import", "agent.db").out
    assert await HafizaSession(memory, "s").get_items() == items


def test_chatgpts_names_and_links_stay_in_the_sentence(cli, memory):
    text = (
        'In \ue200entity\ue202["city","عمّان","capital"]\ue201, see'
        " \ue200url\ue202the map\ue202https://example.com\ue201.\ue200cite\ue202turn0search1\ue201"
    )
    node = {"message": {"author": {"role": "assistant"}, "content": {"parts": [text]}}}
    cli("import", input=json.dumps({"id": "s", "mapping": {"a": node}}))
    assert only_session(memory)[2] == [assistant("In عمّان, see [the map](https://example.com).")]


def test_claudes_pictures_projects_and_memories_are_counted(cli):
    said = {"sender": "human", "content": [{"type": "text", "text": "See"}, {"type": "image"}]}
    files = {
        "conversations.json": [{"chat_messages": [said]}],
        "projects.json": [],
        "memories.json": [{"a": 1}],
    }
    out = cli("import", input=zipped(files)).out
    assert "Left out 1 attachment" in out
    assert "Left out 1 file: projects and memories" in out


def test_librechats_newest_branch_is_kept_in_whatever_order_mongoexport_wrote_it(cli, memory):
    rows = [
        row | {"user": {"$oid": "sara"}, "createdAt": {"$date": {"$numberLong": str((NOON + place) * 1000)}}}
        for place, row in enumerate(librechat_rows())
    ]
    cli("import", input=json.dumps(rows[::-1]))
    assert only_session(memory)[1:4] == ("sara", SAID, NOON)


def test_content_that_langfuse_parsed_is_kept_and_an_offered_tool_is_not(cli, memory):
    asked = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    result = {"role": "tool", "tool_call_id": "c1", "content": {"opens": 9}}
    offered = {"role": "tool", "content": {"type": "function", "function": {"name": "hours"}}}
    call = {"input": [user({"shop": 1}), asked, result, offered], "output": assistant({"hour": 9})}
    cli("import", input=json.dumps(langfuse_generation(1) | call))
    kept = [user('{"shop":1}'), asked, result | {"content": '{"opens":9}'}, assistant('{"hour":9}')]
    assert only_session(memory)[2] == kept


def test_geminis_contents_are_read_and_a_file_is_named(cli, memory):
    parts = [{"text": "See"}, {"text": None, "inline_data": {"data": "AAAA"}}]
    call = {"input": {"contents": [{"role": "user", "parts": parts}]}}
    cli("import", input=json.dumps(langfuse_generation(1) | call))
    assert only_session(memory)[2] == [user("See\n[file]"), SAID[1]]


def test_what_a_logged_reply_loses_is_counted(cli, memory):
    cut = litellm()[-1] | {"response": "At... (litellm_truncated skipped 900 chars) ...nine."}
    assert "Left out 1 message part: LiteLLM cut it" in cli("import", input=json.dumps(cut)).out
    assert note(memory.session("s", user="sara").page()[-1].message, "finish_reason") == "length"
    scored = langfuse_generation(1) | {"output": {"answer": "At nine.", "score": 4}}
    assert "Left out 1 output field" in cli("import", input=json.dumps(scored)).out
