"""Groups for want of a judge: the dense parts of a graph of questions alike in wording and in answer. No I/O.

Joining groups one question at a time runs two neighbouring needs together while each is still rare, and
never parts them. So the groups are found again from the links, whenever the audience has grown.
"""

import heapq
import random
from collections import Counter
from collections.abc import Iterable, Mapping

from hafiza.cache.evidence.questions import Link, Question
from hafiza.core.json import digest

LINKS = 30
_ROUNDS = 12


def least_beside(likeness: float) -> float:
    """Where answers that agree are all but the same, a small difference is a real one."""
    return 3 * likeness - 2.05


def strongest(links: Iterable[Link]) -> list[Link]:
    return heapq.nlargest(LINKS, links, key=lambda link: link.weight)


def regrouped(questions: Mapping[str, Question]) -> dict[str, str]:
    """The questions that belong in another group, and which. Those placed by a judge or operator stay."""
    graph = _graph(questions)
    labels = {id: question.group if question.links is None else id for id, question in questions.items()}
    free = [id for id, question in questions.items() if question.links is not None]
    shuffle = random.Random(0).shuffle
    # Label propagation: each takes the label that weighs most among its links, until none changes.
    for _ in range(_ROUNDS):
        before = labels.copy()
        shuffle(free)
        for id in free:
            votes: dict[str, float] = {}
            for link in graph[id]:
                votes[labels[link.id]] = votes.get(labels[link.id], 0) + link.weight
            labels[id] = max(votes, key=votes.__getitem__, default=id)
        if labels == before:
            break
    # Answers from before and after a change share no links, but are one group's.
    for id in free:
        new, old = labels[id], labels.get(questions[id].presumed or id)
        if old and old != new:
            labels = {one: old if label == new else label for one, label in labels.items()}
    # A group keeps its name, and so its record, where most of its members stay together.
    names = {one.group: one.group for one in questions.values() if one.links is None}
    taken = set(names)
    for (label, old), _ in Counter((labels[id], questions[id].group) for id in free).most_common():
        if label not in names and old not in taken:
            names[label] = old
            taken.add(old)
    groups = {id: names.get(labels[id]) or digest(labels[id], len(questions)) for id in free}
    return {id: group for id, group in groups.items() if group != questions[id].group}


def _graph(questions: Mapping[str, Question]) -> dict[str, list[Link]]:
    graph: dict[str, list[Link]] = {id: [] for id in questions}
    for id, question in questions.items():
        for link in question.links or ():
            if link.id in graph:
                graph[id].append(link)
                graph[link.id].append(link._replace(id=id))
    least = {
        id: least_beside(max((link.likeness for link in links), default=0)) for id, links in graph.items()
    }
    return {
        id: strongest(link for link in links if link.likeness >= max(least[id], least[link.id]))
        for id, links in graph.items()
    }
