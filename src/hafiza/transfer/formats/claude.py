"""A conversation of Claude's data export."""

from collections import Counter
from typing import Any

from msgspec import Struct

from hafiza.core.messages import Message
from hafiza.sessions.notes import with_notes
from hafiza.transfer.formats.conversation import (
    ATTACHED,
    HIDDEN,
    OTHER_BRANCH,
    Conversation,
    Omission,
    kept_branch,
    shaped,
)
from hafiza.transfer.names import role_of


class _Block(Struct):
    type: str = "text"
    text: str | None = None


class _File(Struct):
    file_name: str | None = None
    extracted_content: str | None = None


class _Message(Struct):
    sender: str
    uuid: str | None = None
    parent_message_uuid: str | None = None
    created_at: str | None = None
    text: str | None = None
    content: list[_Block] | None = None
    attachments: list[_File] | None = None
    files: list[_File] | None = None


class _Export(Struct):
    chat_messages: list[_Message]
    uuid: str | None = None
    account: dict[str, Any] | None = None
    created_at: str | None = None
    model: str | None = None
    current_leaf_message_uuid: str | None = None


def conversation(value: dict[str, Any]) -> Conversation:
    export = shaped(value, _Export, "Claude")
    found = Conversation(
        session=export.uuid, account=(export.account or {}).get("uuid"), at=export.created_at
    )
    by_id = {message.uuid or str(number): message for number, message in enumerate(export.chat_messages)}
    # Older exports have no links, and then each message follows the one before.
    parents = {
        id: message.parent_message_uuid or before
        for before, (id, message) in zip([None, *by_id], by_id.items(), strict=False)
    }
    branch = kept_branch(parents, export.current_leaf_message_uuid)
    found.left_out[OTHER_BRANCH] = len(export.chat_messages) - len(branch)
    found.messages = [(by_id[id].created_at, _said(by_id[id], export.model, found.left_out)) for id in branch]
    return found


def _said(message: _Message, model: str | None, left_out: Counter[Omission]) -> Message:
    blocks, attachments = message.content or [], message.attachments or []
    # Where there are blocks, `text` mixes in the thinking, and a stand-in for each tool step.
    texts = [block.text for block in blocks if block.text and block.type != "thinking"]
    steps = [block.type for block in blocks if block.type in ("thinking", "tool_use", "tool_result")]
    read = {file.file_name: file for file in attachments if file.extracted_content}
    unread = [file for file in (*attachments, *(message.files or ())) if file.file_name not in read]
    if not unread:  # else the list of files has named them
        unread = [_File(block.type) for block in blocks if block.type in ("image", "document")]
    left_out.update({HIDDEN: len(steps), ATTACHED: len(unread)})
    pieces = [
        *(f"[{file.file_name or 'file'}]" for file in unread),
        *(
            f"[{file.file_name or 'pasted text'}]\n```\n{file.extracted_content}\n```"
            for file in attachments
            if file.extracted_content
        ),
        *(texts if texts or steps else [message.text or ""]),
    ]
    role = role_of(message.sender)
    return with_notes(
        {"role": role, "content": "\n\n".join(filter(None, pieces))},
        model=role == "assistant" and model,
        partial=bool(unread) or "tool_use" in steps,
    )
