"""JSON Lines, a chunk at a time, and a JSON array of objects, whole.

The json module parses both, since Polars refuses the NaN that Python's programs write.
"""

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

_FORM = "The file must hold one object a line, or one array of objects."


def json_pieces(file: File, request: ColumnRequest) -> Iterator[Piece]:
    origin = Origin(file.name)
    with file.open() as stream:
        chunks = text_chunks(stream, origin, file.encoding or request.options.encoding)
        first = next(chunks, b"")
        if not first.strip():
            raise DataError(f"{file.name} is empty.")
        if first.lstrip().startswith(b"["):
            yield read_piece(_objects(first + b"".join(chunks), file.name, 0), origin, request)
            return
        before = 0
        for chunk in chain([first], chunks):
            lines = [line + b"," if line.strip() else line for line in chunk.splitlines()]
            rows = _objects(b"[" + b"\n".join(lines).rstrip()[:-1] + b"]", file.name, before)
            before += len(lines)
            yield read_piece(rows, Origin(file.name, notes=origin.notes), request)


def _objects(array: bytes, name: str, before: int) -> list[dict[str, Any]]:
    try:
        rows = json.loads(array.decode())
    except json.JSONDecodeError as error:
        raise DataError(
            f"Line {before + error.lineno} of {name} is not valid JSON ({error.msg}). {_FORM}"
        ) from None
    for row in rows:
        if not isinstance(row, dict):
            raise DataError(f"{name} has `{json.dumps(row)[:60]}` in place of a row. {_FORM}")
    return rows
