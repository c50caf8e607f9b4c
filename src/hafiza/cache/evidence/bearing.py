"""Whether something that a person said earlier bears on their question, where no record clears it."""

from hafiza.cache.evidence.assessment import Objection
from hafiza.cache.evidence.contexts import ContextRecord
from hafiza.cache.evidence.personal import Personal, is_question, sentences
from hafiza.cache.evidence.questions import hashed, terms_of
from hafiza.core.bounded import BoundedDict
from hafiza.embedding.checked import CheckedEmbedder
from hafiza.embedding.int8 import Floats

# On the calibrated scale, where unrelated texts are near 0 and a rewording near 0.8.
_RELATED = 0.3
_MOST_EMBEDDED = 12
_KEPT_VECTORS = 4096
_BEARS = Objection("personal", "Something that was said earlier may bear on this question.")


def unproven(personal: Personal, record: ContextRecord) -> list[str]:
    """The statements that are not, in the main, made of words known to leave answers unchanged."""
    found = []
    for sentence in sentences(personal):
        terms = terms_of(sentence)
        unknown = sum(not record.is_harmless(term) for term in terms)
        if unknown > len(terms) * (2 / 3 if is_question(sentence) else 1 / 4):
            found.append(sentence)
    return found


class Bearing:
    def __init__(self, embedder: CheckedEmbedder) -> None:
        self._embedder = embedder
        self._vectors: BoundedDict[tuple[int, int], Floats] = BoundedDict(_KEPT_VECTORS)

    def remember(self, text: str, vector: Floats) -> None:
        """A question is among what was said by the next turn."""
        self._vectors.put(_key(text), vector)

    def objection(self, said: list[str], vector: Floats) -> Objection | None:
        """Raises `ModelError` if the embedder fails."""
        vectors = {text: self._vectors.get(_key(text)) for text in said}
        new = [text for text, known in vectors.items() if known is None]
        if some := new[:_MOST_EMBEDDED]:
            for text, made in zip(some, self._embedder.embed(some), strict=True):
                vectors[text] = made
                self.remember(text, made)
        related = self._embedder.calibration().cosine(_RELATED)
        return _BEARS if any(one is None or one @ vector > related for one in vectors.values()) else None


def _key(text: str) -> tuple[int, int]:
    return hashed(text.strip()), hash(text.strip())
