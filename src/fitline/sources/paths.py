"""The files that a path, URL, glob, folder or stream stands for, and their format."""

import io
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from fitline.exceptions import DataError
from fitline.request.redaction import redacted
from fitline.sources.locations.addresses import discreetly, is_url, local_path
from fitline.sources.locations.compression import decompressed
from fitline.sources.locations.names import format_named, partition_of, suffix_of
from fitline.sources.locations.search import Found, LocalListing, search
from fitline.sources.store import append, temporary_file
from fitline.wording import listed

if TYPE_CHECKING:
    from fitline.sources.locations.remote import RemoteFile

SIGNATURES = {
    "parquet": rb"PAR[1E][\x00-\x1f]|PAR1$",
    "arrow": rb"ARROW1\0|\xff\xff\xff\xff",
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "stata": rb"<stata_dta>",
    "spss": rb"\$FL[23]@",
    "json": rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"',
}
COPY_BYTES = 1 << 20


@dataclass(frozen=True)
class File:
    name: str  # as messages call it
    path: Path | None
    spool: IO[bytes] | None = None  # the copy of what can be read only once
    encoding: str | None = None  # of a spool that arrived as text
    partition: dict[str, str | None] = field(default_factory=dict)  # from folders like year=2024
    remote: "RemoteFile | None" = None

    @property
    def suffix(self) -> str:
        return suffix_of(self.name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content, decompressed."""
        with self._stored() as stream, decompressed(stream, self.name) as content:
            yield content

    def _stored(self) -> IO[bytes]:
        if self.remote:
            return self.remote.open()
        try:
            source = self.path if self.spool is None else os.dup(self.spool.fileno())
            assert source is not None
            return open(source, "rb")
        except OSError as error:
            raise DataError(f"{self.name} cannot be opened: {error.strerror}.") from None

    @contextmanager
    def downloaded(self) -> Iterator["File"]:
        """A temporary copy of a remote file, which is known to be whole before a row is read."""
        assert self.remote is not None
        with temporary_file() as spool:
            self.remote.download(spool)
            yield replace(self, spool=spool, remote=None)

    def format(self) -> str:
        """By content where that tells, since a file saved as .xls may be text; else by name."""
        with self.open() as stream:
            start = stream.read(512)
        if not start:
            raise DataError(f"{self.name} is empty.")
        if start.startswith(b"SQLite format 3\0"):
            raise DataError(f"{self.name} is a database. Choose its rows with query= (--query).")
        if start[257:].startswith((b"ustar\0", b"ustar  \0")):
            raise DataError(f"{self.name} is a tar archive. Read it as tar://*.csv::{self.name}.")
        by_content = (kind for kind, pattern in SIGNATURES.items() if re.match(pattern, start))
        by_name = format_named(self.name)
        return next(by_content, by_name if by_name and by_name != "excel" else "csv")

    def is_compressed(self) -> bool:
        with self._stored() as stream, decompressed(stream, self.name) as content:
            return content is not stream

    def seekable_size(self) -> int:
        """The stored bytes, or 0 if the file cannot be entered in the middle."""
        if self.remote:
            return (self.remote.size or 0) if self.remote.can_seek else 0
        return self.path.stat().st_size if self.path else 0

    def stamp(self) -> tuple[int, ...] | None:
        """Something that changes when a local file does. A remote one checks itself when read."""
        try:
            status = self.path.stat() if self.path else None
        except OSError:
            return None
        return status and (status.st_size, status.st_mtime_ns, status.st_ino)


def names_paths(data: Any) -> bool:
    """Whether `data` is a path, URL, glob or folder, or a list of them."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(item, str | os.PathLike) for item in data)
    return isinstance(data, str | os.PathLike)


def is_open_file(data: Any) -> bool:
    return callable(getattr(data, "readline", None))


def working_folder() -> str | None:
    """None if it has been deleted, which does not stop absolute paths from working."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def seen_from(folder: str | None, data: Any) -> Any:
    """`data`, with its paths still starting at `folder` after the working directory has moved."""
    if folder is None or not names_paths(data) or data == "-" or folder == working_folder():
        return data
    return [_anchored(text, folder) for text in _texts(data)]


def _anchored(text: str, folder: str) -> str:
    path = local_path(text)
    if path is None:
        return text
    return (text.removesuffix(path) if is_url(text) else "") + os.path.join(folder, path)


def find_files(data: Any, stack: ExitStack) -> tuple[str, list[File]]:
    """A name for the whole, and its files in order. `stack` closes any temporary copies."""
    if is_open_file(data):
        name = getattr(data, "name", None)
        name = Path(redacted(name)).name if isinstance(name, str) else "the file"
        files = [_spooled(data, name, stack)]
    elif isinstance(data, str) and data == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError("Nothing is piped to standard input.")
        files = [_spooled(getattr(sys.stdin, "buffer", sys.stdin), "standard input", stack)]
    else:
        files = [file for text in _texts(data) for file in _files_at(text, stack)]
        if len(files) > 1:
            return listed(map(redacted, _texts(data)), most=3), _named_apart(files)
        files = [replace(files[0], name=Path(files[0].name).name)]
    return files[0].name, files


def _named_apart(files: list[File]) -> list[File]:
    """URLs may differ only in what is hidden, and each file's columns are checked by its name."""
    counts = Counter(file.name for file in files)
    return [
        replace(file, name=f"file {number} at {file.name}") if counts[file.name] > 1 else file
        for number, file in enumerate(files, 1)
    ]


def paths_of(text: str) -> list[Path]:
    """The local files that `text` stands for; none if reading it would be refused."""
    try:
        return [Path(found.path) for found in _local_search(text)]
    except DataError:
        return []


def _texts(data: Any) -> list[str]:
    return [os.fspath(item) for item in (data if isinstance(data, list | tuple) else [data])]


def _files_at(text: str, stack: ExitStack) -> Iterator[File]:
    if not text or "\n" in text or "\0" in text:
        shown = redacted(text)[:40]
        raise DataError(f"{shown!r} is not a path. To read text as a table, use io.StringIO.")
    if is_url(text):
        from fitline.sources.locations.remote import remote_files

        for remote, tail in remote_files(text):
            yield File(remote.name, None, partition=partition_of(tail), remote=remote)
        return
    for name, tail in _local_search(text):
        path = Path(name)
        file = File(str(path), path.absolute(), partition=partition_of(tail))
        # What is not a file is a named pipe, as in <(command).
        yield file if path.is_file() else _spooled(stack.enter_context(file._stored()), name, stack)


def _local_search(text: str) -> list[Found]:
    path = local_path(text)
    return search(LocalListing(), path, text) if path else []


def _spooled(stream: Any, name: str, stack: ExitStack) -> File:
    spool = stack.enter_context(temporary_file())
    encoding = None
    with discreetly("", f"{name} cannot be read"):  # an open file may be a download
        while block := stream.read(COPY_BYTES):
            if isinstance(block, str):
                block, encoding = block.encode(), "utf-8"
            append(spool, block)
    if isinstance(stream, io.IOBase) and getattr(stream, "length", None):
        # A response of urlopen ends in silence when its connection drops.
        raise DataError(f"The download of {name} was cut short.")
    return File(name, None, spool, encoding)
