"""The functions that a formula may call, and the settings that each takes."""

from typing import Any

from fitline.errors import did_you_mean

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


def settings_of(function: str, given: list[tuple[str, Any]]) -> tuple[tuple[str, Any], ...]:
    """Every setting of a call, from its (keyword or '', value) pairs. Raises ValueError."""
    settings = dict(FUNCTIONS[function])
    if len(given) > len(settings):
        takes = f"only the settings {', '.join(settings)}" if settings else "no settings"
        raise ValueError(f"`{function}` takes one expression and {takes}.")
    for (keyword, value), positional in zip(given, FUNCTIONS[function], strict=False):
        name = _SYNONYMS.get(keyword, keyword) or positional
        if name not in settings:
            raise ValueError(f"`{function}` has no setting `{name}`.{did_you_mean(name, settings)}")
        settings.update(value if name == "coding" and isinstance(value, dict) else {name: value})
    return tuple((name, _checked(name, value)) for name, value in settings.items())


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
