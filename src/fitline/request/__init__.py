"""What the user asked for. It is checked once, saved with a model, and printed in remedies."""

from dataclasses import dataclass, field, replace
from typing import Any

from fitline.exceptions import FitlineError
from fitline.frozen import FrozenDict
from fitline.methods import method_named
from fitline.options import ERRORS, MODELLING, NEWEY_WEST, READING, RUNNING, Options
from fitline.request import printing
from fitline.request.change import Change
from fitline.request.redaction import redacted
from fitline.request.repairs import RepairLog
from fitline.request.selection import Selection
from fitline.request.validation import checked, require_known

__all__ = ["ERRORS", "NEWEY_WEST", "READING", "RUNNING", "Change", "Options", "Request"]

DEFAULTS = {name: option.default for name, option in MODELLING.items()}
_NO_OPTIONS = Options()


@dataclass(frozen=True)
class Request:
    method: str
    formula: str
    options: Options = _NO_OPTIONS
    reading: dict[str, Any] = field(default_factory=dict)
    path: str | None = (
        None  # of the data, as typed but for any secret, if it is a file or an address
    )
    from_command_line: bool = False
    repairs: RepairLog | None = field(default=None, compare=False)  # if `repair` chose it
    selection: Selection | None = field(default=None, compare=False)  # if `select` chose it

    def __post_init__(self) -> None:
        object.__setattr__(self, "reading", FrozenDict(self.reading))
        object.__setattr__(self, "path", self.path and redacted(self.path))

    def changed(
        self, formula: str | None = None, method: str | None = None, **new: Any
    ) -> "Request":
        """This request with some parts replaced. Options that a new method lacks are dropped."""
        chosen = method_named(method or self.method)
        require_known(new, chosen.keywords, chosen.name)
        options = {name: value for name, value in self.given().items() if name in chosen.keywords}
        reading = dict(self.reading)
        for name, value in new.items():
            if name in READING:
                reading[name] = value  # as it was typed: the reader checks it
            elif name in MODELLING:
                options[name] = checked(name, value)
        return Request(
            chosen.name,
            self.formula if formula is None else formula,
            Options(**options),
            {name: value for name, value in reading.items() if value is not None},
            self.path,
            self.from_command_line,
        )

    def with_errors(self, **new: Any) -> "Request":
        """This request with its standard errors chosen afresh, on the same clusters and times."""
        require_known(new, ERRORS, "with_se")
        kept = ("cluster", "time", "unit")
        blank = {name: DEFAULTS[name] for name in ERRORS if name not in kept}
        changed = replace(self, options=replace(self.options, **blank)).changed(**new)
        return replace(changed, repairs=self.repairs, selection=self.selection)

    def require_unselected(self, name: str) -> None:
        """Refuses a method that gives p-values, if a search chose the terms."""
        if self.selection:
            raise FitlineError(
                f"`{name}` gives p-values, which the search for these terms would make false. To "
                "have them all the same, use refit(), or fit the chosen formula."
            )

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = vars(self.options)
        return {name: values[name] for name, default in DEFAULTS.items() if values[name] != default}

    def command(self) -> str:
        """The shell command that makes this request."""
        return printing.as_command(self)

    def call(self) -> str:
        """The Python call that makes this request, on `data` unless the data is a file."""
        return printing.as_call(self)

    def remedy(self, formula: str | None = None, method: str | None = None, **new: Any) -> Change:
        """What to run next to get this request with some parts replaced, in the user's language."""
        if self.from_command_line:
            text = self.changed(formula, method, **new).command()
        else:
            text = printing.as_refit(formula, method, new)
        return Change(text, formula, method, new)
