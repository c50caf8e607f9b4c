"""Telling lasting statements about the speaker from the rest of what they write. No I/O."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hafiza.context.facts.rules import Cue, Language, languages_of, plain, says
from hafiza.context.facts.sentences import sentence_spans, without_quotations
from hafiza.core.json import digest
from hafiza.stores.protocols.facts import Kind, Topic
from hafiza.text.terms import terms

LONGEST_SENTENCE = 500
# A longer message is taken to hold something pasted, and only its first and last paragraphs are read.
_LONGEST_MESSAGE = 6000
_ROLE_PLAY_OPENING = 300
_MOST_TERMS_OF_A_VALUE = 5
_CLAUSE_END = re.compile(r"[,;:()—–]| - ")
_TRAILING = " ,;:،؛-—–"
# Nine digits in a row, a long mix of letters and digits, or a password in a URL.
_SECRET_SHAPE = re.compile(
    r"\d(?:[ -]?\d){8}|(?<![\w-])(?=[\w-]{0,200}\d)(?=[\w-]{0,200}[a-z])[a-z0-9_-]{20}|://[^\s/:]+:[^\s/]+@"
)
_CODE = re.compile(r"\d{4}|[a-z]{3}\d")
_DATE = re.compile(r"\b\d{4}-\d\d-\d\d\b")


class Sentence(NamedTuple):
    """`text` is as the user wrote it, and `plain` is what the rules read: none of its quotations."""

    text: str
    plain: str


class Statement(NamedTuple):
    """What the rules make of a sentence. `wording` is the words that only mark it as a statement."""

    kind: Kind
    priority: int
    topics: tuple[Topic, ...]
    wording: str = ""


class _Clause(NamedTuple):
    """`rest` is the clause without its cues."""

    matches: list[tuple[Cue, re.Match[str]]]
    rest: str


def holds_secret(text: str) -> bool:
    read = plain(text)
    opens_with_code = says(read, "unlocks") and _CODE.search(read)
    return says(read, "secret") or bool(opens_with_code or _SECRET_SHAPE.search(_DATE.sub("", read)))


def role_play_in(text: str) -> bool | None:
    """True if a message begins a role play, and False if it ends one."""
    read = plain(text[:_ROLE_PLAY_OPENING])
    return False if says(read, "role_play_ends") else says(read, "role_play") or None


def own_sentences(text: str) -> list[Sentence]:
    """What a message states in the writer's own voice: no question, quotation, supposition or secret."""
    if len(text) > _LONGEST_MESSAGE:
        half = _LONGEST_MESSAGE // 2
        first, last = text[:half].rpartition("\n")[0], text[-half:].partition("\n")[2]
        text = "\n".join([first.partition("\n\n")[0], last.rpartition("\n\n")[2]])
    own, found = without_quotations(text), list[Sentence]()
    for start, end in sentence_spans(own):
        read = plain(own[start:end])
        if says(read, "frame"):
            break
        if says(read, "retracts"):
            del found[-1:]
        elif end - start <= LONGEST_SENTENCE and not holds_secret(text[start:end]):
            stated = own[start:end][: _question_start(own[start:end], read)].rstrip(_TRAILING)
            if re.search(r"[^\W_]", stated):
                found.append(Sentence(text[start : start + len(stated)], plain(stated)))
    return found


def statement_in(sentence: str, *, outright: bool = False) -> Statement | None:
    """`sentence` is plain text. One that is given `outright` is a fact whatever else it says."""
    readings = (_read(sentence.rstrip(".!۔… "), language, outright) for language in languages_of(sentence))
    return min(filter(None, readings), key=lambda statement: statement.priority, default=None)


def _question_start(sentence: str, read: str) -> int:
    """Where the question begins in "I am vegan, so what can I cook?". The end, if there is none."""
    languages, asks = languages_of(read), "?" in read[-3:]
    patterns = [language["question"] for language in languages]
    if not asks and not any(pattern.search(read) for pattern in patterns):
        return len(sentence)
    words = [word.start() for word in re.finditer(r"\S+", sentence)]
    clauses = [0, *(mark.end() for mark in re.finditer(r"[,;،؛—–]\s*| - ", sentence))]
    for start in words if asks else clauses:
        rest = plain(sentence[start:])
        # A pattern that is tied to the start of a clause must not match in the middle of one.
        if any(one.match(rest) if start in clauses else one.match(f" {rest}", 1) for one in patterns):
            break
    else:
        return clauses[-1] if asks else len(sentence)
    clause = max(place for place in clauses if place <= start)
    if clause:
        return clause
    before = [place for place in words if place < start]
    joined = before and any(one["joins"].fullmatch(plain(sentence[before[-1] : start])) for one in languages)
    return before[-1] if joined else start


def _read(sentence: str, language: Language, outright: bool) -> Statement | None:
    unreal = None if outright else language["unreal"].search(sentence)
    # "I avoid flying if I can" is stated. In "If I were vegan", nothing is.
    clauses = _clauses(sentence[: unreal.start()] if unreal else sentence, language)
    cues = [cue for clause in clauses for cue, _ in clause.matches]
    if not cues:
        return None
    first = min(cues, key=lambda cue: cue.priority)
    lasts = outright or first.priority == 0 or first.single or language["change"].search(sentence)
    if language["passing"].search(sentence) and not (lasts and first.kind != "preference") and not outright:
        return None
    topics = [topic for clause in clauses for topic in _topics(clause, sentence, language)]
    if unreal:
        topics = [Topic("condition", digest(sentence)[:12])]
    cue_words = [_unmarked(match) for clause in clauses for _, match in clause.matches]
    wording = " ".join([*cue_words, *language["filler"].findall(sentence)])
    return Statement(first.kind, first.priority, tuple(dict.fromkeys(topics)), wording)


def _clauses(sentence: str, language: Language) -> list[_Clause]:
    """Clauses that have cues. One without any is part of its neighbour: "peanuts and shellfish"."""
    clauses: list[_Clause] = []
    waiting = ""
    for part in _CLAUSE_END.split(sentence):
        for clause in _joined_clauses(part, language, follows=bool(clauses)):
            if clause.matches:
                clauses.append(clause._replace(rest=f"{waiting} {clause.rest}"))
                waiting = ""
            elif clauses and not language.verb_last:
                clauses[-1] = clauses[-1]._replace(rest=f"{clauses[-1].rest} {clause.rest}")
            else:
                waiting += f" {clause.rest}"
    if clauses and waiting:
        clauses[-1] = clauses[-1]._replace(rest=f"{clauses[-1].rest} {waiting}")
    return clauses


def _joined_clauses(part: str, language: Language, *, follows: bool) -> list[_Clause]:
    found = []
    for text in filter(None, map(str.strip, language["joins"].split(part))):
        readings = (
            _matched(start + text, language) for start in ("", *(language.implied if follows else ()))
        )
        found.append(next((reading for reading in readings if reading.matches), _Clause([], text)))
        follows = follows or bool(found[-1].matches)
    # The "and" may be inside a cue: "I have a peanut and sesame allergy".
    is_cut = len(found) > 1 and not any(clause.matches for clause in found)
    return [_matched(part.strip(), language)] if is_cut else found


def _matched(clause: str, language: Language) -> _Clause:
    """Of cues that overlap, the first in the file counts."""
    matches = []
    for cue in language.cues:
        if match := cue.pattern.search(clause):
            matches.append((cue, match))
            clause = f"{clause[: match.start()]} | {clause[match.end() :]}"
    return _Clause(matches, clause)


def _topics(clause: _Clause, sentence: str, language: Language) -> Iterator[Topic]:
    rest = terms(language["filler"].sub(" ", clause.rest))
    for cue, match in clause.matches:
        words = language["filler"].sub(" ", " ".join(filter(None, match.groups())))
        # A Persian compound is typed joined or apart.
        marked = terms(words.replace(" ", "") if cue.compound else words)
        name = f"{cue.topic} {digest(marked)[:12]}" if cue.by_subject else cue.topic
        replaces = cue.single or (cue.changes and language["change"].search(sentence))
        exclusive = replaces and not (
            language["negation"].search(match[0])
            or language["also"].search(sentence)
            or language["long_ago"].search(sentence)
        )
        subject = sorted({*marked, *rest}) or sentence
        yield Topic(name, digest(subject)[:12], bool(exclusive))
        # "I live in Dubai with my two sons" says more than a move can make untrue.
        if (cue.single or cue.changes) and (
            len(rest) > _MOST_TERMS_OF_A_VALUE or language["company"].search(clause.rest)
        ):
            yield Topic("more", digest(subject)[:12])


def _unmarked(match: re.Match[str]) -> str:
    cue = match[0]
    for marked in filter(None, match.groups()):
        cue = cue.replace(marked, " ", 1)
    return cue
