"""LibreChat's export of a conversation, as a list or a tree, and the rows of its `messages` collection."""

import re
from collections import Counter
from typing import Any

from hafiza.core.messages import Message
from hafiza.sessions.notes import with_notes
from hafiza.transfer.formats.conversation import (
    ATTACHED,
    FAILED,
    HIDDEN,
    OTHER_BRANCH,
    Conversation,
    Omission,
    kept_branch,
    shaped,
)
from hafiza.transfer.names import by_bare_name

_Objects = list[dict[str, Any]]
_SORTABLE_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d{13}$")


def is_export(value: dict[str, Any]) -> bool:
    match value:
        case {"messagesTree": _} | {"messages": [{"isCreatedByUser": _}, *_]}:
            return True
    return False


def conversation(value: dict[str, Any]) -> Conversation:
    return from_rows(
        _flattened(value.get("messagesTree") or value.get("messages") or []),
        value.get("conversationId"),
        shaped(value.get("options") or {}, dict[str, Any], "LibreChat"),
    )


def oldest_first(rows: _Objects) -> _Objects:
    """A collection can be exported in any order, and the newest branch is the one to keep."""

    def written(row: dict[str, Any]) -> str:
        return str(_time(by_bare_name(row))).removesuffix("Z")

    return sorted(rows, key=written) if all(_SORTABLE_TIME.match(written(row)) for row in rows) else rows


def from_rows(rows: _Objects, id: object, options: dict[str, Any]) -> Conversation:
    """LibreChat itself opens a conversation at its last branch."""
    rows = list(map(by_bare_name, rows))
    found = Conversation(
        session=id, account=next((_unwrapped(row["user"]) for row in rows if row.get("user")), None)
    )
    by_id = {str(row.get("messageid") or number): row for number, row in enumerate(rows)}
    branch = kept_branch({id: str(row.get("parentmessageid")) for id, row in by_id.items()}, None)
    found.left_out[OTHER_BRANCH] = len(rows) - len(branch)
    found.at = next((_time(row) for row in rows if row.get("createdat")), None)
    if options.get("promptPrefix"):
        found.messages.append((None, {"role": "system", "content": options["promptPrefix"]}))
    for row in map(by_id.__getitem__, branch):
        if _is_true(row.get("error")) and not _is_true(row.get("iscreatedbyuser")):
            found.left_out[FAILED] += 1
        else:
            found.messages.append((_time(row), _said(row, options.get("model"), found.left_out)))
    return found


def _flattened(tree: object) -> _Objects:
    rows, waiting = [], shaped(tree, _Objects, "LibreChat")[::-1]
    while waiting:
        rows.append(row := waiting.pop())
        children = shaped(row.get("children") or [], _Objects, "LibreChat")
        waiting += [{"parentMessageId": row.get("messageId"), **child} for child in reversed(children)]
    return rows


def _said(row: dict[str, Any], model: object, left_out: Counter[Omission]) -> Message:
    parts = list(filter(None, shaped(row.get("content") or [], list[dict[str, Any] | None], "LibreChat")))
    texts = [part.get("text") for part in parts if part.get("type") == "text"]
    texts = [text.get("value") if isinstance(text, dict) else text for text in texts]
    files = [
        f"[{one.get('filename') or 'file'}]" for one in shaped(row.get("files") or [], _Objects, "LibreChat")
    ]
    errors = sum(part.get("type") == "error" for part in parts)
    left_out.update({HIDDEN: len(parts) - len(texts) - errors, FAILED: errors, ATTACHED: len(files)})
    by_user = _is_true(row.get("iscreatedbyuser"))
    text = "\n\n".join(map(str, filter(None, [*files, *(texts if any(texts) else [row.get("text")])])))
    return with_notes(
        {"role": "user" if by_user else "assistant", "content": text},
        model=not by_user and (row.get("model") or model),
        partial=bool(files) or any(part.get("type") == "tool_call" for part in parts),
        finish_reason=_is_true(row.get("unfinished")) and "length",
    )


def _time(row: dict[str, Any]) -> object:
    return _unwrapped(row.get("createdat"))


def _unwrapped(value: object) -> object:
    """mongoexport wraps a value in its type's name."""
    match value:
        case {"$date": held} | {"$numberLong": held} | {"$oid": held}:
            return _unwrapped(held)
    return value


def _is_true(value: object) -> bool:
    return str(value).strip().lower() in ("true", "1", "yes")
