"""What a turn's answer depends on, and so who else may be given it. Nothing here reads or writes anything.

The shared context is the system prompt, tools, parameters and documents. The personal context is the
history, the summary, recalled turns, facts, and what the system prompt has between <personal> tags.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hafiza.core.json import digest, without
from hafiza.core.messages import INSTRUCTING_ROLES, Message, sendable, text_of
from hafiza.sessions.budget import Retrieved
from hafiza.sessions.notes import note
from hafiza.turn.state import Request, Turn

# Every other request field, known or not, is taken to shape the answer.
_TRANSPORT = frozenset(
    """stream stream_options metadata store service_tier user safety_identifier
    prompt_cache_key prompt_cache_retention prompt_cache_options""".split()  # noqa: SIM905
)
_NAMING_THE_ASKER = ("metadata", "user", "safety_identifier")
_HOSTED_TOOL_FIELDS = frozenset(
    """web_search_options search_parameters enable_search plugins mcp_servers container
    data_sources""".split()  # noqa: SIM905
)
_HOSTED_TOOL_SETTING = re.compile(
    rf"""["'](?:{"|".join(_HOSTED_TOOL_FIELDS)})["'][:,] (?!None|null|[Ff]alse|\[\])"""
)
# Where client libraries hold the fields that they do not know.
_PASSED_ON = ("extra_body", "extra_args", "model_kwargs")
_SEARCHING_MODEL = re.compile(r"(?i)[-/]search(-|$)|:online$|(^|/)(sonar|compound)(-|$)|deep-research")
_OPENS, _CLOSES = re.compile("(?i)<personal>"), re.compile("(?i)</personal>")
_READABLE = {"system": "system prompt", "earlier": "history", "fields": "message fields", "parts": "media"}


@dataclass(frozen=True, slots=True)
class Dependence:
    shared: dict[str, Any]
    """The shared context, by part."""
    instructions: list[Message]
    """The system prompt without its personal part."""
    whole: dict[str, Any] | None = None
    """All of the context, if the request itself supplied it, so that it can be repeated."""
    tagged: str = ""
    said: Sequence[str] = ()
    """What the user and their tools have said that is more than a pleasantry."""
    is_personal: bool = False
    follows_up: bool = False
    """Whether the question leans on earlier turns."""


def fingerprint(context: Mapping[str, Any]) -> str:
    return digest({name: value for name, value in context.items() if value})


def hashed_parts(context: Mapping[str, Any]) -> dict[str, str]:
    return {_READABLE.get(name, name): digest(value) for name, value in context.items() if value}


def runs_hosted_tools(request: Request) -> bool:
    """Whether the provider may search or act by itself, which no answer would show."""
    model = request.model
    given = [request.parameters, *getattr(model, "own_parameters", ())]
    return any(map(_names_hosted_tools, given)) or bool(model and _SEARCHING_MODEL.search(model.name))


def describes_hosted_tools(settings: str, model: str) -> bool:
    """`runs_hosted_tools`, for a model whose settings are known only as JSON or a `repr`."""
    return bool(_HOSTED_TOOL_SETTING.search(settings) or _SEARCHING_MODEL.search(model))


def _names_hosted_tools(parameters: Mapping[str, Any]) -> bool:
    tools = parameters.get("tools")
    kinds = [tool.get("type") for tool in tools if isinstance(tool, dict)] if isinstance(tools, list) else []
    return (
        any(kind not in ("function", "custom", None) for kind in kinds)
        or any(parameters[name] not in (None, False, []) for name in _HOSTED_TOOL_FIELDS & parameters.keys())
        or any(_names_hosted_tools(one) for one in map(parameters.get, _PASSED_ON) if isinstance(one, dict))
    )


def asker(request: Request) -> str | None:
    """A hash of all, besides the user, that tells this asker from another. None if nothing does."""
    caller = request.caller
    named = {name: request.parameters.get(name) for name in _NAMING_THE_ASKER}
    marks = {name: value for name, value in named.items() if value and value != caller.user}
    if caller.identifiers:
        marks["identifiers"] = caller.identifiers
    if caller.user is None and request.session:
        marks["session"] = request.session.id
    if caller.user and caller.claimed:
        marks["claimed"] = True
    return digest(marks) if marks else None


def without_asker(request: Request) -> Request:
    """The request as it would be from nobody in particular, and with no history."""
    parameters = without(request.parameters, *_TRANSPORT)
    caller = replace(request.caller, user=None, identifiers=())
    return replace(request, caller=caller, parameters=parameters, standalone=True, messages=(), steps=())


def dependence(turn: Turn, documents: str | None, retrieved: Sequence[Retrieved]) -> Dependence:
    """For a turn that ends in a question. `retrieved` is what the personal sources gave it."""
    request, history = turn.request, turn.history
    *before, asked = turn.messages
    system = [turn.place.system] if turn.place.system else []
    content = asked.get("content")
    has_media = isinstance(content, list) and any(part.get("type") != "text" for part in content)
    common = {
        "parameters": {
            name: int(value) if isinstance(value, float) and value.is_integer() else value
            for name, value in request.parameters.items()
            if name not in _TRANSPORT
        },
        "fields": without(sendable(asked), "role", "content"),
        "parts": content if has_media else None,
        "documents": documents,
    }

    def context(system: list[Message], earlier: Sequence[Message]) -> dict[str, Any]:
        prompt = system[0] if system else None
        return {
            **common,
            "system": prompt if prompt is None or history.system is turn.place.system else prompt["content"],
            "earlier": list(map(sendable, earlier)),
            "budget": request.budget.tokens if request.session and (earlier or documents) else None,
        }

    tagged: list[str] = []
    plain = [_without_personal(message, tagged) for message in system]
    among = [_without_personal(one, tagged) for one in before if one["role"] in INSTRUCTING_ROLES]
    shared = context(plain, among)
    conversation = [*history.messages, *(one for one in before if one["role"] not in INSTRUCTING_ROLES)]
    if not (tagged or conversation or retrieved or not history.is_whole):
        return Dependence(shared, [*plain, *among])

    from hafiza.cache.verifier import compare, is_pleasantry, read, stands_alone

    basis = basis_of(shared)
    telling = [one for one in conversation if not (_is_text(one) and is_pleasantry(text_of(one)))]
    # A reply to a bare greeting that was made from this very context can hold nothing of the asker.
    impersonal = all(
        _is_text(one)
        and (one["role"] == "assistant" or one.get("name") in (None, asked.get("name")))
        and (note(one, "basis") == basis or is_pleasantry(text_of(one), names=False))
        for one in conversation
    )
    follows_up = bool(telling or not history.is_whole) and not stands_alone(text_of(asked))
    whole = context(system, before) if history.is_whole and not history.recent else None
    remembered = [text for found in retrieved for text in found.said if not is_pleasantry(text)]
    if whole and retrieved:
        # All that is recalled may be the user's own earlier asking of this question.
        repeats = all(found.said for found in retrieved) and all(
            compare(read(text_of(asked)), read(text)).kind == "same" for text in remembered
        )
        whole = {**whole, "user": request.caller.security and request.caller.user} if repeats else None
        remembered = [] if repeats else remembered
    remembered += [history.summary.text] if history.summary else []
    return Dependence(
        shared,
        [*plain, *among],
        whole,
        "\n".join(tagged),
        [*remembered, *(text for one in telling if one["role"] != "assistant" and (text := text_of(one)))],
        bool(tagged or retrieved or not history.is_whole or not impersonal),
        follows_up or any(not _is_text(one) for one in conversation if one["role"] == "user"),
    )


def basis_of(shared: Mapping[str, Any]) -> str:
    return fingerprint(shared)[:12]


def _is_text(message: Message) -> bool:
    content = message.get("content")
    return (
        message["role"] in ("user", "assistant")
        and not message.get("tool_calls")
        and (isinstance(content, str) or all(part.get("type") == "text" for part in content or ()))
    )


def _without_personal(message: Message, tagged: list[str]) -> Message:
    """Adds what it takes out to `tagged`. A tag that is never closed stays, and so divides the cache."""

    def outside(text: str) -> str:
        kept, at = [], 0
        while (opens := _OPENS.search(text, at)) and (closes := _CLOSES.search(text, opens.end())):
            kept.append(text[at : opens.start()])
            tagged.extend(filter(None, [text[opens.end() : closes.start()].strip()]))
            at = closes.end()
        return "".join([*kept, text[at:]]).strip() if kept else text

    content = message.get("content")
    if isinstance(content, list):
        parts = [
            {**one, "text": outside(one["text"])} if isinstance(one.get("text"), str) else one
            for one in content
        ]
        return {**sendable(message), "content": [part for part in parts if part.get("text") != ""]}
    return {**sendable(message), "content": outside(content or "")}
