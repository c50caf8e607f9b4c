"""One model call of a run as a turn: the SDK's items in, and the fitted prompt out as items."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from agents import AgentOutputSchemaBase, FunctionTool, Handoff, Tool

from hafiza.core.limits import MAX_COUNT
from hafiza.protocols.items import Item, as_message, is_message, items_of, readable
from hafiza.session import Session
from hafiza.sessions.alignment import signature
from hafiza.sessions.alternation import joined
from hafiza.turn.state import Turn

# How far back the input is compared with the log, to tell that they are the same conversation.
_COMPARED = 32
_RUN_BY_THE_SDK = ("Computer", "LocalShell", "ApplyPatch", "Custom")


class Fitted(NamedTuple):
    turn: Turn
    items: list[Item]


def fit(
    session: Session, items: Sequence[Item], instructions: str | None, *, apart: bool = False, **options: Any
) -> Fitted:
    """The SDK logs a run as it goes, so the turn is prepared from the log as it stood before the question."""
    start = max((place for place, item in enumerate(items) if item.get("role") == "user"), default=0)
    while start and items[start - 1].get("role") == "user":
        start -= 1
    current = [as_message(item) for item in items[start:]]
    page = session.page(before=MAX_COUNT, limit=len(current) + _COMPARED)
    log, question = [signature(one.message) for one in page], signature(current[0])
    earlier = (readable(item) for item in items[max(start - _COMPARED, 0) : start] if is_message(item))
    # An agent that runs as a tool inherits the filter, and a handoff may hide the history on purpose.
    goes_on = not apart and (not log or log[0] == question or any(signature(one) in log for one in earlier))
    # A failed run leaves its question, so one that is tried again begins with it twice.
    times = sum(one["role"] == "user" and signature(one) == question for one in current) or 1
    tail = list(zip(page, log, strict=True))[-len(current) :]
    last = [one.seq for one, mark in tail if mark == question][-times:]
    is_logged = (
        last
        and not any(_is_answer(one.message) for one in page[-1:])
        and page[-1].seq - last[0] < len(current)
    )
    turn = session.prepare(
        current if goes_on else [as_message(item) for item in items],
        system=instructions or "",
        before=last[0] if is_logged else MAX_COUNT,
        standalone=not goes_on,
        **options,
    )
    opening = [turn.history.system] if goes_on and turn.history.system else []
    return Fitted(turn, [*items_of(opening), *_prompt(turn)])


def definitions(
    tools: Sequence[Tool], handoffs: Sequence[Handoff], output: AgentOutputSchemaBase | None
) -> dict[str, Any]:
    """What the provider writes into the prompt, as the parameters of a chat request."""

    def function(name: str, about: str, schema: object) -> Item:
        described = {"name": name, "description": about, "parameters": schema, "strict": True}
        return {"type": "function", "function": described}

    listed = [function(one.tool_name, one.tool_description, one.input_json_schema) for one in handoffs]
    for tool in tools:
        if isinstance(tool, FunctionTool):
            listed.append(function(tool.name, tool.description, tool.params_json_schema))
        else:
            listed.append(
                {"type": "custom" if type(tool).__name__.startswith(_RUN_BY_THE_SDK) else tool.name}
            )
    format = output and not output.is_plain_text() and function(output.name(), "", output.json_schema())
    return {name: value for name, value in (("tools", listed), ("response_format", format)) if value}


def _is_answer(message: Item) -> bool:
    return message["role"] == "assistant" and not message.get("tool_calls") and bool(message.get("content"))


def _prompt(turn: Turn) -> list[Item]:
    """Whatever was not cut goes as the items that it was logged from, reasoning and media too."""
    history, groups = turn.history, turn.context.groups[bool(turn.place.system) :]
    current = [group for group in groups if group.last >= history.end]
    messages = [
        one for group in groups[: len(groups) - len(current)] for one in group.logged or group.messages
    ]
    if turn.request.standalone:  # its earlier messages are new too, and may have been cut
        messages = [one for group in groups for one in group.logged or group.messages]
    elif turn.request.budget.shorten or (current and current[0].first < history.end):
        messages += [one for group in current for one in group.logged or group.messages]
    else:
        messages += turn.messages
    prompt: list[Item] = []
    for is_user, row in groupby(items_of(messages), lambda item: item.get("role") == "user"):
        together = list(row)
        prompt += [joined(together, "input_text")] if is_user else together
    return prompt
