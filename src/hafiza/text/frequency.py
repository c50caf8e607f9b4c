"""How common words are, on the Zipf scale: 3 is once in a million words, and 6 once in a thousand."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache

from hafiza.text.fold import HALF_SPACE, one_letter_form

_TOP = 9.0
_BANDS_PER_STEP = 100


def _bands(name: str) -> Iterator[tuple[float, list[str]]]:
    """The folded words of each frequency, rarest first."""
    from wordfreq import available_languages, read_cBpack

    size, code = name.split("_")
    # `get_frequency_list` would keep every word as a string for the life of the process.
    bands = read_cBpack(available_languages(size)[code])
    for at in reversed(range(len(bands))):
        band = one_letter_form("\n".join(bands[at]))
        yield _TOP - at / _BANDS_PER_STEP, band.replace(HALF_SPACE, "").split()


@cache
def common_words(code: str) -> dict[str, float]:
    """The frequency of each word of a language that has one of 3 or more."""
    words: dict[str, float] = {}
    for frequency, band in _bands(f"small_{code}"):
        words.update(dict.fromkeys(band, frequency))
    return words


@cache
def _hashed(name: str) -> tuple[Sequence[int], Sequence[float]]:
    """A long list as sorted hashes and their frequencies, in a tenth of the memory of a dict."""
    import numpy as np

    bands = [(level, np.fromiter(map(hash, band), np.int64, len(band))) for level, band in _bands(name)][::-1]
    hashes = np.concatenate([band for _, band in bands])
    levels = np.repeat(np.array([level for level, _ in bands], np.float32), [len(band) for _, band in bands])
    # Stable, so that of the spellings that fold alike the commonest comes first.
    order = hashes.argsort(kind="stable")
    return hashes[order].data, levels[order].data


def frequency_in(name: str, word: str) -> float:
    """A word's frequency in one of wordfreq's lists, such as "large_en"; 0 if it is not there."""
    hashes, levels = _hashed(name)
    at = bisect_left(hashes, hash(word))
    return levels[at] if at < len(hashes) and hashes[at] == hash(word) else 0
