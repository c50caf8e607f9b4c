"""A silent or failing endpoint or hub is given up on quickly, and tried again without anyone waiting."""

import os
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import hafiza
from hafiza.embedding import attempts
from hafiza.embedding.embedders import open_embedder
from tests import fakes
from tests.upstream import Reply, Upstream

REFUSED = Reply("batch size is invalid, it should not be larger than 10", status=400)


@pytest.fixture
def server():
    with Upstream() as upstream:
        yield upstream


def endpoint(server, **options):
    return open_embedder("openai:small", base_url=server.url, api_key="key", **options)


def sizes(server):
    return [len(request.body["input"]) for request in server.requests]


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_batches_shrink_to_what_an_endpoint_takes_and_stay_in_order(server):
    server.script(REFUSED, REFUSED)
    embedder, texts = endpoint(server), [f"text {number}" for number in range(35)]
    vectors = embedder.embed_passages(texts)
    embedder.embed_passages(texts[:12])
    assert sizes(server) == [32, 16, 8, 8, 8, 8, 3, 8, 4]
    assert np.allclose(vectors[34], embedder.embed(texts[34:])[0])
    assert not np.allclose(vectors[0], vectors[34])


def test_one_text_that_is_refused_is_no_outage_and_shrinks_no_later_batch(server):
    server.script(REFUSED, REFUSED)
    embedder = endpoint(server)
    with pytest.raises(hafiza.ModelError, match="400"):
        embedder.embed_passages(["bad", "good"])
    assert embedder.problem() is None
    embedder.embed_passages(["a", "b"])
    assert sizes(server) == [2, 1, 2]


@pytest.mark.parametrize("reply", [Reply(delay=600), Reply("no", status=401)], ids=["silent", "failing"])
def test_an_endpoint_that_is_down_is_left_alone_until_a_trial_succeeds(server, monkeypatch, reply):
    monkeypatch.setattr(attempts, "_FIRST_PAUSE", 600)
    server.script(reply, reply)
    embedder = endpoint(server, timeout=0.5)
    for _ in range(20):
        with pytest.raises(hafiza.ModelError):
            embedder.embed(["a question"])
    with pytest.raises(hafiza.ModelError):
        embedder.embed_passages(["a passage"])
    assert embedder.problem()
    assert [request.body["input"] for request in server.requests] == [["a question"], ["hello"]]

    clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 601)
    eventually(lambda: embedder.problem() is None)
    assert embedder.embed(["a question"]).shape == (1, 64)


SILENT_HUB = """
import os, hafiza
from hafiza.embedding.embedders import open_embedder
memory = hafiza.Memory(":memory:", model=lambda messages: "Fine.", timeout=0.2)
print(memory.session("s").chat("What is the transfer fee?").text)
try:
    open_embedder(timeout=0.2).embed(["a question"])
except hafiza.ModelError:
    print(open_embedder().problem(), flush=True)
os._exit(0)
"""


def test_a_chat_is_answered_while_the_hub_is_silent(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        folders = dict.fromkeys(("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"), str(tmp_path))
        env = os.environ | folders | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}"}
        run = subprocess.run(
            [sys.executable, "-c", SILENT_HUB], env=env, capture_output=True, text=True, timeout=60
        )
    assert run.stdout.startswith("Fine.") and "waiting for the model hub" in run.stdout, run.stderr


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_the_first_call_to_the_embedder_can_search(open_memory):
    parent, inside, released = os.getpid(), threading.Event(), threading.Event()

    def embed(texts):
        if os.getpid() == parent and len(texts) > 1:
            inside.set()
            released.wait(20)
        return fakes.embed(texts)

    open_memory().documents.add("fees", "The fee is two euros.")
    memory = open_memory(embedder=embed)
    first = threading.Thread(target=memory.documents.search, args=("fee",))
    first.start()
    assert inside.wait(20)
    if (child := os.fork()) == 0:
        threading.Timer(10, os._exit, (2,)).start()
        try:
            os._exit(len(memory.documents.search("fee")) - 1)
        finally:
            os._exit(1)
    released.set()
    first.join()
    assert os.waitpid(child, 0)[1] == 0
