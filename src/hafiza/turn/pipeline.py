"""`prepare` and `commit`: the two blocking halves of a turn, around whoever calls the model."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace

from hafiza.cache.cache import Cache
from hafiza.cache.evidence.personal import SharedAnswer
from hafiza.cache.parts import new_id
from hafiza.cache.results import Hit
from hafiza.core.messages import Message, encode, text_of
from hafiza.errors import InvalidInput
from hafiza.models.chat import complete
from hafiza.protocols.completion import Completion, Usage, is_whole_answer, kept_fields, restored
from hafiza.protocols.reasoning import answer_text
from hafiza.sessions.budget import Context
from hafiza.sessions.notes import with_notes
from hafiza.sessions.summaries import Room, Summariser
from hafiza.sessions.template import Template
from hafiza.text.tokens import REPLY_OVERHEAD
from hafiza.turn.advisors import Advisors
from hafiza.turn.caching import TurnCache, uses_cache
from hafiza.turn.dependence import basis_of, dependence, without_asker
from hafiza.turn.logbook import Logbook
from hafiza.turn.prompting import Prompter
from hafiza.turn.state import AlreadyAnswered, FromCache, NeedsModel, Place, Reply, Request, Turn


class Pipeline:
    def __init__(
        self,
        advisors: Advisors,
        logbook: Logbook,
        prompter: Prompter,
        cache: Callable[[], Cache] | None,
        template: Template,
        summariser: Summariser,
    ) -> None:
        self._advisors = advisors
        self._logbook = logbook
        self._prompter = prompter
        self._cache = TurnCache(cache, template, self._answer_for_all) if cache else None
        self._summariser = summariser

    def prepare(self, request: Request) -> Turn:
        if not request.messages:
            raise InvalidInput("a turn needs at least one message")
        turn = self._logbook.open(request)
        if isinstance(turn.state, AlreadyAnswered):
            return turn
        self._advisors.before(turn)
        self._logbook.begin(turn)
        retrieval = self._prompter.retrieval(turn)
        if self._cache is None or not uses_cache(turn):
            turn.state = NeedsModel(self._prompter.build(turn, retrieval).context)
            return turn
        # What a personal source would add decides whether a shared answer may be served.
        recalls = any(source.personal for source in retrieval.versions) or not turn.history.is_whole
        prompt = self._prompter.build(turn, retrieval) if recalls else None
        shared = [version for source, version in retrieval.versions.items() if not source.personal]
        depends = dependence(turn, "".join(shared) or None, prompt.personal if prompt else ())
        basis = None if depends.is_personal else basis_of(depends.shared)
        arguments, is_of_use = self._cache.arguments(turn, depends)
        found = self._cache.look_up(turn, arguments)
        if isinstance(found, Hit):
            turn.state = FromCache(
                found, restored(found.answer, found.fields, exact=found.kind == "exact"), basis
            )
            return turn
        context = (prompt or self._prompter.build(turn, retrieval)).context
        if found.rule == "off":
            turn.state = NeedsModel(context)
        else:
            turn.state = NeedsModel(context, found, arguments if is_of_use else None, basis)
        return turn

    def preview(self, request: Request, *, summarise: bool) -> Context:
        """The prompt of a turn that is not taken: the cache is not asked, and nothing is logged."""
        turn = self._logbook.open(request)
        self._advisors.before(turn)
        turn.state = NeedsModel(self._prompter.build(turn, self._prompter.retrieval(turn)).context)
        if summarise:
            self._summarise(turn, [])
        return turn.context

    def commit(self, turn: Turn, answer: str | Message | Completion | None, *, keep: bool) -> Reply:
        if turn.answer.message:
            raise InvalidInput("this turn has been committed")
        state = turn.state
        if isinstance(state, AlreadyAnswered):
            message = state.answer.message
            return Reply(answer_text(message), "model", Usage(), [], message, None)
        completion = turn.ready or _completion(turn, answer)
        if not keep and isinstance(state, NeedsModel):  # a tool may have told the model who is asking
            state = replace(state, basis=None)
        turn.answer = (
            replace(completion, message=deepcopy(completion.message)) if self._advisors else completion
        )
        try:
            self._advisors.after(turn)
            entry = state.hit.entry if isinstance(state, FromCache) else new_id() if state.lookup else None
            messages = [*turn.messages, _with_origin(turn, state)] if turn.request.session else []
            appended = self._logbook.write(turn, messages, entry) if messages else None
        except BaseException:  # nothing was logged, so the caller may commit again
            turn.answer = Completion({})
            raise
        if isinstance(state, NeedsModel):
            is_new = turn.request.session is None or turn.logged
            origin = (entry, appended) if entry and appended else None
            entry = self._cache.keep(turn, state, origin) if self._cache and keep and is_new else None
        self._summarise(turn, messages)
        final, hit = turn.answer, turn.hit
        return Reply(
            answer_text(final.message),
            hit.kind if hit else "model",
            final.usage or Usage(),
            hit.sources if hit else turn.context.sources,
            final.message,
            hit.id if hit else entry,
            final.extras,
        )

    def record(self, request: Request, answers: Turn | None, usage: Usage | None, ends: Turn | None) -> None:
        """Log what a framework has made, past the advisors. An assistant's last message is the answer."""
        last = next((one for one in request.steps[-1:] if one["role"] == "assistant"), None)
        turn = self._logbook.open(replace(request, steps=request.steps[:-1]) if last else request)
        if ends:
            turn.continues(ends)
        self._advisors.before(turn)
        if answers:
            turn.state, turn.place = (
                answers.state,
                replace(answers.place, opening=None, replaces=None, replaced=()),
            )
            turn.request = replace(answers.request, messages=(), steps=())
        if last:
            if isinstance(turn.state, FromCache):
                turn.state = replace(turn.state, answer=replace(turn.state.answer, message=last))
            self.commit(turn, Completion(last, usage=usage), keep=answers is not None)
        elif turn.messages:
            self._logbook.write(turn, turn.messages, None)
            self._summarise(turn, turn.messages)

    def take_back(self, turn: Turn) -> None:
        self._logbook.take_back(turn)

    def _answer_for_all(self, request: Request, messages: list[Message]) -> SharedAnswer | None:
        """Ask the model once more, with nothing of the asker, so that others may be shown the answer."""
        from hafiza.cache.verifier import asks_to_act

        if request.model is None or asks_to_act(text_of(messages[-1])):
            return None
        request = without_asker(request)
        messages = [message for message in messages if message["content"]]
        if request.session and len(messages) > 1:
            turn = Turn(request, messages[1:], Place(system=messages[0]))
        else:
            turn = Turn(request, messages)
        context = self._prompter.build(turn, self._prompter.retrieval(turn)).context
        turn.state = NeedsModel(context)
        assert request.model
        turn.answer = _completion(turn, complete(request.model, context.messages, request.parameters))
        self._advisors.after(turn)
        answer = turn.answer
        if not is_whole_answer(answer):
            return None
        return SharedAnswer(answer_text(answer.message), context.sources, kept_fields(answer), answer.usage)

    def _summarise(self, turn: Turn, new: Sequence[Message]) -> None:
        """Start a summary if the log, with the new messages, calls for one."""
        request, history, parts = turn.request, turn.history, turn.context.parts
        if request.session is None:
            return
        fixed = sum(part.tokens for part in parts if part.name in ("system", "tools")) * request.budget.hard
        shared = any(part.name in ("facts", "recalled", "passages") for part in parts)
        room = Room(request.budget.tokens, request.budget.tokens - fixed, shared)
        is_known = not request.standalone and not history.cut
        self._summariser.consider(
            request.session,
            room,
            request.tokenizer.messages([*history.messages, *new]) if is_known else None,
            summarised=history.summary is not None,
            model=request.model,
            parameters=request.parameters,
        )


def _completion(turn: Turn, answer: str | Message | Completion | None) -> Completion:
    if answer is None:
        raise InvalidInput("the cache did not answer this turn, so commit needs the model's answer")
    if not isinstance(answer, Completion):
        answer = Completion({"role": "assistant", "content": answer} if isinstance(answer, str) else answer)
    encode(answer.message)
    if answer.usage:
        return answer
    tokenizer = turn.request.tokenizer
    prompt = turn.context.tokens or tokenizer.messages(turn.context.messages) + REPLY_OVERHEAD
    return replace(answer, usage=Usage(prompt, tokenizer.count(text_of(answer.message))))


def _with_origin(turn: Turn, state: FromCache | NeedsModel) -> Message:
    answer, hit, miss, model = turn.answer, turn.hit, turn.miss, turn.request.model
    return with_notes(
        answer.message,
        source=hit.kind if hit else "model",
        sources=hit.sources if hit else turn.context.sources,
        model=model and model.name,
        id=hit and hit.id,
        miss=None if miss is None else miss.rule,
        tokens=hit.tokens if hit else answer.usage and answer.usage.total_tokens,
        finish_reason=answer.finish_reason != "stop" and answer.finish_reason,
        domain=turn.caller.domain != "default" and turn.caller.domain,
        basis=state.basis,
        sent_as=turn.answer_sent_as,
    )
