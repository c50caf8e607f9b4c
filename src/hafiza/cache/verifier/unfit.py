"""Answers that do not follow from the request alone, and so must not be kept.

Most rules read the answer: "Cancel my order" answered with instructions is as reusable as any question.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from hafiza.cache.verifier.patterns import found, greetings, matches, plain, without
from hafiza.cache.verifier.reading import read
from hafiza.text.detect import UNKNOWN

# A refusal or an outage comes first; later on, "I can't" is a caveat to an answer.
_OPENING = 240
# A long text says what it wants, or what was done, at one of its ends.
_END = 1500
_SENTENCE_REACH = 160
_TIMES_OF_DAY = frozenset({"morning", "afternoon", "evening", "night"})
_SENTENCE_END = re.compile(r"(?<!e\.g)[.!?](?: |$)")
_LINE_END = re.compile(r"(?<=[^\s.!?؟:,])[ \t\r]*+\n")
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_STEP_NUMBER = re.compile(r"(?:^[ \t*#]*+|(?<=[.:!] ))\d{1,2}[.)](?=[ *])", re.MULTILINE)
_FIGURE = re.compile(r"(?<![a-z0-9])[a-z]*+\d(?:[a-z0-9]|[.,](?=\d))*+")
_PERCENTAGE = re.compile(r"(?<![\d.])[\d.]++ ?%")
_TRAILING_ZEROS = re.compile(r"\.0+$|(\.\d*?[1-9])0+$")


def unfit_answer(question: str, answer: str, supplied: str = "") -> str | None:
    """Why the answer must not be given again, if it must not. `supplied` is the rest of the prompt's text."""
    if about_now(question):
        return "the question is about the present moment"
    exchange = _Exchange(question, answer, supplied)
    if found("refusal", exchange.opening):
        return "the answer is a refusal"
    if any(_asserted("no_answer", exchange.opening)):
        return "the answer reports an outage, or that no answer was found"
    if any(_asserted("hand_off", exchange.answer)):
        return "the answer hands the conversation to someone else"
    if exchange.reports_action():
        return "the answer reports an action"
    if exchange.mints_reference():
        return "the answer gives a reference that the prompt did not supply"
    if exchange.gives_live_figure():
        return "the answer gives a live figure that the prompt did not supply"
    if exchange.gives_state():
        return "the answer gives the state of an order, an account or a service"
    if exchange.tells_time_of_day():
        return "the answer greets by the time of day"
    return None


def about_now(question: str) -> bool:
    """Whether the answer depends on when the question is asked."""
    text = plain(question)
    return found("now", text) and found("now", without("not_now", text))


def asks_to_act(question: str) -> bool:
    """Whether an agent might take this as something to do. In doubt, as in an unknown language, it might."""
    return _wishes(plain(_ends(question))) or read(question).language == UNKNOWN


def figures_of(answer: str) -> frozenset[str]:
    """The numbers and references in a text, however they are written. The numbers of steps are left out."""
    figures = _FIGURE.findall(plain(_STEP_NUMBER.sub(" ", answer)))
    return frozenset(_TRAILING_ZEROS.sub(r"\1", figure.replace(",", "")) for figure in figures)


class _Exchange:
    def __init__(self, question: str, answer: str, supplied: str) -> None:
        self.question = plain(_ends(question))
        prose = _STEP_NUMBER.sub(" ", _ends(_CODE.sub(" ", answer))).replace("*", "").replace("`", "")
        self.answer = plain(_LINE_END.sub(". ", prose))
        self.opening = self.answer[:_OPENING]
        self._is_short = len(answer) <= _OPENING and "`" not in answer
        self._supplied = supplied

    def reports_action(self) -> bool:
        if found("acted", self.answer) or any(_asserted("done", self.answer)):
            return True
        if not _wishes(self.question):
            return False
        if any(_asserted("done_as_asked", self.opening)):
            return True
        # No list has every way to say "done", so a short reply to an order must show that it is not one.
        if not self._is_short or self._guides:
            return False
        return found("order", self.question) or found("addresses", self.answer)

    def mints_reference(self) -> bool:
        return self._has_digits and any(
            self._unsupplied(match[0]) for match, _ in _asserted("reference", self.answer)
        )

    def gives_live_figure(self) -> bool:
        if not self._has_digits:
            return False
        # "Why was my exchange rate wrong?" asks for no rate, and a fee in percent is not one.
        if found("asks_figure", self.question) and not found("asks_about_figure", self.question):
            return self._unsupplied(_PERCENTAGE.sub(" ", self.answer))
        return any(self._unsupplied(rest) for _, rest in _asserted("live_figure", self.answer))

    def gives_state(self) -> bool:
        if found("asks_service", self.question):
            return True
        asked = found("asks_state", self.question)
        confirmed = found("yes_or_no", self.opening[:20]) and found("asks_whether", self.question)
        if (confirmed or (asked and not self._guides)) and not self._is_supplied(self.answer):
            return True
        # "Why is my payment pending?" has itself said that it is.
        return any(
            (asked or match[0].rpartition(" ")[2] not in self.question) and not self._is_supplied(rest)
            for match, rest in _asserted("state", self.answer)
        )

    def tells_time_of_day(self) -> bool:
        times = greetings("answered", self.opening[:40]) & _TIMES_OF_DAY
        return bool(times) and not times <= greetings("asked", f"{self.question} {plain(self._supplied)}")

    @cached_property
    def _guides(self) -> bool:
        """Whether the answer tells the asker what to do, or asks something back."""
        answer = without("closing", self.answer)
        return "?" in answer or found("guidance", answer)

    @cached_property
    def _has_digits(self) -> bool:
        return any(digit in self.answer for digit in "0123456789")

    @cached_property
    def _supplied_figures(self) -> frozenset[str]:
        return figures_of(self._supplied)

    def _unsupplied(self, text: str) -> bool:
        figures = figures_of(text) - figures_of(self.question)
        # The 1 of "1 USD = 3.75 SAR" is no figure of its own.
        return bool(figures) and not (figures - {"1"} or figures) <= self._supplied_figures

    def _is_supplied(self, text: str) -> bool:
        """Whether the prompt has these very words, or all of their figures."""
        if figures := figures_of(text):
            return figures <= self._supplied_figures
        return text.rstrip(".") in plain(self._supplied)


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _END else f"{text[:_END]}\n{text[-_END:]}"


def _wishes(question: str) -> bool:
    return found("order", question) or found("wish", question)


def _asserted(name: str, text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each match that no "if" or "once" governs, and its sentence from there on."""
    for match in matches(name, text):
        start = match.start()
        if not found("hedge", _SENTENCE_END.split(text[max(start - _SENTENCE_REACH, 0) : start])[-1]):
            yield match, match[0] + _SENTENCE_END.split(text[match.end() :][:_SENTENCE_REACH])[0]
