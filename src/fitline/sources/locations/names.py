"""What a file's name and folders say: its format, its place in order, and its partition."""

import re
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

SUFFIXES = {
    "csv": (".csv", ".tsv", ".tab", ".psv"),
    "json": (".json", ".jsonl", ".ndjson"),
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".feather", ".ipc", ".arrows"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "stata": (".dta",),
    "spss": (".sav", ".zsav", ".por"),
    "sas": (".sas7bdat", ".xpt"),
}
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
# Hidden files, and what Excel, Spark and macOS leave beside the data.
INCIDENTAL = (".", "~$", "_SUCCESS", "_metadata", "_common_metadata", "_temporary", "__MACOSX")


def suffix_of(name: str) -> str:
    """The suffix that is left when those of compression are taken off."""
    suffixes = [suffix.lower() for suffix in PurePath(name).suffixes]
    return next((suffix for suffix in reversed(suffixes) if suffix not in COMPRESSED_SUFFIXES), "")


def format_named(name: str) -> str | None:
    suffix = suffix_of(name)
    return next((kind for kind in SUFFIXES if suffix in SUFFIXES[kind]), None)


def is_incidental(path: str) -> bool:
    return any(part.startswith(INCIDENTAL) for part in PurePath(path).parts)


def natural_order(path: str) -> list[Any]:
    """A key that sorts part.2 before part.10."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", path))]


def partition_of(path: str) -> dict[str, str | None]:
    """The columns that folders like year=2024 stand for."""
    pairs = (folder.split("=", 1) for folder in PurePath(path).parts[:-1] if "=" in folder)
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }
