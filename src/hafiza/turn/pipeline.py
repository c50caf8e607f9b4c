"""`prepare` and `commit`: the two blocking halves of a turn, around whoever calls the model."""

from collections.abc import Callable, Sequence
from copy import deepcopy

from hafiza.core.json import check_json
from hafiza.core.limits import checked_count, checked_names
from hafiza.core.messages import Message, encode, text_of
from hafiza.errors import InvalidInput, SettingsError
from hafiza.models.protocols import Completion, Usage
from hafiza.sessions.budget import Context
from hafiza.text.tokens import REPLY_OVERHEAD
from hafiza.turn.caching import CacheAdvisor
from hafiza.turn.prompting import LogAdvisor, PromptAdvisor, tokenizer_of
from hafiza.turn.state import Advisor, Reply, Turn


class Pipeline:
    def __init__(
        self, advisors: Sequence[Advisor], log: LogAdvisor, cache: CacheAdvisor | None, prompt: PromptAdvisor
    ) -> None:
        for advisor in advisors:
            if not hasattr(advisor, "before") and not hasattr(advisor, "after"):
                raise SettingsError(
                    f"an advisor needs a before(turn) or an after(turn) method: {advisor!r:.60}"
                )
        self._copies = bool(advisors)
        self._prompt = prompt
        # The same order serves both halves: load, look up, fit; then log, store, queue.
        self._before = [*_steps([*advisors, log], "before"), log.begin, *_steps([cache, prompt], "before")]
        self._preview = _steps([*advisors, log, prompt], "before")
        self._after = _steps([*advisors, log, cache, prompt], "after")

    def prepare(self, turn: Turn) -> Turn:
        if not turn.messages:
            raise InvalidInput("a turn needs at least one message")
        self._run(self._before, turn)
        return turn

    def context(self, turn: Turn) -> Context:
        """The prompt of a turn that is not taken: the cache is not asked, and nothing is logged."""
        self._run(self._preview, turn)
        return turn.context

    def summarise(self, turn: Turn) -> None:
        self._prompt.summarise(turn, answered=False)

    def commit(self, turn: Turn, answer: str | Message | Completion | None) -> Reply:
        if turn.answer.message:
            raise InvalidInput("this turn has been committed")
        if turn.hit:
            answer = turn.hit.answer
        elif answer is None:
            raise InvalidInput("the cache did not answer this turn, so commit needs the model's answer")
        if not isinstance(answer, Completion):
            answer = Completion(
                {"role": "assistant", "content": answer} if isinstance(answer, str) else answer
            )
        encode(answer.message)
        turn.answer = Completion(
            answer.message,
            answer.finish_reason,
            Usage() if turn.hit else answer.usage or _usage(turn, answer),
        )
        try:
            for step in self._after:
                step(turn)
        except BaseException:
            if turn.appended is None:  # nothing was logged, so the caller may commit again
                turn.answer = Completion({})
            raise
        message, hit = turn.answer.message, turn.hit
        sources = hit.sources if hit else turn.context.sources
        return Reply(
            text_of(message),
            hit.kind if hit else "model",
            turn.answer.usage or Usage(),
            sources,
            message,
            turn.entry,
        )

    def _run(self, steps: Sequence[Callable[[Turn], None]], turn: Turn) -> None:
        # Refuse now what could not be logged later, before a model is paid for it.
        for message in turn.messages:
            encode(message)
        check_json(turn.parameters, "a parameter")
        checked_count("budget", turn.budget, least=1)
        checked_names(idempotency_key=turn.idempotency_key)
        if not isinstance(turn.system, str | None):
            raise InvalidInput(f"system must be a string, not a {type(turn.system).__name__}")
        if turn.model is not None and not hasattr(turn.model, "generate"):
            raise InvalidInput("model must be an opened chat model; to name one, pass model= to Memory")
        if self._copies:  # advisors may edit messages in place, and those are the caller's
            turn.messages = deepcopy(turn.messages)
        for step in steps:
            step(turn)


def _steps(advisors: Sequence[object], half: str) -> list[Callable[[Turn], None]]:
    return [getattr(advisor, half) for advisor in advisors if hasattr(advisor, half)]


def _usage(turn: Turn, answer: Completion) -> Usage:
    tokenizer = tokenizer_of(turn)
    prompt = turn.context.tokens or tokenizer.messages(turn.context.messages) + REPLY_OVERHEAD
    return Usage(prompt, tokenizer.count(text_of(answer.message)))
