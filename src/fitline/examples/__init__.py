"""Small, made-up data sets to learn with.

>>> from fitline import examples, ols
>>> round(ols("price ~ size", examples.path("houses")).coef["size"], 1)
7.6
"""

from contextlib import suppress
from os import PathLike
from pathlib import Path

from fitline.exceptions import FitlineError, one_of

EXAMPLES = {
    "houses": ("houses.csv", "size (hundreds of square feet) and price (thousands) of five houses"),
    "six-houses": ("six-houses.csv", "the same, with a sixth house that is unlike the rest"),
    "wages": ("wages.xlsx", "400 synthetic workers: education, experience and hourly wage"),
}


def path(name: str) -> Path:
    """Where the example "houses", "six-houses" or "wages" is installed."""
    stem = Path(name).stem.replace("_", "-") if isinstance(name, str) else name
    return Path(__file__).with_name(EXAMPLES[one_of("The example", stem, list(EXAMPLES))][0])


def copy(name: str, folder: str | PathLike[str] = ".") -> Path:
    """Copies an example into a folder. It never replaces a file, but accepts an identical one."""
    source = path(name)
    target, content = Path(folder, source.name), source.read_bytes()
    try:
        if not (target.is_file() and target.read_bytes() == content):
            with open(target, "xb") as file:
                file.write(content)
    except FileExistsError:
        raise FitlineError(f"{target} already exists, and differs. Move it first.") from None
    except OSError as problem:
        with suppress(OSError):
            if content.startswith(target.read_bytes()):  # the part that was written
                target.unlink()
        raise FitlineError(f"Cannot write {target}: {problem.strerror or problem}.") from None
    return target
