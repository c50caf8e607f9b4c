"""Whether what was learned lets a question have its group's answer. No I/O."""

import math
import time
from array import array
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from hafiza.cache.evidence.index import Index, Members
from hafiza.cache.evidence.questions import Question, hashed, letter_runs
from hafiza.cache.evidence.ranking import Ranking, ranked
from hafiza.cache.evidence.risk import CHECKS_FOR_ONE, RiskModel
from hafiza.cache.verifier import read
from hafiza.text.fold import fold

FEWEST_PEOPLE = 3
"""Fewer people cannot set an answer for others, nor show that their context leaves it unchanged."""

_LEAST_GROUP, _LEAST_UNJUDGED_GROUP = 2, 4
# A word that this share of a group's questions have is part of what they ask.
_CORE = 0.6
_SUBSTITUTED = 2
WIDE_USE, _MANY_GROUPS, _SLIP = 2, 3, 0.45
_UNTAUGHT, _CLEAR_RISK = RiskModel(), 0.01
_LOOKED_BACK = 200
_CROWDED_FROM = 800
_PERSONAL_AUDITS = 2
_PRESUMED_ONE_IN = 5


class Objection(NamedTuple):
    rule: str
    reason: str


@dataclass(frozen=True, slots=True)
class Assessment:
    asked: Question
    ranking: Ranking
    risk: float
    barred: Objection | None
    """Why it may not be served at any risk. Such a proposal is no sample either."""
    has_plain_member: bool

    @property
    def group(self) -> Members:
        return self.ranking.best.group


def assess(index: Index, model: RiskModel, text: str, asked: Question, *, judged: bool) -> Assessment | None:
    if (ranking := ranked(index, asked)) is None:
        return None
    barred = _unclear(index, ranking, text, asked, judged=judged)
    if context := asked.context:
        unproven = sum(not index.contexts.is_harmless(term) for term in context.said)
        features = ranking.features._replace(personal=1, unproven_words=math.log1p(unproven))
        ranking = ranking._replace(features=features)
        barred = _personal(index, ranking.best.group, asked) or barred
    return Assessment(
        asked,
        ranking,
        model.risk(ranking.features),
        barred,
        _has_plain_member(index, ranking.best.group, asked),
    )


def objection(found: Assessment, model: RiskModel, max_wrong: float, *, judged: bool) -> Objection | None:
    if found.barred:
        return found.barred
    if _is_plain_repeat(found) and not model.is_unchecked and found.group.id not in model.doubts:
        return None
    if model.most_risk(max_wrong, judged=judged) is None:
        return Objection("evidence", progress(model, max_wrong, judged=judged))
    most = model.most_risk(max_wrong, judged=judged, unseen=bool(found.ranking.unseen))
    if most is None:
        return Objection(
            "unseen", "It has a word that its group has not seen, which has not proved safe here."
        )
    if found.risk > most:
        return Objection(
            "evidence", f"Evidence puts the risk at {found.risk:.2%}; here it may be {most:.2%}."
        )
    return unconfirmed(found)


def progress(model: RiskModel, max_wrong: float, *, judged: bool) -> str:
    """What has been learned, or why nothing has."""
    within, checks = f"{max_wrong * 100:g}%", model.usable if model.judged == judged else 0
    if model.is_unchecked:
        return (
            "The judge has long given no verdict, being down or over its cap, so learned hits have stopped."
        )
    if model.most_risk(max_wrong, judged=judged) is not None:
        return f"{checks:,} checks show that clear matches are wrong under {within} of the time."
    if not judged and model.grouped_at > _CROWDED_FROM and model.is_crowded:
        return "The questions lie too close together to be told apart by their answers' words. Set a judge."
    if checks < (needed := math.ceil(CHECKS_FOR_ONE / max_wrong)):
        return (
            f"It takes {needed:,} checks of clear matches to show a bound of {within}; there are {checks:,}."
        )
    return f"So far {checks:,} checks show no reuse here to be wrong under {within} of the time."


def unconfirmed(found: Assessment) -> Objection | None:
    """Whoever adds an instruction to a question decides its answer, from any number of accounts.

    So a group speaks for a question only if one of its members adds nothing of the kind to that question.
    """
    asked, group = found.asked, found.group
    if group.approved:
        return None
    askers = _first_few(member.asker or member.id for member in group.questions if not member.repeat)
    if len(askers) < FEWEST_PEOPLE and asked.asker not in askers:
        return Objection("evidence", "Too few people have asked the questions of its group.")
    if not found.has_plain_member:
        return Objection("evidence", "Each question of its group says more than this one does.")
    return None


def _has_plain_member(index: Index, group: Members, asked: Question) -> bool:
    members, said = group.questions[-_LOOKED_BACK:], set(asked.terms)
    # How many members have the word that is commonest among those which the question lacks.
    lacked = max((group.terms[term] for term in members[-1].terms if term not in said), default=0)
    if lacked == len(group.questions):
        return False
    if any(adds_nothing(member, asked) for member in members):
        return True
    # Failing that, one may use other words, if they are in wide use and the group does not turn on them.
    return lacked <= _CORE * len(group.questions) and any(
        len(said.difference(member.terms)) > len(said) // 4
        and all(index.terms[term] - group.terms[term] >= WIDE_USE for term in set(member.terms) - said)
        and not _has_own_clause(member, asked)
        for member in members
    )


def adds_nothing(member: Question, asked: Question) -> bool:
    """Whether it is no longer, and has no clause, nor two words in a row, that the other lacks."""
    if len(member.terms) > len(asked.terms):
        return False
    foreign = [term not in asked.terms for term in member.terms]
    return (True, True) not in pairwise(foreign) and not _has_own_clause(member, asked)


def _has_own_clause(member: Question, asked: Question) -> bool:
    shared = {
        clause for term, clause in zip(member.terms, member.clauses, strict=True) if term in asked.terms
    }
    return not shared.issuperset(member.clauses)


def with_answers(group: Members, partitions: Collection[str]) -> list[Question]:
    """The members whose answers may still be live there, newest first, and approved ones before all."""
    now = time.time()
    recent = (one for one in islice(group.newest(), _LOOKED_BACK) if one.expires > now and not one.approved)
    return [one for one in (*group.approved, *recent) if one.entry and one.partition in partitions]


def audit_period(found: Assessment, answering: Question, model: RiskModel) -> int:
    period = model.audit_period(found.group.id)
    if answering.presumed and answering is found.group.questions[-1]:
        period = min(period, _PRESUMED_ONE_IN)
    if found.asked.context:
        period = min(period, _PERSONAL_AUDITS * len(people(found.group.questions, most=period)))
    return period


def people(members: Sequence[Question], most: int = FEWEST_PEOPLE) -> set[str | None]:
    """Those whose answers, made with their own context, agreed with the group's."""
    return _first_few((member.asker for member in members if member.context), most)


def _first_few(names: Iterable[str | None], most: int = FEWEST_PEOPLE) -> set[str | None]:
    found = set()
    for name in names:
        found.add(name)
        if len(found) >= most:
            break
    return found


def _unclear(index: Index, ranking: Ranking, text: str, asked: Question, *, judged: bool) -> Objection | None:
    best = ranking.best
    if len(best.group.questions) < (_LEAST_GROUP if judged else _LEAST_UNJUDGED_GROUP):
        return Objection("evidence", "Too few of the nearest questions are known to share an answer.")
    if any(term not in index.terms for term in ranking.unseen) and _substitutes(ranking, asked):
        return Objection(
            "unseen", "A word that its group has not seen stands in place of one that it shares."
        )
    # Answers about two similar things have similar words, so only a judge can show a new word to be harmless.
    if ranking.unseen and not judged and not _are_harmless(index, ranking, text):
        return Objection(
            "unseen", "It has a word that its group has not seen, which only a judge can excuse."
        )
    if not judged and not is_clear(ranking):
        return Objection("evidence", "It does not belong clearly to one group, and there is no judge.")
    return None


def _substitutes(ranking: Ranking, asked: Question) -> bool:
    """Whether it is a member's question with a new word for a telling one: "receipt" for "invoice"."""
    group, seen = ranking.best.group, set(asked.terms) - ranking.unseen
    if not 0 < len(ranking.unseen) <= _SUBSTITUTED:
        return False
    core = _CORE * (len(group.questions) + 1)
    return any(
        len(seen.difference(member.terms)) <= len(seen) // 4
        and len(lacked := set(member.terms) - seen) <= _SUBSTITUTED
        and any(group.terms[term] >= core for term in lacked)
        for member in ranking.best.near
    )


def _are_harmless(index: Index, ranking: Ranking, text: str) -> bool:
    """Whether each unseen word is one that any group may have, or a slip for one that this group has."""
    reading = read(text)
    spellings = [set(array("H", member.spelling)) for member in ranking.best.near]
    for term in reading.terms:
        if (known := hashed(term)) not in ranking.unseen:
            continue
        if sum(known in group.terms for group in index.groups.values()) >= _MANY_GROUPS:
            continue
        word = fold(reading.as_typed(term))
        runs = letter_runs(word)
        if word not in reading.rare or all(len(runs & some) < _SLIP * len(runs) for some in spellings):
            return False
    return True


def is_clear(ranking: Ranking) -> bool:
    """By the model's first weights, which suit needs that lie close. Local comparisons cannot ease them."""
    return _UNTAUGHT.risk(ranking.features) <= _CLEAR_RISK


def _personal(index: Index, group: Members, asked: Question) -> Objection | None:
    assert asked.context
    if index.contexts.changes_answers(asked.context):
        return Objection("personal", "Something that was said earlier has been seen to change answers.")
    if len(people(group.questions)) < FEWEST_PEOPLE:
        return Objection("personal", "Too few people's answers show that their context does not matter here.")
    if not index.contexts.traits(asked.context) <= group.prompt_words:
        return Objection("personal", "Nobody with a personal prompt of this kind has had this answer yet.")
    return None


def _is_plain_repeat(found: Assessment) -> bool:
    """Several people with contexts like this one asked in these very words, and all had one answer."""
    asked, (best, *rivals) = found.asked, found.ranking.candidates
    if not asked.context or found.ranking.features.unproven_words:
        return False
    others = [one for rival in rivals if best.group.differs[rival.group.id] for one in rival.near]
    if any(map(asked.has_words_of, others)):
        return False
    return len(people(list(filter(asked.has_words_of, best.near)))) >= FEWEST_PEOPLE
