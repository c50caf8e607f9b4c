"""A database that fails, or a process that dies, between two writes of one request."""

import pytest

from hafiza import StoreError
from hafiza.core.messages import encode
from hafiza.stores.protocols.sessions import SessionKey
from tests.fakes import assistant, user
from tests.gateway.running import Gateway
from tests.upstream import Upstream


@pytest.mark.parametrize("question", ["B", "X"], ids=["regenerate", "edit"])
def test_a_turn_is_replaced_in_one_write_or_not_at_all(open_memory, store_settings, monkeypatch, question):
    def fail(*_, **__):
        raise StoreError("the disk is full")

    memory, log = open_memory(**store_settings), [user("A"), assistant("a"), user("B"), assistant("b")]
    session = memory.session("s")
    session.append(*log[:2])
    session.append(*log[2:])
    with Upstream(lambda body: "c") as upstream:
        gateway = Gateway(memory, upstream.url)
        try:
            with monkeypatch.context() as patch:
                patch.setattr(memory.store.sessions, "append", fail)
                assert gateway.chat([*log[:2], user(question)], session="s").status_code == 503
            assert session.messages() == log
            assert gateway.chat([*log[:2], user(question)], session="s").status_code == 200
        finally:
            gateway.stop()
    assert gateway.log() == ["A", "a", question, "c"]
    assert session.messages()[2]["_replaced"][-1] == assistant("b")


def test_a_replacement_removes_nothing_if_the_log_has_grown_meanwhile(open_memory, store_settings):
    memory = open_memory(**store_settings)
    session = memory.session("s")
    session.append(user("A"), assistant("a"))
    store, key = memory.store.sessions, SessionKey("default", "s")
    read, _ = store.head(key)
    session.append(user("B"))
    store.append(key, [(0, encode(user("X")))], uid=read.uid, replacing=(read, 1))
    assert [message["content"] for message in session.messages()] == ["A", "a", "B", "X"]
