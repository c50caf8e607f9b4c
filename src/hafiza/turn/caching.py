"""The cache's part in a turn: what is looked up, and what is kept."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from hafiza.cache.cache import Cache
from hafiza.cache.evidence.personal import Personal, SharedAnswer
from hafiza.cache.results import Hit, Miss
from hafiza.core.background import log
from hafiza.core.json import digest
from hafiza.core.messages import Message, sendable, text_of
from hafiza.errors import StoreError
from hafiza.protocols.completion import is_whole_answer, kept_fields
from hafiza.protocols.reasoning import answer_text
from hafiza.sessions.template import Template
from hafiza.stores.protocols.cache import Scope
from hafiza.stores.protocols.sessions import Appended
from hafiza.turn.dependence import Dependence, asker, fingerprint, hashed_parts, runs_hosted_tools
from hafiza.turn.state import NeedsModel, Request, Turn


def uses_cache(turn: Turn) -> bool:
    request = turn.request
    return (
        request.caller.cache != "off"
        and request.model is not None
        and turn.messages[-1]["role"] == "user"
        and not runs_hosted_tools(request)
    )


class TurnCache:
    def __init__(
        self,
        cache: Callable[[], Cache],
        template: Template,
        answer_for_all: Callable[[Request, list[Message]], SharedAnswer | None],
    ) -> None:
        self._cache = cache
        self._template = template
        self._answer_for_all = answer_for_all

    def arguments(self, turn: Turn, depends: Dependence) -> tuple[dict[str, Any], bool]:
        """What `lookup` and `store` are both given, and whether the answer could ever be of use again."""
        request, caller, asked = turn.request, turn.caller, turn.messages[-1]
        has_media = bool(depends.shared["parts"])
        common = {
            "question": text_of(asked),
            "scope": self._scope(request),
            "user": caller.user,
            "asker": asker(request),
            "cache": "exact" if has_media and caller.cache == "semantic" else caller.cache,
        }
        person = digest(caller.user or common["asker"] or depends.tagged)
        # Two people can have the same tagged text, and an answer that used it is still for one of them.
        own = depends.whole and {"turn": fingerprint({**depends.whole, "person": depends.tagged and person})}
        told = {"history": depends.said, "personal context": depends.tagged}
        if depends.follows_up or (has_media and depends.is_personal):
            # With no context that could come again it is a sure miss, which is counted with its reason.
            parts = hashed_parts(depends.whole or depends.shared | told | {"history": turn.history.end})
            return {**common, "context": own or "a follow-up", "parts": parts, "embed": False}, bool(own)
        common |= {"context": {"turn": fingerprint(depends.shared)}, "parts": hashed_parts(depends.shared)}
        if not depends.is_personal:
            return common, True
        parts = hashed_parts(depends.shared | told)
        alone = [*depends.instructions, sendable(asked)]
        personal = Personal(
            depends.tagged, depends.said, person, partial(self._answer_for_all, request, alone)
        )
        return {**common, "personal": personal, "own": own, "parts": parts}, True

    def look_up(self, turn: Turn, arguments: dict[str, Any]) -> Hit | Miss:
        request = turn.request
        takes_text = _takes_plain_text(turn.parameters) and "media" not in arguments["parts"]
        return self._cache().lookup(
            **arguments,
            session=request.session and request.session.id,
            refresh=request.refresh or turn.place.again,
            max_age=request.max_age,
            only_if_cached=request.only_if_cached,
            hurry=True,
            approved=takes_text and arguments.get("embed", True),
        )

    def keep(self, turn: Turn, state: NeedsModel, origin: tuple[str, Appended] | None) -> str | None:
        if state.lookup is None or not is_whole_answer(turn.answer):
            return None
        try:
            return self._cache().store(
                **state.lookup,
                answer=answer_text(turn.answer.message),
                sources=state.context.sources,
                miss=state.miss,
                origin=origin,
                fields=kept_fields(turn.answer),
                usage=turn.answer.usage,
                supplied="\n".join(map(text_of, state.context.messages[:-1])),
            )
        except StoreError as error:  # the turn is logged, and its reply is owed
            log.warning("an answer was not cached: %s", error)
            return None

    def _scope(self, request: Request) -> Scope:
        caller, model = request.caller, request.model
        assert model
        return Scope(
            tenant=caller.tenant,
            security=caller.security,
            application=caller.application,
            domain=caller.domain,
            model=_as_name(model.name),
            endpoint=_as_name(model.identity),
            template=self._template.name,
            template_version=self._template.version,
            source_version=caller.source_version,
        )


def _takes_plain_text(parameters: Mapping[str, Any]) -> bool:
    """Whether an approved answer could serve, in any protocol: no format is demanded, and no tool forced."""

    def kind(value: object) -> object:
        return value.get("type") if isinstance(value, dict) else value

    holders = (parameters.get(name) for name in ("text", "output_config"))
    formats = [one.get("format") for one in holders if isinstance(one, dict)]
    formats += map(parameters.get, ("response_format", "output_format"))
    return (
        all(kind(one) in (None, "text") for one in formats)
        and parameters.get("modalities") in (None, ["text"])
        and kind(parameters.get("tool_choice")) in (None, "auto", "none")
    )


def _as_name(text: str) -> str:
    return text if 0 < len(text) <= 200 and text.isprintable() else digest(text)
