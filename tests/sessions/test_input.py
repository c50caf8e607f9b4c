import pytest
from hypothesis import given
from hypothesis import strategies as st

import hafiza
from hafiza.core.json import loads
from hafiza.core.messages import encode
from tests.fakes import user

texts = st.text(st.characters(exclude_categories=()))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=8,
)


@given(texts, values)
def test_any_json_message_survives_storage(content, extra):
    assert loads(encode(user(content, extra=extra))) == user(content, extra=extra)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("hello", "must be a dict"),
        ([user("x")], "must be a dict"),
        ({"role": "robot", "content": "x"}, "role"),
        (user(5), "content"),
        (user("x", score=float("nan")), "nan"),
        (user("x", data=b"raw"), "bytes"),
        (user("x", map={1: 2}), "key"),
        (user("x", tool_calls="f"), "tool_calls"),
        (user("x", deep=nested(5000)), "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_message_that_could_not_come_back_equal_is_refused(memory, message, cause):
    with pytest.raises(hafiza.InvalidInput, match=cause):
        memory.session("s").append(message)


def test_a_message_past_the_size_limit_is_refused(memory):
    with pytest.raises(hafiza.LimitExceeded, match="32 MiB"):
        memory.session("s").append(user("x" * 2**25))


@pytest.mark.parametrize(
    "options",
    [
        {"id": ""},
        {"id": 7},
        {"id": "x" * 257},
        {"tenant": None},
        {"user": ""},
        {"user": "a\x00"},
        {"ttl": 0},
        {"ttl": "1"},
        {"cache": "on"},
    ],
)
def test_bad_session_options_are_named(memory, options):
    with pytest.raises(hafiza.InvalidInput, match=next(iter(options))):
        memory.session(**{"id": "s"} | options)


@pytest.mark.parametrize("at", ["01/02/2024", float("inf"), 1.7e12, []])
def test_an_unreadable_time_is_refused(memory, at):
    with pytest.raises(hafiza.InvalidInput, match="at must be"):
        memory.session("s").append(user("x"), at=at)
