"""What an audience's turns have shown about which personal context changes answers. No I/O."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from hafiza.cache.evidence.personal import Personal, sentences
from hafiza.cache.evidence.questions import Context, Question, hashed, terms_of
from hafiza.text.fold import fold

_PHRASE_END = re.compile(r"[\n;,،؛|]|[.!?؟](?!\w)")
_PROMPT_WORD = re.compile(r"\w+(?:[-/:.@]\w+)*")
# A place in the prompt that has held this many different words, such as the one after "Customer:", is open.
_OPEN_PLACE = 7
_COMMON = 0.25
# A word changes answers once it has been behind this many surprises, in this share of its turns.
_SURPRISES, _SURPRISING = 2.5, 0.7
_START = 0


def context_of(personal: Personal) -> Context:
    phrases = (_PROMPT_WORD.findall(phrase) for phrase in _PHRASE_END.split(fold(personal.prompt)))
    return Context(
        tuple(tuple(map(hashed, words)) for words in phrases if words),
        frozenset(term for sentence in sentences(personal) for term in terms_of(sentence)),
    )


@dataclass(slots=True)
class _Word:
    """The turns before which a word had been said."""

    expected: float = 0
    agreed: int = 0
    first_person: str | None = None
    several_people: bool = False


def without_prompt(answer: str, personal: Personal) -> str:
    """The answer as it would read for anyone: without the name, or whatever else it took from the prompt."""
    taken = set(_PROMPT_WORD.findall(fold(personal.prompt)))
    return _PROMPT_WORD.sub(
        lambda word: "" if word[0] in taken and not word[0].isdigit() else word[0], fold(answer)
    )


class ContextRecord:
    def __init__(self) -> None:
        self._prompts: set[int] = set()
        self._having: Counter[int] = Counter()
        self._places: Counter[int] = Counter()
        self._following: dict[int, set[int]] = {}
        self._said: dict[int, _Word] = {}

    def add(self, question: Question, compared: Question | None) -> None:
        if not (context := question.context):
            return
        if (prompt := hash((question.asker, context.prompt))) not in self._prompts:
            self._prompts.add(prompt)
            self._add_prompt(context)
        if compared:
            # Agreeing with someone who said the same shows nothing about the word.
            said = context.said - (compared.context.said if compared.context else frozenset())
            # Nor does a difference that another word already explains.
            for term in (not question.agreed and list(filter(self._changes_answers, said))) or said:
                record = self._said.get(term) or self._said.setdefault(term, _Word())
                record.expected += question.expected
                if question.agreed:
                    record.agreed += 1
                    record.first_person = record.first_person or question.asker
                    record.several_people |= record.first_person != question.asker

    def _add_prompt(self, context: Context) -> None:
        self._having.update({word for phrase in context.prompt for word in phrase})
        for phrase in context.prompt:
            for before, word in zip((_START, *phrase), phrase, strict=False):
                self._places[before] += 1
                if len(following := self._following.setdefault(before, set())) < _OPEN_PLACE:
                    following.add(word)

    def changes_answers(self, context: Context) -> bool:
        """Whether something was said after which answers have tended to differ from other people's."""
        return any(map(self._changes_answers, context.said))

    def _changes_answers(self, term: int) -> bool:
        word = self._said.get(term)
        return word is not None and word.expected - word.agreed >= max(
            _SURPRISES, _SURPRISING * word.expected
        )

    def is_harmless(self, term: int) -> bool:
        """Whether several people who had said it got the same answers as others."""
        word = self._said.get(term)
        return word is not None and word.several_people and word.agreed >= 0.7 * word.expected

    def traits(self, context: Context) -> set[int]:
        """The words of a personal prompt that may set a kind of person apart: a plan, but not a name."""
        return {word for phrase in context.prompt for word in self._traits(phrase)}

    def traits_named(self, context: Context, answer: str) -> set[int]:
        """Those that the answer speaks of, if several people have them and others do not."""
        named = self.traits(context).intersection(map(hashed, _PROMPT_WORD.findall(fold(answer))))
        return {word for word in named if 1 < self._having[word] < len(self._prompts)}

    def _traits(self, phrase: tuple[int, ...]) -> Iterator[int]:
        in_open_place = False
        for before, word in zip((_START, *phrase), phrase, strict=False):
            if self._having[word] > max(len(self._prompts) * _COMMON, 2):
                in_open_place = False
            elif before != _START or len(phrase) <= 2:
                different = len(self._following.get(before, ()))
                in_open_place |= different >= _OPEN_PLACE or 3 <= different == self._places[before]
            if not in_open_place:
                yield word
