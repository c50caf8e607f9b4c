"""Whether two questions with the same content words also agree in the small words around them."""

from collections.abc import Sequence

from msgspec.structs import replace

from hafiza.cache.verifier.order import Freedom, says_the_same
from hafiza.cache.verifier.reading import Reading, Word
from hafiza.text.lexicon import Kind, Lexicon

_PAST = ("-ed", "-en")
# "I need to renew it, how?" asks no more than "How do I renew it?".
_WISHES = frozenset({"want", "must", "can"})
OPTIONAL_QUESTION_WORDS = frozenset({"what", "how_much"})
_IDENTIFYING = frozenset({"what", "who", "who_or_when"})


def agree(words: Sequence[Word], asked: Reading, stored: Reading, known: Lexicon) -> bool:
    """Whether the questions say the same. `words` are the asked words, with lists put in the stored order."""
    differing = asked.terms ^ stored.terms
    if differing and not (
        differing <= OPTIONAL_QUESTION_WORDS and _needs_no_question_word(asked, stored, known)
    ):
        return False
    mine = _essential(words, asked, stored, known)
    theirs = _essential(stored.words, stored, asked, known)
    if sorted([word.term for word in mine]) != sorted([word.term for word in theirs]):
        return False
    how_to = "how" in asked.terms
    if _differ_in_owner(asked, stored, known):
        return False
    if not known.free_order and _differ_in_mood(asked, stored):
        return False
    if known.plural and _differ_in_number(
        mine, theirs, how_to or (asked.inverted and stored.inverted), known.plural
    ):
        return False
    if not _IDENTIFYING.isdisjoint(asked.terms) and not _identify_alike(mine, theirs, asked, stored):
        return False
    if asked.objects and stored.objects and asked.objects != stored.objects:
        return False
    objects = asked.objects | stored.objects if how_to else asked.objects & stored.objects
    return says_the_same(mine, theirs, Freedom(how_to, known.free_order, objects))


def _needs_no_question_word(asked: Reading, stored: Reading, known: Lexicon) -> bool:
    """A bare noun phrase asks "what is", and of a price "what" asks "how much"."""
    unasked = [reading for reading in (asked, stored) if Kind.QUESTION not in reading.kinds.values()]
    if any(one.has_verb or len(one.terms) < 2 or Kind.LIGHT in one.kinds.values() for one in unasked):
        return False
    # A word that may also be a negation cannot be left out.
    if unasked and any(word.typed in known.asks_before_noun for word in asked.words + stored.words):
        return False
    differing = asked.terms ^ stored.terms
    if unasked and differing == {"what"}:
        return True
    # "What is a sunk cost?" asks for a definition.
    indefinite = "a" in (*asked.articles.values(), *stored.articles.values())
    return not indefinite and not known.amounts.isdisjoint(asked.terms)


def _essential(words: Sequence[Word], reading: Reading, other: Reading, known: Lexicon) -> list[Word]:
    """The words, less those that only a way of framing the question brought in."""
    asks_how, asks_advice = "how" in reading.terms, "what_to_do" in reading.terms
    kept: list[Word] = []
    # A pronoun may stand for a topic that this question alone has put first: "My visa: how do I renew it?".
    may_resume = other.words[0].kind is Kind.QUESTION and other.mine <= reading.mine and not words[0].marker
    after_topic = False
    for at, word in enumerate(words):
        term = word.term
        if word.kind is Kind.QUESTION:
            after_topic = may_resume and any(earlier.kind is not Kind.LIGHT for earlier in kept[-1:])
        if word.kind is Kind.LIGHT and not word.marker:
            perfect = term == "have" and at + 1 < len(words) and words[at + 1].term in _PAST
            wish = asks_how and term in _WISHES and not reading.negated
            if perfect or wish or (after_topic and term in known.resumptive):
                continue
        if word.kind is not Kind.QUESTION or term in other.terms or word.marker:
            # "I forgot it, what do I do?" is "What do I do if I forgot it?".
            kept.append(replace(word, marker="") if asks_advice and word.marker == "if" else word)
    return kept


def _differ_in_owner(asked: Reading, stored: Reading, known: Lexicon) -> bool:
    """To reset my password is to reset a password, but "what is my IP" is not "what is an IP".

    Nor is getting my loan, or the loan, getting a loan; nor is sending to my account sending to an account.
    """
    acquires = not known.acquiring.isdisjoint(asked.terms)
    if asked.mine == stored.mine:
        return acquires and _differ_in_articles(asked, stored)
    return acquires or "how" not in asked.terms or asked.mine | stored.mine != {""}


def _differ_in_articles(asked: Reading, stored: Reading) -> bool:
    return any(stored.articles.get(term, article) != article for term, article in asked.articles.items())


def _differ_in_mood(asked: Reading, stored: Reading) -> bool:
    """A question is no statement or order: "Is it closed?" and "It is closed"."""
    if asked.inverted == stored.inverted or Kind.QUESTION in (*asked.kinds.values(), *stored.kinds.values()):
        return False
    return "?" not in (stored if asked.inverted else asked).question


def _differ_in_number(mine: list[Word], theirs: list[Word], general: bool, ending: str) -> bool:
    """One or many matters in a name (Adams), and in what is asked for: "the tallest buildings", "a joke"."""
    typed = {word.term: word for word in theirs}
    for word in mine:
        twin = typed[word.term]
        if word.typed == twin.typed or word.kind not in (Kind.PLAIN, Kind.NAME):
            continue
        plurals = [one.typed.lower().endswith(ending) and "'" not in one.typed for one in (word, twin)]
        if plurals[0] != plurals[1] and (not general or Kind.NAME in (word.kind, twin.kind)):
            return True
    return False


def _identify_alike(mine: list[Word], theirs: list[Word], asked: Reading, stored: Reading) -> bool:
    """Who and what stand for a thing, so articles and object marks matter: "who is a king", "the king"."""
    if _differ_in_articles(asked, stored):
        return False
    return asked.objects == stored.objects or [word.term for word in mine] == [word.term for word in theirs]
