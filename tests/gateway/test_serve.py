"""`hafiza keys` and `hafiza serve`, as processes."""

import json
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

import hafiza
from hafiza.cli.app import run
from hafiza.settings import Settings
from tests.fakes import user
from tests.gateway.running import outcome, text, until
from tests.upstream import Reply


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (run(arguments), *capsys.readouterr())


@contextmanager
def serving(upstream, *flags):
    command = ["serve", "--upstream", upstream.url, "--port", "0", "--cache", "exact", *flags]
    with subprocess.Popen(
        [sys.executable, "-m", "hafiza", *command], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server, re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
        finally:
            server.terminate()


def refuses(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", httpx.URL(url).port)) != 0


def chat(url, key, question, **headers):
    return httpx.post(
        f"{url}/v1/chat/completions",
        json={"model": "mock", "messages": [user(question)]},
        headers={"Authorization": f"Bearer {key}", **headers},
        timeout=60,
        verify=False,
    )


def test_a_key_is_printed_once_stored_hashed_listed_and_revoked(cli, tmp_path):
    code, key, errors = cli("keys", "create", "--tenant", "acme", "--security", "hr", "--user", "سارا")
    assert (code, errors) == (0, "") and re.fullmatch(r"hfz_\w{12}_\w{48}\n", key)
    _, id, secret = key.strip().split("_")
    assert not any(secret.encode() in file.read_bytes() for file in tmp_path.iterdir())
    (row,) = json.loads(cli("keys", "list", "--tenant", "acme", "--json")[1])
    assert (row["id"], row["role"], row["security"], row["user"]) == (id, "chat", "hr", "سارا")
    assert id in cli("keys", "list", "--tenant", "acme")[1] and cli("keys", "list", "--json")[1] == "[]\n"
    assert cli("keys", "revoke", id, "--tenant", "other")[0] == 1
    assert cli("keys", "revoke", key.strip()) == (0, f"Revoked key {id}.\n", "")
    assert cli("keys", "revoke", id) == (1, "", "hafiza: there is no such key\n")


def test_keys_work_on_every_store_and_go_with_their_user(open_memory, store_settings):
    memory = open_memory(**store_settings)
    plain, bound = memory.keys.create(tenant="acme"), memory.keys.create(tenant="acme", user="sara")
    assert [key.user for key in memory.keys.list(tenant="acme")] == [None, "sara"]
    memory.erase(tenant="acme", user="sara")
    assert (memory.keys.verify(bound), memory.keys.verify(plain).tenant) == (None, "acme")
    memory.keys.revoke(plain)
    assert memory.keys.verify(plain) is None
    with pytest.raises(hafiza.InvalidInput, match="admin"):
        memory.keys.create(role="admin", user="sara")


def test_a_bad_upstream_or_a_taken_port_is_one_line(cli):
    code, _, errors = cli("serve", "--upstream", "localhost:1234")
    assert (code, errors.count("\n")) == (1, 1) and "URL" in errors
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, errors = cli("serve", "--port", str(taken.getsockname()[1]))
    assert (code, errors.count("\n")) == (1, 1) and "in use" in errors


def test_a_request_under_way_is_finished_at_shutdown_and_the_log_holds_no_text(cli, upstream):
    key, gate = cli("keys", "create")[1].strip(), threading.Event()
    upstream.script(Reply("Private answer", gate=gate))
    with serving(upstream) as (server, url), ThreadPoolExecutor() as pool:
        asked = pool.submit(chat, url, key, "Private question", **{"X-Hafiza-Session": "Private name"})
        until(lambda: upstream.chats)
        server.send_signal(signal.SIGTERM)
        until(lambda: refuses(url))
        gate.set()
        assert text(asked.result()) == "Private answer"
        log = server.stderr.read()
        assert server.wait() == 0
    assert "POST /v1/chat/completions 200" in log and "Private" not in log and key not in log
    with hafiza.Memory() as memory:
        assert (len(memory.session("Private name").messages()), memory.cache.stats().requests) == (2, 1)


def test_shutdown_does_not_wait_for_summaries(cli, upstream):
    key, never = cli("keys", "create")[1].strip(), threading.Event()
    long = "The courier calls first. " * 30
    upstream.answer = lambda body: Reply(
        long, gate=None if body["messages"][-1]["content"] == "More" else never
    )
    with serving(upstream, "--budget", "300", "--quiet", "--recall", "off") as (server, url):
        while all(body["messages"][-1]["content"] == "More" for body in upstream.chats):
            assert outcome(chat(url, key, "More", **{"X-Hafiza-Session": "s"}))
        server.terminate()
        assert server.wait(60) == 0


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_second_signal_stops_it_with_a_request_under_way(cli, upstream, workers):
    key = cli("keys", "create")[1].strip()
    upstream.script(Reply("Never", gate=threading.Event()))
    with serving(upstream, "--workers", workers) as (server, url), ThreadPoolExecutor() as pool:
        asked = pool.submit(chat, url, key, "Why?")
        until(lambda: upstream.chats)
        server.send_signal(signal.SIGINT)
        server.send_signal(signal.SIGTERM)
        assert server.wait() > 128 and isinstance(asked.exception(), httpx.TransportError)


def test_help_lists_every_setting(cli):
    shown = cli("serve", "--help")[1]
    assert all(f"--{name.replace('_', '-')} " in shown for name in Settings.__struct_fields__)


def test_workers_share_the_cache_the_metrics_and_a_revocation(cli, upstream):
    upstream.answer = lambda body: "Because."
    key = cli("keys", "create", "--role", "manage")[1].strip()
    with serving(upstream, "--workers", "2", "--quiet") as (server, url):
        assert outcome(chat(url, key, "Why?")) == "miss"
        with ThreadPoolExecutor(10) as pool:
            hits = list(pool.map(lambda _: outcome(chat(url, key, "Why?")), range(40))).count("exact")
        assert hits > 20, "the rest are a check of the answer, and those who shared its call"

        def metrics():
            return httpx.get(f"{url}/metrics", headers={"Authorization": f"Bearer {key}"}, verify=False).text

        until(lambda: re.search(rf'hafiza_requests_total\{{cache="exact".*\}} {hits}.0', metrics()))
        cli("keys", "revoke", key)
        assert {chat(url, key, "Why?").status_code for _ in range(8)} == {401}
        server.terminate()
        assert (server.stderr.read(), server.wait()) == ("", 0)
