"""What the user may override about reading. `fitline.options` declares each option."""

from typing import Any

from fitline.options import ReadingOptions, declared, record_of
from fitline.request.printing import flag_of

_DECLARED = declared(ReadingOptions)
_Record: Any = record_of(_DECLARED)


class ReadOptions(_Record):
    """The checked value of every reading option, as an attribute."""

    def __init__(self, **given: Any) -> None:
        checked = {name: _DECLARED[name].checked(name, value) for name, value in given.items()}
        super().__init__(**checked)


def override(name: str, value: object) -> str:
    """An option as both Python and the command line spell it."""
    flag = flag_of(name, value)
    typed = flag if isinstance(value, bool) else f"{flag} {value!r}"
    return f"{name}={value!r} ({typed})"
