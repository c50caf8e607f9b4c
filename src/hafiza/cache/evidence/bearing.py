"""Whether something that a person said earlier bears on their question."""

from hafiza.cache.evidence.assessment import Objection
from hafiza.cache.evidence.contexts import ContextRecord
from hafiza.cache.evidence.personal import Personal, is_question, sentences
from hafiza.cache.evidence.questions import hashed, terms_of
from hafiza.core.bounded import BoundedDict
from hafiza.core.int8 import Floats
from hafiza.embedding.checked import CheckedEmbedder

# On the calibrated scale, where unrelated texts are near 0 and a rewording near 0.8.
_FAINTLY_RELATED, _RELATED = 0.15, 0.36
_MOST_EMBEDDED = 12
_KEPT_VECTORS = 4096
_BEARS = Objection("personal", "Something that was said earlier may bear on this question.")


def in_doubt(personal: Personal, record: ContextRecord) -> dict[str, float]:
    """The sentences that may bear on a question, each with the similarity at which it is taken to.

    A statement that was harmless before other questions may still bear on this one: an allergy, on a meal.
    """
    found = {}
    for sentence in sentences(personal):
        terms, asks = terms_of(sentence), is_question(sentence)
        if sum(not record.is_harmless(term) for term in terms) > len(terms) * (2 / 3 if asks else 1 / 4):
            found[sentence] = _RELATED if asks else _FAINTLY_RELATED
        elif not asks:
            found[sentence] = _RELATED
    return found


class Bearing:
    def __init__(self, embedder: CheckedEmbedder) -> None:
        self._embedder = embedder
        self._vectors: BoundedDict[tuple[int, int], Floats] = BoundedDict(_KEPT_VECTORS)

    def remember(self, text: str, vector: Floats) -> None:
        """A question is among what was said by the next turn."""
        self._vectors.put(_key(text), vector)

    def objection(self, said: dict[str, float], vector: Floats) -> Objection | None:
        """Raises `ModelError` if the embedder fails."""
        vectors = {text: self._vectors.get(_key(text)) for text in said}
        new = [text for text, known in vectors.items() if known is None]
        if some := new[:_MOST_EMBEDDED]:
            for text, made in zip(some, self._embedder.embed(some), strict=True):
                vectors[text] = made
                self.remember(text, made)
        cosine = self._embedder.calibration().cosine
        bears = any(one is None or one @ vector > cosine(said[text]) for text, one in vectors.items())
        return _BEARS if bears else None


def _key(text: str) -> tuple[int, int]:
    return hashed(text.strip()), hash(text.strip())
