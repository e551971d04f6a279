"""JSON Lines, a chunk at a time, and a JSON array of objects, whole."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

from fitline.exceptions import DataError
from fitline.sources.memory import read_piece
from fitline.sources.paths import File
from fitline.sources.pieces import Origin, Piece
from fitline.sources.readers.text import text_chunks
from fitline.sources.request import ColumnRequest


def json_pieces(file: File, request: ColumnRequest) -> Iterator[Piece]:
    origin = Origin(file.name)
    with file.open() as stream:
        chunks = text_chunks(stream, origin, file.encoding or request.options.encoding)
        first = next(chunks, b"")
        if not first.strip():
            raise DataError(f"{file.name} is empty.")
        if first.lstrip().startswith(b"["):
            rows = _parsed(first + b"".join(chunks), file.name, 0)
            if not all(isinstance(row, dict) for row in rows):
                raise DataError(f"{file.name} must be an array of objects, one for each row.")
            yield read_piece(rows, origin, request)
            return
        before = 0
        for chunk in chain([first], chunks):
            lines = chunk.split(b"\n")[:-1]
            rows = [
                _row(line, file.name, at) for at, line in enumerate(lines, before) if line.strip()
            ]
            before += len(lines)
            yield read_piece(rows, Origin(file.name, notes=origin.notes), request)


def _row(line: bytes, name: str, before: int) -> dict[str, Any]:
    row = _parsed(line, name, before)
    if not isinstance(row, dict):
        raise DataError(f"Line {before + 1} of {name} is not a JSON object.")
    return row


def _parsed(text: bytes, name: str, before: int) -> Any:
    try:
        return json.loads(text.decode())
    except json.JSONDecodeError as error:
        raise DataError(
            f"Line {before + error.lineno} of {name} is not valid JSON ({error.msg}, at character "
            f"{error.colno}). The file must hold one object a line, or one array of objects."
        ) from None
