"""Long names made shorter, keeping the part that tells them apart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from os.path import commonprefix

_LONGEST_WORD = 8  # characters given back so that what is kept starts and ends with whole words
_LEAST_SHARED = 8  # characters worth an ellipsis
_STEM = 12  # characters of a factor's name


def without_middle(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"


def elided(names: Sequence[str], most: int) -> list[str]:
    """Where a factor has a name longer than `most`, its levels lose the wording they all share."""
    short = {}
    for family in _families(names, lambda name: name.partition("[")[0] if "[" in name else ""):
        stem, bracket, _ = family[0].partition("[")
        if bracket and max(map(len, family)) > most:
            levels = _differences([name[len(stem) + 1 :] for name in family])
            for name, level in zip(family, levels, strict=True):
                short[name] = f"{stem}[{level}" + "]" * (name[-1] == "]" and level[-1:] == "…")
    return [short.get(name, name) for name in names]


def distinct(names: Sequence[str], most: int) -> list[str]:
    """Labels of at most `most` characters, which differ if the names do. `most` is over 20."""
    shorter = [_with_short_stem(name, most) for name in elided(names, most)]
    labels = dict(zip(names, shorter, strict=True))
    long = [name for name in names if len(name) > most and "[" not in name]
    for family in _families(long, lambda name: name[: most // 2]):
        labels |= zip(family, _differences(family), strict=True)
    labels = {name: without_middle(label, most) for name, label in labels.items()}
    for family in _families(names, labels.__getitem__):
        labels |= _apart(family, family, most)
    return [labels[name] for name in names]


def _with_short_stem(name: str, most: int) -> str:
    """A level's own name gets the room before its factor's does."""
    stem, bracket, level = name.partition("[")
    room = max(most - len(level) - 1, _STEM)
    return without_middle(stem, room) + bracket + level if bracket else name


def _apart(names: list[str], texts: list[str], most: int) -> dict[str, str]:
    """Each round parts the texts at their first difference, so fewer are alike in the next."""
    cores = dict(zip(names, _differences(texts), strict=True))
    labels = {name: without_middle(core, most) for name, core in cores.items()}
    for family in _families(names, labels.__getitem__):
        if len(family) < len(names):
            labels |= _apart(family, [cores[name] for name in family], most)
    return labels


def _families(names: Iterable[str], key: Callable[[str], str]) -> list[list[str]]:
    """The sets of two or more different names that share a key."""
    found = defaultdict(list)
    for name in dict.fromkeys(names):
        found[key(name)].append(name)
    return [family for family in found.values() if len(family) > 1]


def _differences(texts: list[str]) -> list[str]:
    """Each text with an ellipsis for the start, and for the end, that all of them share."""
    start = _shared(texts)
    end = _shared([text[start:][::-1] for text in texts])
    return ["…" * bool(start) + text[start : len(text) - end] + "…" * bool(end) for text in texts]


def _shared(texts: list[str]) -> int:
    """The length of the texts' common start, less any part of a word; 0 if that is short."""
    common = commonprefix(texts)  # noqa: RUF071 (these are no paths)
    length = len(common)
    while length and len(common) - length < _LONGEST_WORD and common[length - 1].isalnum():
        length -= 1
    return length if length >= _LEAST_SHARED else 0
