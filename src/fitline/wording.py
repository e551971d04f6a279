"""Names, counts and numbers as they read best inside a sentence."""

import math
from collections.abc import Iterable
from itertools import islice

MOST_COMPARED = 5_000  # choices, since each takes time to compare with a word


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence offering the nearest choice, with a leading space; empty if none is near."""
    from difflib import get_close_matches

    by_lowercase = {choice.lower(): choice for choice in islice(choices, MOST_COMPARED)}
    nearest = get_close_matches(word.lower(), by_lowercase, n=1)
    return f" Did you mean `{by_lowercase[nearest[0]]}`?" if nearest else ""


def listed(items: Iterable[object], word: str = "and", most: int = 6, total: int = 0) -> str:
    """'a, b and c', cut to `most` items. `total` counts them when only the first are given."""
    texts = [str(item) for item in items]
    shown = texts if max(total, len(texts)) == most + 1 else texts[:most]  # not "and 1 more"
    if (hidden := max(total, len(texts)) - len(shown)) > 0:
        shown.append(f"{hidden:,} more")
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def quoted(names: Iterable[object], word: str = "and", most: int = 6) -> str:
    return listed((f"`{name}`" for name in names), word, most)


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def figure(value: float, digits: int = 2) -> str:
    """At least `digits` significant digits, with no exponent unless it is huge or tiny."""
    if 10**digits <= abs(float(f"{value:.{digits}g}")) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def figures_apart(first: float, second: float) -> tuple[str, str]:
    """Both, with enough digits to show how they differ."""
    gap = abs(first - second) / (max(abs(first), abs(second)) or 1)
    digits = min(2 + int(-math.log10(gap) + 0.5), 6) if gap > 0 else 3
    return figure(first, digits), figure(second, digits)


def percent(share: float) -> str:
    return "over 99%" if share >= 0.995 else f"{share:.0%}"


def chance(p: float) -> str:
    return "p < 1e-12" if p < 1e-12 else f"p = {min(p, 1):.1g}"
