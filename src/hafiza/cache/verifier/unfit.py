"""Answers that do not follow from the request alone, and so must not be kept.

Most rules read the answer: "Cancel my order" answered with instructions is as reusable as any question.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

from hafiza.cache.verifier.patterns import found, greetings, matches, plain, without
from hafiza.cache.verifier.pleasantries import is_pleasantry
from hafiza.cache.verifier.reading import read
from hafiza.text.detect import UNKNOWN

# A refusal or an outage comes first; later on, "I can't" is a caveat to an answer.
_OPENING = 240
# A long text says what it wants, or what was done, at one of its ends.
_END = 1500
# Tense and person tell a report from an explanation only in a reply of a few sentences.
_REPLY = 400
_SENTENCE_REACH = 160
_TIMES_OF_DAY = frozenset({"morning", "afternoon", "evening", "night"})
_SENTENCE_END = re.compile(r"(?<!e\.g)[.!?](?: |$)")
_CLAUSE = re.compile(r"(?<=[.,!?] )")
_LINE_END = re.compile(r"(?<=[^\s.!?؟:,])[ \t\r]*+\n")
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_STEP_NUMBER = re.compile(r"(?:^[ \t*#]*+|(?<=[.:!] ))\d{1,2}[.)](?=[ *])", re.MULTILINE)
_FIGURE = re.compile(r"(?<![a-z0-9])[a-z]*+\d(?:[a-z0-9]|[.,](?=\d))*+")
# "RMA-55102" or "K7PQ2M", but not the name of a standard, a path or part of an address.
_IDENTIFIER = re.compile(
    r"(?<![a-z0-9/.@=_-])(?!(?:iso|iec|ieee|rfc|cve|kb|sha|err|0x)[-\d])"
    r"(?:[a-z]{2,8}[-/]?\d{4,12}(?:[-/]\d{1,8})?|(?:[a-z]{2,8}-)?(?=[a-z0-9]{5})[a-z]{0,6}(?:\d{1,6}[a-z]{1,6}){2,6}\d{0,6}"
    r"|[a-z]{1,6}\d{1,6}[a-z]{1,6}\d{1,6})(?![a-z0-9])"
)
_AMOUNT = re.compile(r"\d[\d.,]+\d")
_PERCENTAGE = re.compile(r"(?<![\d.])[\d.]++ ?%")
_TRAILING_ZEROS = re.compile(r"\.0+$|(\.\d*?[1-9])0+$")


def unfit_answer(question: str, answer: str, supplied: str = "") -> str | None:
    """Why the answer must not be given again, if it must not. `supplied` is the rest of the prompt's text."""
    exchange = _Exchange(question, answer, supplied)
    if about_now(question) or exchange.counts_from_today():
        return "the question is about the present moment"
    if found("refusal", exchange.opening):
        return "the answer is a refusal"
    if any(_asserted("no_answer", exchange.opening)):
        return "the answer reports an outage, or that no answer was found"
    if any(_asserted("hand_off", exchange.answer)):
        return "the answer hands the conversation to someone else"
    if found("asks_translation", exchange.question):
        return None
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
    if not found("now", text) or is_pleasantry(question, names=False):
        return False
    text = without("not_now", text)
    # "My card was declined today, why?" has the same answer on any day.
    if found("own_trouble", text) and found("own", text) and not found("depends_on_day", text):
        text = without("in_passing", text)
    return found("now", text)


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
        self._whole = self.answer
        # A question that is quoted back, and a letter that was asked for, are not the assistant's own claims.
        self.answer = self.answer.replace(f": {self.question}", ":")
        if found("asks_draft", self.question):
            self.answer = without("draft", self.answer)
        self.opening = self.answer[:_OPENING]
        self._is_short = len(answer) <= _OPENING and "`" not in answer
        self._is_reply = len(answer) <= _REPLY and "```" not in answer
        self._supplied = supplied

    def counts_from_today(self) -> bool:
        """Whether the asker mentions the day in passing, and the answer names another."""
        return found("in_passing", self.question) and self._says("names_day", "date")

    def reports_action(self) -> bool:
        if found("acted", self.answer) or any(_asserted("done", self.answer)):
            return True
        if self._answers_request and self._tells_of_change():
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
        if not self._has_digits:
            return False
        references = [match for match, _ in _asserted("reference", self.answer)]
        if self._answers_request:
            references += [match for match in _IDENTIFIER.finditer(self.answer) if not _hedged(match)]
        return any(self._unsupplied(match[0]) for match in references)

    def gives_live_figure(self) -> bool:
        # "Why was my exchange rate wrong?" asks for no rate, and a fee in percent is not one.
        if found("asks_figure", self.question) and not found("asks_about_figure", self.question):
            if not self._has_digits:
                return self._says("number") and not self._is_supplied(self.answer)
            return self._unsupplied(_PERCENTAGE.sub(" ", self.answer))
        return self._has_digits and any(
            self._unsupplied(rest) for _, rest in _asserted("live_figure", self.answer)
        )

    def gives_state(self) -> bool:
        if found("asks_service", self.question):
            return True
        asked = found("asks_state", self.question)
        confirmed = found("yes_or_no", self.opening[:20]) and found("asks_whether", self.question)
        if (confirmed or (asked and not self._guides)) and not self._is_supplied(self.answer):
            return True
        if self._is_reply and self._describes_moment_or_asker() and not self._is_supplied(self.answer):
            return True
        if self._has_digits and found("record", self.answer) and self._gives_date():
            return True
        # "Why is my payment pending?" has itself said that it is.
        return any(
            (asked or match[0].rpartition(" ")[2] not in self.question) and not self._is_supplied(rest)
            for match, rest in _asserted("state", self.answer)
        )

    def tells_time_of_day(self) -> bool:
        times = greetings("answered", self.opening[:40]) & _TIMES_OF_DAY
        return bool(times) and not times <= greetings("asked", f"{self.question} {plain(self._supplied)}")

    def _says(self, *names: str) -> bool:
        """Whether the answer asserts one of these in words that do not come from the question."""
        said = (match[0] for name in names for match, _ in _asserted(name, self.answer))
        return any(words not in self.question for words in said)

    def _tells_of_change(self) -> bool:
        """Whether something is said to have happened, before the first word of advice."""
        lead = "".join(takewhile(lambda clause: not found("guidance", clause), _CLAUSE.split(self.answer)))
        if found("history", lead):
            return False
        if any(_asserted("did", lead)):
            return True
        concerns_asker = _wishes(self.question) or found("own", self.question) or found("addresses", lead)
        if concerns_asker and any(_asserted("changed", lead)):
            return True
        # "Pause my plan", answered "Your plan is on hold. You can resume it in Settings."
        return found("order", self.question) and any(_asserted("record", lead)) and not found("general", lead)

    def _gives_date(self) -> bool:
        return any(self._unsupplied(match[0]) for match, _ in _asserted("date", self.answer))

    def _describes_moment_or_asker(self) -> bool:
        if self._guides:
            return False
        if self._says("passing"):
            return True
        # A rule that holds for everybody says so: "up to", "within", "all".
        if found("general", self.answer):
            return False
        if self._says("record") and any(map(self._unsupplied, _AMOUNT.findall(self.answer))):
            return True
        return found("asks_own", self.question) and self._says("addresses", "names_day", "date")

    @cached_property
    def _answers_request(self) -> bool:
        """Whether this is a brief reply to a wish or a complaint, and not to a question of fact."""
        if not self._is_reply or found("asks_information", self.question):
            return False
        # One or two words are a topic to explain.
        return self.question.count(" ") > 1 or _wishes(self.question) or found("addresses", self.answer)

    @cached_property
    def _guides(self) -> bool:
        """Whether the answer tells the asker what to do, or asks something back."""
        answer = without("closing", self._whole)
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
        if not _hedged(match):
            yield match, match[0] + _SENTENCE_END.split(text[match.end() :][:_SENTENCE_REACH])[0]


def _hedged(match: re.Match[str]) -> bool:
    before = match.string[max(match.start() - _SENTENCE_REACH, 0) : match.start()]
    return found("hedge", _SENTENCE_END.split(before)[-1])
