"""Importing each format as a user would, start-up included, at a usual size and at ten times that."""

import csv
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from benchmarks.commands import EXAMPLE, measured
from benchmarks.timing import print_table

MESSAGES, CHAT_LENGTH, START = 10_000, 10, 1_735_689_600


def chats(count):
    """Each an id and its messages, made from the example log's words."""
    rng = random.Random(0)
    with EXAMPLE.open(encoding="utf-8") as file:
        words = [word for row in csv.DictReader(file) for word in row["answer"].split()]
    roles = ["user", "assistant"] * (CHAT_LENGTH // 2)
    for number in range(count):
        yield f"s{number}", [{"role": role, "content": " ".join(rng.choices(words, k=25))} for role in roles]


def chatgpt(id, messages):
    def node(place, role, content):
        content = {"content_type": "text", "parts": [content]}
        message = {"author": {"role": role}, "content": content, "create_time": START + place}
        return {"parent": str(place - 1), "message": message}

    mapping = {str(place): node(place, **message) for place, message in enumerate(messages)}
    yield {"id": id, "mapping": mapping, "current_node": str(len(messages) - 1)}


def claude(id, messages):
    def turn(place, role, content):
        blocks = [{"type": "text", "text": content}]
        return {"uuid": str(place), "sender": role, "created_at": "2025-01-01T00:00:00Z", "content": blocks}

    yield {"uuid": id, "chat_messages": [turn(place, **one) for place, one in enumerate(messages)]}


def sharegpt(id, messages):
    yield {"id": id, "conversations": [{"from": one["role"], "value": one["content"]} for one in messages]}


def librechat(id, messages):
    for place, one in enumerate(messages):
        links = {"conversationId": id, "messageId": f"m{place}", "parentMessageId": f"m{place - 1}"}
        yield {**links, "isCreatedByUser": one["role"] == "user", "text": one["content"], "createdAt": START}


def litellm(id, messages):
    for end in range(1, len(messages), 2):
        named = {"trace_id": f"{id}.{end}", "end_user": id, "startTime": START + end, "model": "m"}
        yield {**named, "messages": messages[:end], "response": {"choices": [{"message": messages[end]}]}}


def langfuse(id, messages):
    for end in range(1, len(messages), 2):
        named = {"traceId": f"{id}.{end}", "sessionId": id, "startTime": START + end, "type": "GENERATION"}
        yield {**named, "input": messages[:end], "output": messages[end]}


def langchain(id, messages):
    for one in messages:
        kind = "human" if one["role"] == "user" else "ai"
        yield id, json.dumps({"type": kind, "data": {"content": one["content"]}})


def agents(id, messages):
    for one in messages:
        parts = {"type": "message", "content": [{"type": "output_text", "text": one["content"]}]}
        yield id, json.dumps(one if one["role"] == "user" else one | parts)


def write_zip(path, records):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive, archive.open("conversations.json", "w") as file:
        for number, record in enumerate(records):
            file.write(f"{',' if number else '['}{json.dumps(record)}".encode())
        file.write(b"]")


def write_lines(path, records):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def table_writer(table, column):
    def write(path, rows):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, session_id, {column})")
            database.executemany(f"INSERT INTO {table} VALUES (NULL, ?, ?)", rows)

    return write


SOURCES = {
    "ChatGPT, zip": (chatgpt, write_zip),
    "Claude, zip": (claude, write_zip),
    "ShareGPT": (sharegpt, write_lines),
    "LibreChat, messages": (librechat, write_lines),
    "LangChain, SQLite": (langchain, table_writer("message_store", "message")),
    "Agents SDK, SQLite": (agents, table_writer("agent_messages", "message_data")),
    "LiteLLM": (litellm, write_lines),
    "Langfuse": (langfuse, write_lines),
}


def imported(records_of, write, messages):
    with TemporaryDirectory() as folder:
        records = (record for chat in chats(messages // CHAT_LENGTH) for record in records_of(*chat))
        write(Path(folder, "source"), records)
        result = measured(Path(folder), "import source")
        with closing(sqlite3.connect(Path(folder, "hafiza.db"))) as database:
            assert database.execute("SELECT count(*) FROM hafiza_messages").fetchone() == (messages,)
    return result


def main():
    sizes = MESSAGES, 10 * MESSAGES
    rows = [[name, *(imported(*source, size) for size in sizes)] for name, source in SOURCES.items()]
    print_table(["Source", *(f"{size:,} messages" for size in sizes)], rows)


if __name__ == "__main__":
    main()
