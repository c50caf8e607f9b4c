"""A conversation of ChatGPT's data export: a tree in `mapping`, whose kept branch ends at `current_node`."""

import re
from typing import Any

from msgspec import Struct

from hafiza.sessions.notes import with_notes
from hafiza.transfer.formats.conversation import (
    ATTACHED,
    HIDDEN,
    OTHER_BRANCH,
    Conversation,
    kept_branch,
    shaped,
    unpacked,
)

# Citations and widgets stand in the text between characters for private use.
_MARKER = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]")
_NOT_SAID = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context")
_MEDIA = ("image", "audio", "video")


class _Author(Struct):
    role: str


class _Content(Struct):
    content_type: str = "text"
    parts: list[str | dict[str, Any] | None] | None = None
    text: str | None = None


class _Metadata(Struct):
    model_slug: str | None = None
    is_visually_hidden_from_conversation: bool | None = None
    attachments: list[dict[str, Any]] | None = None
    content_references: list[dict[str, Any]] | None = None


class _Message(Struct):
    author: _Author
    content: _Content | None = None
    create_time: float | str | None = None
    recipient: str | None = None
    metadata: _Metadata | None = None


class _Node(Struct):
    message: _Message | None = None
    parent: str | None = None


class _Export(Struct):
    mapping: dict[str, _Node]
    current_node: str | None = None
    conversation_id: str | None = None
    id: str | None = None
    create_time: float | str | None = None
    default_model_slug: str | None = None


def conversation(value: dict[str, Any]) -> Conversation:
    export = shaped(value, _Export, "ChatGPT")
    found = Conversation(session=export.conversation_id or export.id, at=export.create_time)
    branch = kept_branch({id: node.parent for id, node in export.mapping.items()}, export.current_node)
    kept = [message for id in branch if (message := export.mapping[id].message)]
    found.left_out[OTHER_BRANCH] = sum(bool(node.message) for node in export.mapping.values()) - len(kept)
    used_tools = False
    for message in kept:
        role, content, about = (
            message.author.role,
            message.content or _Content(),
            message.metadata or _Metadata(),
        )
        is_tool_step = role == "tool" or message.recipient not in (None, "all")
        used_tools = is_tool_step or (used_tools and role != "user")
        if role == "system" and not any(content.parts or ()):  # each conversation opens with one
            continue
        if is_tool_step or about.is_visually_hidden_from_conversation or content.content_type in _NOT_SAID:
            found.left_out[HIDDEN] += 1
            continue
        text, attached = _text(content, about)
        found.left_out[ATTACHED] += len(attached)
        said = with_notes(
            {"role": role, "content": "\n".join([*(f"[{name}]" for name in attached), text]).strip("\n")},
            model=role == "assistant" and (about.model_slug or export.default_model_slug),
            partial=used_tools or bool(attached),
        )
        found.messages.append((message.create_time, said))
    return found


def _text(content: _Content, about: _Metadata) -> tuple[str, list[str]]:
    """What a message says, and the names or kinds of what is attached to it."""
    texts, kinds = [content.text or ""], []
    for part in content.parts or ():
        if isinstance(text := part.get("text") if isinstance(part, dict) else part, str):
            texts.append(text)
        elif isinstance(part, dict):
            kinds.append(next((kind for kind in _MEDIA if kind in str(part.get("content_type"))), "file"))
    if any(texts):  # what was spoken is there in words
        kinds = [kind for kind in kinds if kind != "audio"]
    shown = {str(one.get("matched_text")): one.get("alt") for one in about.content_references or ()}
    text = _MARKER.sub(
        lambda marker: str(shown.get(marker[0]) or _words_in(marker[0])), "\n".join(filter(None, texts))
    )
    return text, [str(one.get("name") or "file") for one in about.attachments or ()] or kinds


def _words_in(marker: str) -> str:
    """A name or a link is part of the sentence. A citation only points at a search's results."""
    match [unpacked(piece) for piece in marker[1:-1].split("\ue202")]:
        case [str(kind), [_, str(name), *_], *_] if kind.endswith("entity"):
            return name
        case ["url" | "link_title" | "video", title, *targets]:
            link = next((one for one in targets if str(one).startswith("http")), None)
            return f"[{title}]({link})" if link else str(title)
    return ""
