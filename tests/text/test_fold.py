import pytest
from hypothesis import given
from hypothesis import strategies as st

from hafiza.text.fold import fold, fold_for_search, tidy


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("إِلَى الْمَدْرَسَةِ", "الي المدرسه"),
        ("مـــرحبا", "مرحبا"),
        ("كيف", "کیف"),
        ("۱۲٫۵ و ٣٤", "12.5 و 34"),
        ("ﻻ", "لا"),
        ("\u200fنعم\u200e", "نعم"),
        ("It’s ＯＫ", "it's ok"),
    ],
)
def test_ways_of_typing_one_text_fold_alike(one, other):
    assert fold(one) == fold(other)


def test_tidy_keeps_letters_case_and_half_spaces():
    assert tidy("Émile أَحمد می\u200cرود؟") == "Émile أحمد می\u200cرود?"


@given(st.text(st.characters(min_codepoint=0x600, max_codepoint=0x6FF)))
def test_folding_twice_changes_nothing(text):
    assert fold(fold(text)) == fold(text)


def test_long_text_folds_as_its_words_do():
    word = "ﻻ آب cafe\u0301 "
    assert fold(word * 300) == fold(word) * 300


@pytest.mark.parametrize(
    "spellings",
    [("میتوانم", "می‌توانم", "می توانم"), ("ليلى", "لیلی"), ("$49", "$٤٩", "$ ۴۹"), ("Sara", "SARA")],
)
def test_a_search_finds_every_spelling(spellings):
    assert len({fold_for_search(spelling) for spelling in spellings}) == 1
