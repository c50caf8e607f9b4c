"""Building a turn's prompt from its history and the list of context sources."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from hafiza.context.source import ContextSource, Retrieval
from hafiza.core.messages import RESULT_ROLES, sendable
from hafiza.sessions import budget
from hafiza.sessions.alternation import ACKNOWLEDGEMENT
from hafiza.sessions.budget import Context, Retrieved
from hafiza.turn.state import Turn

if TYPE_CHECKING:
    from hafiza.search.indexer import Indexer


class Prompt(NamedTuple):
    context: Context
    personal: Sequence[Retrieved] = ()
    """What the personal sources added to it."""


class Prompter:
    def __init__(self, sources: Sequence[ContextSource], indexer: Callable[[], Indexer]) -> None:
        """The first source has the first call on the budget, and is quoted nearest the question."""
        self._sources = sources
        self._indexer = indexer

    def retrieval(self, turn: Turn) -> Retrieval:
        """Versions are read before any search, so that no answer is filed under text newer than it saw."""
        request = turn.request
        remembers = request.session is not None and not request.standalone
        retrieval = Retrieval(
            request.caller, request.session, turn.history, remembers, request.tokenizer, self._indexer
        )
        for source in self._sources:
            if (remembers if source.personal else request.passages) and (
                version := source.version(retrieval)
            ):
                retrieval.versions[source] = version
        return retrieval

    def build(self, turn: Turn, retrieval: Retrieval) -> Prompt:
        request, tokenizer = turn.request, retrieval.tokenizer
        if request.session is None:
            return Prompt(self._stateless(turn, retrieval))
        standing = {
            source: found
            for source in retrieval.versions
            if (found := source.standing(retrieval, request.budget.tokens)) and found.part.tokens
        }
        plan = budget.plan(
            turn.history,
            turn.messages,
            system=turn.place.system,
            parameters=request.parameters,
            budget=request.budget,
            tokenizer=tokenizer,
            standing=[found.part for found in standing.values()],
            recalls=request.caller.recall != "off",
            retrieves=bool(retrieval.versions),
        )
        retrieved = self._retrieve(retrieval, plan) if request.searches else {}
        context = budget.assemble(plan, [*reversed(retrieved.values())], tokenizer)
        return Prompt(
            context, [found for source, found in (*standing.items(), *retrieved.items()) if source.personal]
        )

    def _retrieve(self, retrieval: Retrieval, plan: budget.Plan) -> dict[ContextSource, Retrieved]:
        tokenizer, retrieved = retrieval.tokenizer, {}
        room = plan.spare - tokenizer.message(ACKNOWLEDGEMENT)
        for source in self._sources:
            if (found := source.retrieve(retrieval, plan, max(room, 0))) and found.part.tokens:
                retrieved[source] = found
                room -= budget.cost(found.part, tokenizer)
        return retrieved

    def _stateless(self, turn: Turn, retrieval: Retrieval) -> Context:
        """The messages as they came, with any passages before the last question."""
        messages = [sendable(message) for message in turn.messages]
        # Words beside tool results go on with the turn that called the tools.
        asked = [
            place
            for place, message in enumerate(messages)
            if message["role"] == "user" and not (place and messages[place - 1]["role"] in RESULT_ROLES)
        ]
        if not (retrieval.versions and asked):
            return Context(messages, 0)
        plan = budget.plan(
            turn.history,
            messages[asked[-1] : asked[-1] + 1],
            system=None,
            parameters={},
            budget=budget.Budget(turn.request.budget.tokens),
            tokenizer=retrieval.tokenizer,
        )
        quoted = budget.assemble(plan, [*self._retrieve(retrieval, plan).values()], retrieval.tokenizer)
        messages[asked[-1] : asked[-1] + 1] = quoted.messages
        return Context(messages, 0, sources=quoted.sources)
