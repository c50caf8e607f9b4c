"""How likely each piece of a conversation is to bear on a question: a weighted sum of signs."""

import re
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hafiza.context.recall.cues import name_hashes
from hafiza.context.recall.dates import asks_when, dates_in, day_of
from hafiza.context.recall.index import MessageIndex
from hafiza.context.recall.periods import periods_in
from hafiza.core.messages import ROLES
from hafiza.search.index import Floats
from hafiza.search.indexer import SearchQuery, hashed_terms
from hafiza.search.ranking import Match, chosen, standard, starts
from hafiza.text.fold import fold

# In units of log odds. Fitted to three of LoCoMo's conversations and rounded, but for the last two.
WEIGHTS = {
    "words": 1.2,
    "meaning": 0.6,
    "words around": 2.4,
    "words of the sitting": 1.6,
    "meaning of the sitting": 0.3,
    "answers the words": 0.5,
    "answers the meaning": 0.3,
    "carries on": 0.3,
    "length": 0.15,
    "new words": 0.4,
    "specifics": 0.7,
    "ends asking": -0.5,
    "tells a time": 0.4,
    "late in the sitting": -0.2,
    "tells when": 1.8,
    "speaker": 2.5,
    "addressed": -0.6,
    "year": 0.3,
    "month": 2.9,
    "day": 2.3,
    "period": 2.9,
    "drowned out": 1.5,
}
# A pause this long starts a new sitting.
_PAUSE_SECONDS = 3600
_WINDOW = 4
_DAY = 86400
_EPOCH = date(1970, 1, 1)
# What happened on a day is often told in the week after.
_TOLD_WITHIN_DAYS = 8
_LEAST_USES_OF_A_NAME = 3
_USER, _ASSISTANT = ROLES.index("user"), ROLES.index("assistant")
# Replies up to this many times the length of the user's messages drown nothing out.
_EVEN_ENOUGH = 1.5
_MOST_DROWNED = 1.5
_ABOUT_A_REPLY = re.compile(
    fold(
        r"\b(?:you (?:\w+ )?(?:\w+ed|said|told|gave|wrote|made|say|mention)|did you|remind me"
        r"|our (?:\w+ )?(?:chat|conversation)|قلت لي|قلتلي|اقترحت\w*|نصحتني|أخبرتني|أعطيتني|ذكرني"
        r"|گفتی\w*|گفته بودی\w*|دادی|دادید|کردی|کردید|نوشتی\w*)\b"
    )
)

Signs = dict[str, NDArray[Any]]


class Ranking(NamedTuple):
    """The ranked pieces, in the index's order: their cues, their sessions' slots and their scores."""

    cues: NDArray[np.void]
    slots: NDArray[np.int32]
    scores: Floats


def ranked_rows(
    query: SearchQuery, index: MessageIndex, visible: NDArray[np.bool_], now: float
) -> Ranking | None:
    """None if nothing bears on the question."""
    cues, slots = chosen([index.index.facts], visible), chosen([index.slots], visible)
    query, signs = about_speakers(query, cues)
    match = Match(query, [index.index], visible)
    signs |= _dated(query.text, cues["at"], now)
    if match.is_unrelated and not any(
        signs[name].any() for name in signs.keys() & {"speaker", "month", "period"}
    ):
        return None
    return Ranking(cues, slots, likelihood(signs | signs_of(match, cues, slots)))


def about_speakers(query: SearchQuery, cues: NDArray[np.void]) -> tuple[SearchQuery, Signs]:
    """A question that names a speaker is after what they said, and not after mentions of their name."""
    names = name_hashes(query.text)
    speakers, addressees, roles = cues["speaker"].copy(), cues["addressee"].copy(), cues["role"]
    used = {*speakers[starts(speakers)].tolist(), *addressees[addressees != 0].tolist()}
    said = {}
    for name in used & names.keys():
        if np.count_nonzero(rows := speakers == name) >= _LEAST_USES_OF_A_NAME:
            said[name] = rows
            continue
        # Where messages give no names, one side calls the other by theirs.
        calls = np.bincount(roles[addressees == name], minlength=len(ROLES))
        for caller, called in ((_USER, _ASSISTANT), (_ASSISTANT, _USER)):
            if calls[caller] >= _LEAST_USES_OF_A_NAME * (1 + calls[called]):
                said[name] = roles == called
    if not said:
        return query, {}
    signs = {"addressed": np.isin(addressees, list(said))}
    if len(said) == 1:
        (signs["speaker"],) = said.values()
    dropped = hashed_terms(" ".join(names[name] for name in said))
    return replace(query, terms=np.setdiff1d(query.terms, np.array(dropped, np.uint32))), signs


def signs_of(match: Match, cues: NDArray[np.void], sessions: NDArray[np.int32]) -> Signs:
    at, rows = cues["at"], np.arange(match.size)
    opens = starts(sessions)
    opens[1:] |= np.abs(np.diff(at)) > _PAUSE_SECONDS
    sitting, firsts = np.cumsum(opens) - 1, np.flatnonzero(opens)
    place = rows - firsts[sitting]

    def earlier(values: NDArray[Any], steps: int) -> NDArray[Any]:
        return np.asarray(np.roll(values, steps) * (place >= steps))

    def window(shift: int) -> Floats:
        return match.words(np.cumsum(opens | (place % _WINDOW == shift)) - 1)

    words, meaning = _of_best(match.words()), standard(match.similarity)
    near = np.maximum(meaning, 0)
    signs = {
        "words": words,
        "meaning": meaning,
        "words around": _of_best(window(0) + window(_WINDOW // 2)),
        "words of the sitting": match.words(sitting),
        "meaning of the sitting": np.maximum.reduceat(meaning, firsts)[sitting],
        "answers the words": earlier(words * cues["asks"], 1),
        "answers the meaning": earlier(near * cues["asks"], 1),
        "carries on": earlier(near, 2),
        "length": np.log1p(cues["tokens"], dtype=np.float32),
        "new words": np.log1p(match.novelty, dtype=np.float32),
        "specifics": np.log1p(np.minimum(cues["specifics"], 4), dtype=np.float32),
        "ends asking": cues["ends_asking"],
        "tells a time": cues["tells_time"],
        "late in the sitting": np.log1p(np.minimum(place, 30), dtype=np.float32),
    }
    if asks_when(match.query.text):
        signs["tells when"] = cues["tells_time"]
    if not _ABOUT_A_REPLY.search(fold(match.query.text)):
        signs["drowned out"] = _drowned_out(cues)
    return signs


def _drowned_out(cues: NDArray[np.void]) -> Floats:
    """The more of the talk the replies take, the more the user's words count. Two people are equals."""
    roles = cues["role"]
    tokens = np.bincount(roles, cues["tokens"], len(ROLES)) + 1
    lead = np.clip(np.log(tokens[_ASSISTANT] / tokens[_USER] / _EVEN_ENOUGH), 0, _MOST_DROWNED)
    return np.asarray((roles == _USER) * np.float32(lead), np.float32)


def likelihood(signs: Signs) -> Floats:
    """Of two that are otherwise equal, the later wins, since it may correct the earlier."""
    scores = np.linspace(0, 0.05, len(signs["words"]), dtype=np.float32)
    for name, values in signs.items():
        scores += np.float32(WEIGHTS[name]) * values
    return scores


def _of_best(scores: Floats) -> Floats:
    return scores / (scores.max() or 1)


def _dated(question: str, at: NDArray[np.float64], now: float) -> Signs:
    signs: Signs = {}
    if periods := periods_in(question, day_of(now)):
        spans = [((first - _EPOCH).days * _DAY, ((last - _EPOCH).days + 1) * _DAY) for first, last in periods]
        signs["period"] = np.logical_or.reduce([(start <= at) & (at < end) for start, end in spans])
    dates = dates_in(question, day_of(float(at.max())).year)
    if not dates.years and not dates.months:
        return signs
    days = (at // _DAY).astype(np.int64)
    years, months = np.divmod(days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64), 12)
    in_year = np.isin(years + 1970, dates.years)
    told = np.add.outer(np.array(dates.days, np.int64), np.arange(_TOLD_WITHIN_DAYS))
    return signs | {
        "year": in_year,
        "month": np.isin(months + 1, dates.months) & (in_year | (not dates.years)),
        "day": np.isin(days, told),
    }
