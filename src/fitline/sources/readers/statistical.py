"""Stata, SPSS and SAS files, with their value labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fitline.exceptions import DataError
from fitline.sources.paths import File
from fitline.sources.pieces import Origin, Piece
from fitline.sources.readers.time_formats import read_times
from fitline.sources.request import ColumnRequest
from fitline.sources.values.columns import read_column
from fitline.sources.values.raw import read_texts
from fitline.sources.values.survey import labelled

READERS = {"stata": "read_dta", "spss": "read_sav", "sas": "read_sas7bdat"}
READERS_BY_SUFFIX = {".por": "read_por", ".xpt": "read_xport"}


def statistical_pieces(file: File, kind: str, request: ColumnRequest) -> Iterator[Piece]:
    try:
        import pyreadstat
    except ImportError:
        raise DataError(
            f'Reading {file.name} needs pyreadstat: run pip install ".[stata]" '
            "in the fitline folder."
        ) from None
    reader = getattr(pyreadstat, READERS_BY_SUFFIX.get(file.suffix, READERS[kind]))

    def read(**options: Any) -> Any:
        if request.options.encoding and file.suffix != ".por":
            options["encoding"] = request.options.encoding
        with file.open() as stream:
            return reader(stream, output_format="dict", disable_datetime_conversion=True, **options)

    header = read(metadataonly=True)[1].column_names
    origin = Origin(file.name, header)
    chosen = request.choose(header, file.name, origin.notes)
    data, about = read(usecols=[header[position] for position in chosen.values() or [0]])
    value_labels = about.variable_value_labels
    if kind == "sas" and (catalog := _catalog(file)):
        formats = pyreadstat.read_sas7bcat(catalog, output_format="dict")[1].value_labels
        value_labels = {key: formats.get(name) for key, name in about.variable_to_label.items()}
    columns = {}
    for name, position in chosen.items():
        column = header[position]
        values, labels = list(data[column]), value_labels.get(column)
        if about.readstat_variable_types[column] == "string":
            # Labelled codes keep their spelling, so that 01 finds its label.
            raw = read_texts(values, request) if labels else read_column(values, name, request)
        else:
            numbers = np.array(values, np.float64)
            display = about.original_variable_types[column] or ""
            if times := read_times(numbers, kind, display):
                raw, labels = times, None
            else:
                raw = read_column(values, name, request)
        columns[name] = labelled(raw, labels) if labels else raw
    yield Piece.of(origin, len(next(iter(data.values()))), columns)


def _catalog(file: File) -> str | None:
    """SAS keeps value labels in a file of their own."""
    if file.path is None:
        return None
    paths = (file.path.with_suffix(".sas7bcat"), file.path.with_name("formats.sas7bcat"))
    return next((str(path) for path in paths if path.is_file()), None)
