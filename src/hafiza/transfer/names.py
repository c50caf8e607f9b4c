"""What columns, fields and roles are called in other people's data."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from hafiza.core.json import without
from hafiza.text.fold import fold

# Where a row has two names of one field, the earlier is meant.
_FIELDS = {
    "session": "session_id session conversation_id chat_id thread_id conversation thread chat"
    " معرف_الجلسة رقم_الجلسة الجلسة المحادثة شناسه_جلسه جلسه نشست گفتگو",
    "tenant": "tenant tenant_id",
    "user": "user_id end_user end_user_id user username معرف_المستخدم المستخدم شناسه_کاربر کاربر",
    "time": "created_at timestamp created datetime date_time at sent_at create_time ts date time"
    " التاريخ تاریخ الوقت زمان ساعت",
    "role": "role sender speaker author الدور المرسل نقش فرستنده",
    "content": "content message text body msg message_data المحتوى الرسالة النص محتوا پیام متن",
    "question": "question prompt query input instruction q السؤال سؤال پرسش"
    " questions الأسئلة سوال سوالات پرسشها",
    "answer": "answer response reply completion output assistant a الجواب جواب الإجابة إجابة الرد پاسخ"
    " answers الإجابات الأجوبة پاسخها",
    "label": "label intent التصنيف برچسب",
    "model": "model model_name النموذج مدل",
}
_ROLES = {
    "user": "user human customer مستخدم المستخدم عميل العميل کاربر مشتری",
    "assistant": "assistant ai bot chatbot model gpt مساعد المساعد دستیار ربات",
    "system": "system نظام النظام سیستم",
    "tool": "tool",
    "developer": "developer",
    "function": "function",
}


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, fold(name[:100])))


_MEANINGS = {
    _bare(name): (field, rank) for field, names in _FIELDS.items() for rank, name in enumerate(names.split())
}
_ROLE_NAMES = {_bare(name): role for role, names in _ROLES.items() for name in names.split()}
_DATES = {_bare(name) for name in ("date", "التاريخ", "تاریخ")}
_LITELLM = ("calltype", "proxyserverrequest", "starttime", "modelgroup", "responsecost")
_LANGFUSE = (
    "traceid",
    "projectid",
    "htmlpath",
    "bookmarked",
    "observations",
    "parentobservationid",
    "release",
)
_JSON_COLUMNS = ("message", "messagedata")
_HOURS = {_bare(name) for name in ("time", "الوقت", "زمان", "ساعت")}


@lru_cache(maxsize=256)
def fields_of(names: tuple[str, ...]) -> dict[str, str]:
    """Which of the names holds each field that is there. `hour` is a time of day beside a date."""
    known = sorted(
        ((_MEANINGS[bare], name) for name in names if (bare := _bare(name)) in _MEANINGS), reverse=True
    )
    fields = {field: name for (field, _), name in known}
    if _bare(fields.get("time", "")) in _DATES:
        fields.update(("hour", name) for name in names if _bare(name) in _HOURS)
    if "role" in fields and "content" in fields:
        return without(fields, "question", "answer")
    # In a table of "user" and "assistant", or of "message" and "reply", the first is the question.
    for stand_in in ("content", "user"):
        if "answer" in fields and "question" not in fields and stand_in in fields:
            fields["question"] = fields.pop(stand_in)
    return fields


def by_bare_name(value: dict[str, Any]) -> dict[str, Any]:
    """Under names in lower case, with no spaces or punctuation."""
    return {_bare(name): item for name, item in value.items()}


@lru_cache(maxsize=256)
def _bare_names(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(_bare, names))


def is_litellm(names: tuple[str, ...]) -> bool:
    bare = _bare_names(names)
    return not bare.isdisjoint(_LITELLM) and not bare.isdisjoint(("messages", "proxyserverrequest"))


def is_langfuse(names: tuple[str, ...]) -> bool:
    bare = _bare_names(names)
    return "input" in bare and "output" in bare and not bare.isdisjoint(_LANGFUSE)


def is_librechat(names: tuple[str, ...]) -> bool:
    return "iscreatedbyuser" in _bare_names(names)


def holds_json_messages(names: tuple[str, ...]) -> bool:
    """Whether each row is a session's id and one message as JSON, as LangChain and the Agents SDK keep it."""
    fields = fields_of(names)
    return "session" in fields and "role" not in fields and _bare(fields.get("content", "")) in _JSON_COLUMNS


def holds_messages(names: Iterable[str]) -> bool:
    names = tuple(names)
    fields = fields_of(names).keys()
    return (
        fields >= {"role", "content"}
        or fields >= {"question", "answer"}
        or any(test(names) for test in (holds_json_messages, is_litellm, is_librechat))
    )


def role_of(name: object) -> object:
    """The OpenAI role, or the name as it is, for the check of the message to refuse."""
    if not isinstance(name, str) or name in _ROLES:
        return name
    return _ROLE_NAMES.get(_bare(name), name)
