"""One scale for every embedder. Models differ widely in the cosines that they give: some find any two texts
0.7 alike, and others 0.05. A few sentences whose relations are known show where a model's levels are.
"""

import re
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hafiza.core.int8 import Floats
from hafiza.embedding.protocol import Embedder

Cosines = TypeVar("Cosines", float, Floats)

REWORDED = 0.8
ANSWERING = 0.6
# A model that hardly tells the samples apart must not have its noise magnified.
_LEAST_RISE, _MOST_RISE = 0.4, 0.9

# A question, a rewording of it, and a passage that answers it. Each language has three, on other subjects.
_SAMPLES = (
    (
        "How long does delivery take?",
        "When will my parcel get here?",
        "Orders leave the warehouse on the next working day, and reach most addresses in three to five days. "
        "Remote islands are served once a week.",
    ),
    (
        "Who designed the old bridge?",
        "Which architect was behind the old bridge?",
        "The stone bridge over the river was finished in 1566 to plans by a pupil of the court architect. "
        "It stood for four centuries before it was rebuilt.",
    ),
    (
        "Why are the leaves of my lemon tree turning yellow?",
        "what makes lemon tree leaves go yellow",
        "Citrus trees need well-drained soil. Too much water or too little nitrogen makes the foliage pale, "
        "and it drops in winter.",
    ),
    (
        "كيف أغير كلمة المرور؟",
        "ما طريقة تعديل كلمة السر؟",
        "افتح صفحة الإعدادات واختر قسم الأمان، ثم أدخل كلمة السر الحالية والجديدة. "
        "تصلك رسالة تأكيد على بريدك.",
    ),
    (
        "متى تهاجر الطيور إلى الجنوب؟",
        "في أي وقت تبدأ هجرة الطيور جنوبا؟",
        "تغادر أسراب اللقلق أوروبا في أواخر الصيف متجهة إلى أفريقيا، وتعود في الربيع إلى أعشاشها نفسها.",
    ),
    (
        "كم جرعة الدواء المناسبة للأطفال؟",
        "قديش لازم أعطي الطفل من الدوا؟",
        "يعطى من هم دون الثانية عشرة نصف قرص كل ثماني ساعات بعد الطعام. استشر الطبيب إذا استمرت الحمى.",
    ),
    (
        "نرخ سود وام مسکن چقدر است؟",
        "بهرهٔ وام خرید خانه چند درصده؟",
        "تسهیلات خرید خانه با سود هجده درصد و بازپرداخت دوازده ساله داده می شود. "
        "متقاضی باید یک ضامن معرفی کند.",
    ),
    (
        "کدام تیم قهرمان جام شد؟",
        "برندهٔ جام کدوم تیم بود؟",
        "بازی پایانی در ورزشگاه آزادی برگزار شد و میزبان با دو گل در وقت اضافه "
        "برای سومین بار جام را بالای سر برد.",
    ),
    (
        "برنج را چطور دم کنم؟",
        "روش پختن پلو چیست؟",
        "برنج را دو ساعت خیس کنید، ده دقیقه بجوشانید و آبکش کنید. "
        "سپس با کمی روغن روی شعلهٔ کم بگذارید تا بپزد.",
    ),
)
_PER_LANGUAGE = 3
_AFFINITY_OF_A_REWORDING = 0.705
_ARABIC_SCRIPT, _LETTER = re.compile("[ء-ي\u0671-\u06d3]"), re.compile(r"[^\W\d_]")
_ARABIC, _PERSIAN = re.compile("[ةيكىأإ]"), re.compile("[پچژگکی]")


def language_of(text: str) -> int:
    """Whose samples a text is compared with: 1 for Arabic, 2 for Persian, and English's 0 for the rest."""
    if text.isascii() or 3 * len(_ARABIC_SCRIPT.findall(text)) <= len(_LETTER.findall(text)):
        return 0
    return 2 if len(_PERSIAN.findall(text)) > len(_ARABIC.findall(text)) else 1


@dataclass(frozen=True, slots=True)
class Calibration:
    """An embedder's usual cosines: of a question to an unrelated one and to its rewording, and to an
    unrelated passage and one that answers it.
    """

    dimension: int
    unrelated: float
    reworded: float
    unrelated_passage: float
    answering_passage: float
    mean_questions: Floats = field(compare=False, repr=False)
    mean_passages: Floats = field(compare=False, repr=False)

    def similarity(self, cosine: Cosines) -> Cosines:
        """Of two questions: about 0 if unrelated, about 0.8 for a rewording, and 1 for the same text."""
        return _bent(cosine, (self.unrelated, self.reworded), (0, REWORDED))

    def cosine(self, similarity: float) -> float:
        """The cosine of two questions that have this `similarity`."""
        return _bent(similarity, (0, REWORDED), (self.unrelated, self.reworded))

    def relevance(self, cosine: Cosines) -> Cosines:
        """Of a passage to a question: about 0 if unrelated, and about 0.6 if it answers it."""
        return (cosine - self.unrelated_passage) * (
            ANSWERING / (self.answering_passage - self.unrelated_passage)
        )

    def affinity(self, question: Floats, language: int, passages: Floats, languages: NDArray[Any]) -> Floats:
        """Like `relevance`, for deciding whether a passage bears on a question at all.

        Some texts, and some languages, are near to everything. So each vector is measured against how near
        it is to the samples in the other's language.
        """
        usual = ((self.mean_passages @ question)[languages] + passages @ self.mean_questions[language]) / 2
        scale = _AFFINITY_OF_A_REWORDING / (self.reworded - self.unrelated)
        return np.asarray((passages @ question - usual) * scale, np.float32)


def uncalibrated(dimension: int) -> Calibration:
    """Takes cosines as they are."""
    nothing = np.zeros((len(_SAMPLES) // _PER_LANGUAGE, dimension), np.float32)
    return Calibration(dimension, 0, REWORDED, 0, ANSWERING, nothing, nothing)


def calibrate(embedder: Embedder) -> Calibration:
    """It takes two calls, of 18 questions and 9 passages, to an embedder whose vectors have length 1."""
    asked, reworded, answers = zip(*_SAMPLES, strict=True)
    questions, rewordings = np.split(embedder.embed([*asked, *reworded]), 2)
    passages = embedder.embed_passages(answers)
    by_language = (-1, _PER_LANGUAGE, questions.shape[1])
    return Calibration(
        questions.shape[1],
        *_levels(questions @ rewordings.T),
        *_levels(questions @ passages.T),
        ((questions + rewordings) / 2).reshape(by_language).mean(axis=1),
        passages.reshape(by_language).mean(axis=1),
    )


def _levels(cosines: Floats) -> tuple[float, float]:
    """The usual cosines of unrelated and of matching texts, each compared within a language."""
    starts = range(0, len(cosines), _PER_LANGUAGE)
    blocks = np.array([cosines[at : at + _PER_LANGUAGE, at : at + _PER_LANGUAGE] for at in starts])
    matching = np.eye(_PER_LANGUAGE, dtype=np.bool_)
    lows, highs = blocks[:, ~matching].mean(axis=1), blocks[:, matching].mean(axis=1)
    # In a language that a model cannot read, all texts look alike. That says nothing about the others.
    gaps = highs - lows
    read = gaps >= min(gaps.max() / 2, gaps.max())
    low = min(float(lows[read].mean()), 0.999)
    rise = (float(highs[read].mean()) - low) / (1 - low)
    return low, low + (1 - low) * min(max(rise, _LEAST_RISE), _MOST_RISE)


def _bent(x: Cosines, points: tuple[float, float], values: tuple[float, float]) -> Cosines:
    """Two straight lines: through both points, and from the second to (1, 1)."""
    below, above = (values[1] - values[0]) / (points[1] - points[0]), (1 - values[1]) / (1 - points[1])
    past = x - points[1]
    return values[1] + (past - abs(past)) * (below / 2) + (past + abs(past)) * (above / 2)  # type: ignore[return-value]
