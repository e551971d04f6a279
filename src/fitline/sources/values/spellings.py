"""Which labels are one word typed in several ways: in letter case, width, spacing or full stops."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from fitline.sources.table import Spellings

_OTHER_WIDTH = re.compile("[\uff00-\uffef]+")
_GAP = re.compile(r"(?<=[^\W\d])\.|[\s.]+(?![\s.]*\d)|(?<!\d)\s+")  # not within a number
_LETTER = re.compile(r"[^\W\d_]")
_ALLELES = re.compile(r"(?:([a-z])\1/?)+")
_SYLLABLE = re.compile(r"[b-df-hj-np-tv-z][aeiou][b-df-hj-np-tv-z]")
_SHORT_WORDS = re.compile(
    "no|ok|ja|oui|off|old|one|two|all|any|dry|air|sea|tea|ice|oil|gas|egg|oak|ash|elm|usa"
    "|apr|aug|oct|tue|thu|fri"
)
_RANDOM = re.compile(r"[A-Za-z]\d+[A-Za-z]|\d[A-Za-z]+\d|[a-z][A-Z]+[a-z]{1,2}[A-Z]|[a-z][A-Z]{2}$")


@lru_cache(maxsize=1 << 15)
def word_of(label: str) -> str:
    """What all spellings of a label share. A number is only ever itself."""
    return _closed_up(label).lower() if _LETTER.search(label) else label


def _closed_up(label: str) -> str:
    narrow = _OTHER_WIDTH.sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), label)
    return _GAP.sub("", " ".join(narrow.split()))


def may_have_twins(labels: Collection[str]) -> bool:
    """A quick test of all the labels at once, which most columns fail."""
    text = unicodedata.normalize("NFKC", "\0".join(labels)).casefold()
    keys = "".join(text.split()).replace(".", "").split("\0")
    return len(keys) > len(labels) > 0 or len(set(keys)) < len(labels)


def twins_among(labels: Collection[str]) -> list[list[str]]:
    """The sorted spellings of each word that has several."""
    if not may_have_twins(labels):
        return []
    spellings: dict[str, list[str]] = {}
    for label in sorted(labels):
        spellings.setdefault(word_of(label), []).append(label)
    return [twins for twins in spellings.values() if len(twins) > 1]


def are_short_codes(twins: Sequence[str]) -> bool:
    """Whether letter case may be what tells them apart, as in AA and Aa, or mW and MW."""
    if len(set(map(_closed_up, twins))) == 1:
        return False
    word = word_of(twins[0])
    if _SYLLABLE.fullmatch(word) or _SHORT_WORDS.fullmatch(word):
        return not all(twin.islower() or twin.isupper() or twin.istitle() for twin in twins)
    return len(_LETTER.findall(word)) <= 3 or bool(_ALLELES.fullmatch(word))


def are_short_names(groups: Iterable[Sequence[str]], levels: Collection[str]) -> bool:
    """Whether what could be codes are three letters among many longer words, as Amy is in names."""
    doubtful = [word_of(twins[0]) for twins in groups if are_short_codes(twins)]
    longer = sum(len(level) > 4 for level in levels)
    are_names = all(len(word) == 3 and word.isalpha() for word in doubtful)
    return bool(doubtful) and are_names and longer > max(10, len(levels) / 2)


def are_slips(groups: Iterable[Sequence[str]], rows: Mapping[str | None, int]) -> bool:
    """Whether what could be codes are single letters, mistyped in one row beside ten or more."""
    doubtful = [twins for twins in groups if are_short_codes(twins)]
    counts = [sorted(rows[twin] for twin in twins) for twins in doubtful]
    are_letters = all(len(word_of(twins[0])) == 1 for twins in doubtful)
    return bool(doubtful) and are_letters and all(sum(n[:-1]) == 1 and n[-1] >= 10 for n in counts)


def looks_random(label: str) -> bool:
    """Whether digits and letters, or the two cases, alternate as they do in a hash."""
    return " " not in label and bool(_RANDOM.search(label))


def are_one_level(twins: Sequence[str], rule: Spellings) -> bool:
    if rule == "keep":
        return False
    return rule == "merge" if are_short_codes(twins) else not any(map(looks_random, twins))


def respelled(labels: Collection[str], known: Collection[str], rule: Spellings) -> list[str]:
    """Each label as it is spelled among the `known` levels, if it is one of them."""
    exact = set(known)
    if rule == "keep" or not may_have_twins(exact.union(labels)):
        return list(labels)
    spellings: dict[str, list[str]] = {}
    for level in exact:
        spellings.setdefault(word_of(level), []).append(level)

    def level_of(label: str) -> str:
        twins = spellings.get(word_of(label), [])
        return twins[0] if len(twins) == 1 and are_one_level([label, *twins], rule) else label

    return [label if label in exact else level_of(label) for label in labels]
