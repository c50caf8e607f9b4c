import numpy as np
import pytest

import hafiza
from hafiza.embedding.conversion import convert
from hafiza.embedding.embedders import open_embedder
from hafiza.embedding.encoder import Encoder
from hafiza.embedding.hub import Snapshot
from hafiza.embedding.local import DEFAULT_CHECKSUMS, DEFAULT_EMBEDDER, DEFAULT_REVISION
from tests import fakes

BERT, WITH_ONNX = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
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
    english, arabic, persian, unrelated = default.calibration().similarity(vectors @ vectors[0])
    assert english == pytest.approx(1)
    assert min(arabic, persian) > 0.5 > 0.3 > unrelated


def test_int8_agrees_with_fp32(default, tmp_path):
    source = Snapshot(DEFAULT_EMBEDDER, DEFAULT_REVISION, DEFAULT_CHECKSUMS)
    convert(source.folder, tmp_path, fetch=source.fetch, quantize=False)
    texts = [*QUESTIONS, " ".join(QUESTIONS * 2)]  # the last reaches past the local attention
    precise = np.array(list(map(Encoder(tmp_path).encode, texts)))
    cosines = (default.embed(texts) * precise).sum(axis=1) / np.linalg.norm(precise, axis=1)
    assert cosines.min() > 0.99


def test_a_converted_bert_model_agrees_with_the_same_model_run_from_its_own_onnx_file():
    converted, published = open_embedder(BERT), open_embedder(WITH_ONNX)
    texts = [QUESTIONS[0], QUESTIONS[3], QUESTIONS[-1]]
    assert (converted.embed(texts) * published.embed(texts)).sum(axis=1).min() > 0.98
    assert not (published.folder() / "words.npy").exists()


def test_a_model_is_given_the_prefixes_that_it_declares(tmp_path, monkeypatch):
    source = Snapshot(BERT)
    for file in ("tokenizer.json", "model.safetensors"):
        source.fetch(file)
    plain = open_embedder(BERT).embed(["ask: the fee", "tell: the fee"])
    folder = tmp_path / "model"
    folder.mkdir()
    for file in source.folder.iterdir():
        if file.name != "config_sentence_transformers.json":
            (folder / file.name).symlink_to(file.resolve())
    prompts = '{"prompts": {"query": "ask: ", "document": "tell: "}}'
    (folder / "config_sentence_transformers.json").write_text(prompts)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    embedder = open_embedder(folder)
    assert np.allclose([*embedder.embed(["the fee"]), *embedder.embed_passages(["the fee"])], plain)


def test_weights_other_than_the_pinned_ones_are_refused():
    source = Snapshot(BERT, None, {"model.safetensors": "0" * 64})
    with pytest.raises(hafiza.ModelError, match="pinned revision"):
        source.fetch("model.safetensors")


@pytest.mark.parametrize("spec", [None, BERT])
def test_similarities_have_one_scale_whatever_the_model(spec):
    embedder = open_embedder(spec)
    calibration = embedder.calibration()
    asked, reworded, other = embedder.embed(
        ["How can I close my account?", "I want to shut down my account", "Is it going to snow in Oslo?"]
    )
    assert abs(calibration.similarity(asked @ other)) < 0.25
    assert 0.6 < calibration.similarity(asked @ reworded) < 0.95
    assert calibration.similarity(1.0) == pytest.approx(1)
    for level in (-0.2, 0.3, 0.9):
        assert calibration.similarity(calibration.cosine(level)) == pytest.approx(level)


def test_a_function_is_calibrated_in_two_calls_and_only_once():
    calls = []
    embedder = open_embedder(lambda texts: calls.append(texts) or fakes.embed(texts))
    assert calls == []
    assert embedder.calibration() == embedder.calibration()
    assert len(calls) == 2


def test_a_function_that_gives_every_text_one_vector_is_still_calibrated():
    calibration = open_embedder(lambda texts: [[1, 0]] * len(texts)).calibration()
    assert np.isfinite([calibration.similarity(1.0), calibration.relevance(1.0)]).all()


def test_an_object_needs_only_an_identity_and_embed():
    class Plain:
        identity = "plain"
        embed = staticmethod(fakes.embed)

    embedder = open_embedder(Plain())
    assert np.array_equal(embedder.embed(["a fee"]), embedder.embed_passages(["a fee"]))
    assert embedder.is_named and embedder.fits("a fee") and not embedder.fits("a fee" * 500)
    with pytest.raises(hafiza.SettingsError, match="`identity` and `embed`"):
        open_embedder(object())


def test_a_vector_does_not_depend_on_the_texts_beside_it(default):
    assert np.array_equal(default.embed(QUESTIONS)[4], default.embed([QUESTIONS[4]])[0])


def test_any_text_is_embedded_and_one_past_the_window_is_known_to_be(default):
    texts = ["", "\0\ud800 </s>", "word " * 600, "x" * 10**6]
    assert np.isfinite(default.embed(texts)).all()
    assert list(map(default.fits, texts)) == [True, True, False, False]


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


def test_a_table_of_vectors_that_lacks_the_calibration_sentences_still_serves(open_memory):
    stored, asked, text = "How do I reset my password?", "How do I reset my pasword?", "Use the link."
    table = {stored: [1.0, 0.0], asked: [0.96, 0.28], text: [0.8, 0.6]}
    memory = open_memory(embedder=lambda texts: [table[one] for one in texts])
    scope = hafiza.Scope(tenant="default", model="m")
    memory.cache.store(stored, text, scope)
    assert memory.cache.lookup(asked, scope).similarity == pytest.approx(0.96, abs=0.01)
    memory.documents.add("faq.md", text)
    assert memory.documents.search(stored)[0].text == text
