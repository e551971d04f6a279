"""The files that data is read from, known by identity so that no output replaces one."""

import os
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from fitline.sources.paths import is_open_file, names_paths, paths_of


class _Identity(NamedTuple):
    """A deleted file's inode is given to another, which the size and time then tell apart."""

    device: int
    inode: int
    size: int
    modified: int


@dataclass(frozen=True)
class Inputs:
    """Files as they were when read, and whatever has since taken their names."""

    paths: tuple[str, ...] = ()  # absolute
    identities: frozenset[_Identity] = frozenset()

    @staticmethod
    def of(*sources: Any) -> "Inputs":
        """The files behind paths, globs, folders, lists of them, open files and "-"."""
        places = [place for data in sources for place in _places(data)]
        paths = tuple(os.path.realpath(place) for place in places if isinstance(place, str))
        return Inputs(paths, frozenset(filter(None, map(_identity, places))))

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(self.paths + other.paths, self.identities | other.identities)

    def __contains__(self, path: str | os.PathLike[str]) -> bool:
        identity = _identity(path)
        if identity is None:
            return False
        return identity in self.identities or identity in map(_identity, self.paths)


def _places(data: Any) -> list[str | int]:
    """The paths and file descriptors that `data` stands for. Rows in memory have none."""
    if isinstance(data, str) and data == "-":
        return _places(sys.stdin)
    if isinstance(data, str | os.PathLike):
        return [str(path) for path in paths_of(os.fspath(data))]
    if names_paths(data):
        return [place for item in data for place in _places(item)]
    if is_open_file(data):
        with suppress(AttributeError, OSError, ValueError):  # a stream in memory, or a closed one
            descriptor, name = data.fileno(), getattr(data, "name", None)
            is_named = isinstance(name, str) and _identity(name) == _identity(descriptor)
            return [descriptor, str(name)] if is_named else [descriptor]
    return []


def _identity(place: str | int | os.PathLike[str]) -> _Identity | None:
    """None for what holds no data to lose: a pipe, a terminal, or a name that is free."""
    try:
        status = os.stat(place)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return _Identity(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
