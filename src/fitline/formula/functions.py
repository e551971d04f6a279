"""The functions that a formula may call, and the settings that each takes."""

from itertools import pairwise
from typing import Any

from fitline.wording import did_you_mean

ELEMENTWISE = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs")
BASES = ("poly", "ns", "bs")  # each makes several columns
SUMMARIES = ("mean", "sd", "std", "var", "median", "min", "max", "sum")
MAX_BASIS = 200  # columns

# Each function's settings in positional order, with their defaults.
FUNCTIONS: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("I", *ELEMENTWISE, "center", "scale", "offset", "row")},
    "poly": {"degree": 1, "raw": False},
    "ns": {"df": None, "knots": None},
    "bs": {"df": None, "knots": None, "degree": 3},
    "C": {"coding": "treatment", "baseline": None, "levels": None},
}
_SYNONYMS = {"ref": "baseline", "reference": "baseline", "base": "baseline", "contrast": "coding"}
BASELINE_WORDS = ("baseline", "base", "ref", "reference", "omit")  # as in Treatment(reference="b")


def settings_of(
    function: str, given: list[tuple[str, Any]], strict: bool = True
) -> tuple[tuple[str, Any], ...]:
    """Every setting of a call, from its (keyword or '', value) pairs. Raises ValueError.

    With `strict`, no setting may be lost to another.
    """
    defaults, chosen = FUNCTIONS[function], dict[str, Any]()
    if len(given) > len(defaults):
        takes = f"only the settings {', '.join(defaults)}" if defaults else "no settings"
        raise ValueError(f"`{function}` takes one expression and {takes}.")
    if strict and any(before and not after for (before, _), (after, _) in pairwise(given)):
        raise ValueError(f"In `{function}`, an argument after a named one needs its name too.")
    for (keyword, value), positional in zip(given, defaults, strict=False):
        name = _SYNONYMS.get(keyword, keyword) or positional
        if name not in defaults:
            raise ValueError(f"`{function}` has no setting `{name}`.{did_you_mean(name, defaults)}")
        new = value if name == "coding" and isinstance(value, dict) else {name: value}
        if strict:
            new = {key: each for key, each in new.items() if each is not None}
            for twice in sorted(new.keys() & chosen.keys()):
                raise ValueError(
                    f"`{function}` is given `{twice}` twice. Its arguments are the expression, "
                    f"then {', '.join(defaults)}."
                )
        chosen |= new
    settings = {name: _checked(name, value) for name, value in (defaults | chosen).items()}
    if strict and settings.get("df") and settings["knots"]:
        implied = len(settings["knots"]) + settings.get("degree", 1)
        if implied != settings["df"]:
            raise ValueError(
                f"These knots make df {implied}, not {settings['df']}. Give df or knots, not both."
            )
    return tuple(settings.items())


def _checked(name: str, value: Any) -> Any:
    if value is None:
        return None
    items = value if isinstance(value, tuple) else (value,)
    if name in ("degree", "df"):
        if type(value) is float and value.is_integer() and 1 <= value <= MAX_BASIS:
            return int(value)
        if type(value) is int and value <= MAX_BASIS:
            return value
        raise ValueError(f"`{name}` must be a whole number from 1 to {MAX_BASIS}.")
    if name == "knots":
        if len(items) <= MAX_BASIS and all(type(item) is float for item in items):
            return tuple(sorted(items))
        raise ValueError(f"`knots` must be a list of at most {MAX_BASIS} numbers.")
    if name == "raw":
        if isinstance(value, bool) or value in ("T", "F"):
            return value in (True, "T")
        raise ValueError("`raw` must be True or False.")
    if name == "coding":
        if (coding := str(value).lower().removeprefix("contr.")) in ("treatment", "sum"):
            return coding
        raise ValueError('The coding must be "treatment" or "sum". Choose a level with baseline=.')
    if isinstance(value, dict) or (name == "baseline" and isinstance(value, tuple)):
        raise ValueError(f"`{name}` must name {'levels' if name == 'levels' else 'one level'}.")
    return items if name == "levels" else value
