"""Stata, SPSS and SAS files, with their value labels."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fitline.exceptions import DataError
from fitline.sources.options import override
from fitline.sources.paths import File
from fitline.sources.pieces import Origin, Piece
from fitline.sources.request import ColumnRequest
from fitline.sources.table import Coded
from fitline.sources.values.cells import Form, spell
from fitline.sources.values.columns import read_column
from fitline.sources.values.survey import Raw, categorical

READERS = {"stata": "read_dta", "spss": "read_sav", "sas": "read_sas7bdat"}
READERS_BY_SUFFIX = {".por": "read_por", ".xpt": "read_xport"}


def statistical_pieces(file: File, kind: str, request: ColumnRequest) -> Iterator[Piece]:
    try:
        import pyreadstat
    except ImportError:
        raise DataError(
            f'ColumnReading {file.name} needs pyreadstat: run pip install ".[stata]" '
            "in the fitline folder."
        ) from None
    reader = getattr(pyreadstat, READERS_BY_SUFFIX.get(file.suffix, READERS[kind]))

    def read(**options: Any) -> Any:
        if request.options.encoding and file.suffix != ".por":
            options["encoding"] = request.options.encoding
        with file.open() as stream:
            return reader(stream, output_format="dict", **options)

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
        raw = read_column(list(data[header[position]]), name, request)
        labels = value_labels.get(header[position])
        if labels and request.options.value_labels is not False and Form.NUMBER in raw.survey.forms:
            raw = _labelled(raw, labels, name, origin, request)
        columns[name] = raw
    yield Piece.of(origin, len(next(iter(data.values()))), columns)


def _catalog(file: File) -> str | None:
    """SAS keeps value labels in a file of their own."""
    if file.path is None:
        return None
    paths = (file.path.with_suffix(".sas7bcat"), file.path.with_name("formats.sas7bcat"))
    return next((str(path) for path in paths if path.is_file()), None)


def _labelled(
    raw: Raw, labels: Mapping[Any, str], name: str, origin: Origin, request: ColumnRequest
) -> Raw:
    """Levels in the order of their codes if every value has a label; otherwise numbers."""
    values = raw.values
    assert isinstance(values, np.ndarray)
    missing = request.options.missing
    distinct = np.unique(values[~np.isnan(values)]).tolist()
    codes = [code for code in distinct if spell(code) not in missing]
    if not all(code in labels for code in codes):
        if named := [code for code in codes if code in labels]:
            origin.notes.append(
                f"`{name}` is read as numbers, because only some of its values have labels, "
                f"such as {spell(named[-1])} for `{labels[named[-1]]}`."
            )
        return raw
    names = [labels[code] for code in codes]
    if len(set(names)) < len(names):
        names = [f"{labels[code]} ({spell(code)})" for code in codes]
    origin.notes.append(
        f"`{name}` is read as levels, named by its value labels. For its codes, "
        f"pass {override('value_labels', False)}."
    )
    positions = np.where(np.isin(values, codes), np.searchsorted(codes, values), -1)
    return categorical(Coded(positions.astype(np.int32), names), ordered=True)
