"""The saved form of what the user asked for."""

from typing import Any

from fitline.methods import METHODS
from fitline.options import MODELLING, READING, Options
from fitline.request import Request
from fitline.request.validation import checked, require_known
from fitline.saving.checkup import SavedRepairLog
from fitline.saving.record import Record
from fitline.sources import ReadOptions

Setting = bool | int | float | str


class SavedRequest(Record):
    """Options go by the keywords that users type. One that is None is left out."""

    method: str
    formula: str
    options: dict[str, Setting | tuple[str, ...]]
    reading: dict[str, Setting | list[Setting]] = {}
    path: str | None = None
    from_command_line: bool = False
    repairs: SavedRepairLog | None = None

    @classmethod
    def of(cls, request: Request) -> "SavedRequest":
        own = METHODS[request.method].keywords  # another method's options would say nothing
        given = vars(request.options).items()
        options = {key: value for key, value in given if key in own and value is not None}
        tidy = ReadOptions(**request.reading)
        reading: dict[str, Any] = {
            key: value if isinstance(value, Setting) else getattr(tidy, key)
            for key, value in request.reading.items()
        }
        return cls(
            method=request.method,
            formula=request.formula,
            options=options,
            reading=reading,
            path=request.path,
            from_command_line=request.from_command_line,
            repairs=SavedRepairLog.of(request.repairs) if request.repairs else None,
        )

    def restored(self) -> Request:
        require_known(self.options, MODELLING, "a saved model")
        require_known(self.reading, READING, "a saved model")
        return Request(
            method=self.method,
            formula=self.formula,
            options=Options(**{key: checked(key, value) for key, value in self.options.items()}),
            reading=self.reading,
            path=self.path,
            from_command_line=self.from_command_line,
            repairs=self.repairs.restored() if self.repairs else None,
        )
