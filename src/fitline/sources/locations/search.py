"""The files that a path, glob or folder stands for, on this machine or in a store."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

from fitline.exceptions import DataError
from fitline.request.redaction import redacted
from fitline.sources.locations.names import format_named, is_incidental, natural_order
from fitline.wording import did_you_mean, listed


class Found(NamedTuple):
    path: str
    tail: str  # the end of the path, in which folders like year=2024 are columns


class Listing(Protocol):
    def is_folder(self, path: str) -> bool: ...

    def exists(self, path: str) -> bool: ...

    def below(self, folder: str) -> Iterable[str]:
        """Every file at any depth. Each path starts with `folder`."""

    def matching(self, pattern: str) -> Iterable[str]: ...

    def beside(self, path: str) -> list[str]:
        """The names that a misspelt path may have meant."""


class LocalListing:
    """Not fsspec's, whose import would add a tenth of a second to every small fit."""

    is_folder = staticmethod(os.path.isdir)
    exists = staticmethod(os.path.exists)

    def below(self, folder: str) -> Iterable[str]:
        def refuse(error: OSError) -> None:
            if not is_incidental(error.filename.removeprefix(folder)):
                raise DataError(f"{error.filename} cannot be listed: {error.strerror}.")

        for parent, _, names in os.walk(folder, onerror=refuse):
            yield from filter(os.path.isfile, (os.path.join(parent, name) for name in names))

    def matching(self, pattern: str) -> Iterable[str]:
        return filter(os.path.exists, glob.glob(pattern, recursive=True))

    def beside(self, path: str) -> list[str]:
        folder = Path(path).parent
        return os.listdir(folder) if os.access(folder, os.R_OK) and folder.is_dir() else []


def search(listing: Listing, path: str, typed: str) -> list[Found]:
    """The files in natural order. `typed` is the path or URL as the user gave it."""
    if listing.is_folder(path):
        files = _folder_files(listing, path, typed)
        return [Found(file, file.removeprefix(path)) for file in files]
    if listing.exists(path):
        return [Found(path, "")]
    if not glob.has_magic(path):
        hint = did_you_mean(os.path.basename(path), listing.beside(path))
        raise DataError(f"There is no file {redacted(typed)}.{hint}")
    readings = dict.fromkeys([path.replace("[", "[[]"), path])  # brackets are first taken as typed
    matches = next(filter(None, (set(listing.matching(each)) for each in readings)), set())
    # What is incidental counts only if the pattern spells it out.
    spelt = set(Path(path).parts)
    matches = {
        match for match in matches if not any(map(is_incidental, set(Path(match).parts) - spelt))
    }
    folders = sorted(filter(listing.is_folder, matches), key=natural_order)
    files = sorted(matches.difference(folders), key=natural_order)
    if not files:
        files = [file for folder in folders for file in _folder_files(listing, folder, folder)]
    if not files:
        raise DataError(f"No file matches {redacted(typed)}.")
    return [Found(file, file) for file in dict.fromkeys(files)]


def _folder_files(listing: Listing, folder: str, typed: str) -> list[str]:
    """The data files in a folder and below it, which must all be of one format."""
    by_format: dict[str, list[str]] = {}
    for path in sorted(listing.below(folder), key=natural_order):
        if not is_incidental(path.removeprefix(folder)) and (kind := format_named(path)):
            by_format.setdefault(kind, []).append(path)
    if len(by_format) != 1:
        examples = listed(os.path.basename(paths[0]) for paths in by_format.values())
        holds = f"files of several formats, such as {examples}" if by_format else "no data files"
        raise DataError(
            f"The folder {redacted(typed)} holds {holds}. Choose with a pattern, like *.csv."
        )
    return next(iter(by_format.values()))
