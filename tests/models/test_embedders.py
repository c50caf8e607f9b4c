from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download

import hafiza
from hafiza.embedding import bert, encoder
from hafiza.embedding.embedders import DEFAULT_EMBEDDER, open_embedder
from tests import fakes

QUESTIONS = [
    "How do I reset my password?",
    "كيف أعيد تعيين كلمة المرور؟",
    "چطور رمز عبورم را بازنشانی کنم؟",
    "The parcel was left at a neighbour's door and now nobody can find it.",
    "ليش ما وصلتني البطاقة لهلأ؟",
    "مش عارف أحوّل فلوس من الأبلكيشن خالص",
    "وش السالفة مع الرسوم اللي انخصمت أمس",
    "پولم رو کی برمی\u200cگردونین؟",
    "order #A-4815, 2 × 16 kg",
]


@pytest.fixture(scope="module")
def default():
    return open_embedder()


def test_the_default_model_puts_a_question_near_its_translations(default):
    vectors = default.embed(QUESTIONS[:4])
    assert vectors.shape == (4, 384)
    english, arabic, persian, unrelated = vectors @ vectors[0]
    assert english == pytest.approx(1)
    assert min(arabic, persian) > 0.6 > 0.3 > unrelated


def test_int8_agrees_with_fp32(default, tmp_path):
    source = snapshot_download(DEFAULT_EMBEDDER, allow_patterns=encoder.FILES)
    bert.convert(Path(source), tmp_path, quantize=False)
    precise = np.array(list(map(encoder.Encoder(tmp_path).encode, QUESTIONS)))
    cosines = (default.embed(QUESTIONS) * precise).sum(axis=1) / np.linalg.norm(precise, axis=1)
    assert cosines.min() > 0.98


def test_a_vector_does_not_depend_on_the_texts_beside_it(default):
    assert np.array_equal(default.embed(QUESTIONS)[4], default.embed([QUESTIONS[4]])[0])


def test_any_text_is_embedded_and_one_past_the_window_is_known_to_be(default):
    texts = ["", "\0\ud800 </s>", "word " * 200, "x" * 10**6]
    assert np.isfinite(default.embed(texts)).all()
    assert list(map(default.fits, texts)) == [True, True, False, False]


def test_an_endpoint_embeds_in_batches_and_in_order(server):
    embedder = open_embedder("openai:small", base_url=server.url, api_key="key")
    texts = [f"text {number}" for number in range(70)]
    vectors = embedder.embed(texts)
    assert len(server.requests) == 3
    assert np.allclose(vectors[69], embedder.embed(texts[69:])[0])
    assert not np.allclose(vectors[0], vectors[69])
    embedder.close()


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda texts: 1 / 0, "ZeroDivisionError"),
        (lambda texts: [[1, 2]], "one vector for each"),
        (lambda texts: [[1, 2], [1]], "one length"),
        (lambda texts: [[1, 2], [0, 0]], "zeros"),
        (lambda texts: [[1, 2], [1, float("nan")]], "NaN"),
    ],
)
def test_a_callable_that_returns_no_usable_vectors_is_a_model_error(function, cause):
    with pytest.raises(hafiza.ModelError, match=cause):
        open_embedder(function).embed(["a", "b"])


def test_callables_share_an_identity_only_by_name():
    names = [open_embedder(fakes.embed, identity=name).identity for name in (None, None, "a", "a")]
    assert len(set(names)) == 3


def test_a_folder_that_holds_no_model_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with pytest.raises(hafiza.SettingsError, match="does not exist"):
        open_embedder(tmp_path / "absent")
    with pytest.raises(hafiza.ModelError, match=r"config\.json"):
        open_embedder(tmp_path).embed(["a"])
