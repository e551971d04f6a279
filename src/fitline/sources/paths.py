"""Find the local files that a path, glob, folder or stream stands for, and tell their format."""

import glob
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from fitline.exceptions import DataError
from fitline.sources.frames import frame_library
from fitline.sources.store import append, temporary_file
from fitline.wording import did_you_mean, listed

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
SIGNATURES = {
    "parquet": rb"PAR[1E][\x00-\x1f]|PAR1$",
    "arrow": rb"ARROW1\0|\xff\xff\xff\xff",
    "excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "stata": rb"<stata_dta>",
    "spss": rb"\$FL[23]@",
    "json": rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"',
}
COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY",
    "lzma": rb"\xfd7zXZ",
    "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd": rb"\x28\xb5\x2f\xfd",
}
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
# Hidden files, and what Excel, Spark and macOS leave beside the data.
INCIDENTAL = (".", "~$", "_SUCCESS", "_metadata", "_common_metadata", "_temporary", "__MACOSX")
COPY_BYTES = 1 << 20


@dataclass(frozen=True)
class File:
    name: str  # as messages call it
    path: Path | None
    spool: IO[bytes] | None = None  # the copy of what can be read only once
    encoding: str | None = None  # of a spool that arrived as text
    partition: dict[str, str | None] = field(default_factory=dict)  # from folders like year=2024

    @property
    def suffix(self) -> str:
        suffixes = [suffix.lower() for suffix in Path(self.name).suffixes]
        return next((s for s in reversed(suffixes) if s not in COMPRESSED_SUFFIXES), "")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content, decompressed."""
        with ExitStack() as stack:
            try:
                source = self.path if self.spool is None else os.dup(self.spool.fileno())
                assert source is not None
                stream = stack.enter_context(open(source, "rb"))
            except OSError as error:
                raise DataError(f"{self.name} cannot be opened: {error.strerror}.") from None
            stream.seek(0)
            yield stack.enter_context(_decompressed(stream, self.name))

    def format(self) -> str:
        """By content where that tells, since a file saved as .xls may be text; else by name."""
        with self.open() as stream:
            start = stream.read(256)
        if not start:
            raise DataError(f"{self.name} is empty.")
        by_content = (kind for kind, pattern in SIGNATURES.items() if re.match(pattern, start))
        by_name = (kind for kind in SUFFIXES if self.suffix in SUFFIXES[kind] and kind != "excel")
        return next(by_content, None) or next(by_name, "csv")

    def is_compressed(self) -> bool:
        with self.open() as stream:
            return type(stream) is not io.BufferedReader

    def stamp(self) -> tuple[int, ...] | None:
        """Something that changes when the file does."""
        try:
            status = self.path.stat() if self.path else None
        except OSError:
            return None
        return status and (status.st_size, status.st_mtime_ns, status.st_ino)


def names_paths(data: Any) -> bool:
    """Whether `data` is a path, glob or folder, or a list of them."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(item, str | os.PathLike) for item in data)
    return isinstance(data, str | os.PathLike)


def is_open_file(data: Any) -> bool:
    return not frame_library(data) and hasattr(data, "readline")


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
    given = data if isinstance(data, list | tuple) else [data]
    return [os.path.join(folder, os.path.expanduser(path)) for path in given]


def find_files(data: Any, stack: ExitStack) -> tuple[str, list[File]]:
    """A name for the whole, and its files in order. `stack` closes any temporary copies."""
    if hasattr(data, "readline"):
        name = getattr(data, "name", None)
        files = [_spooled(data, Path(name).name if isinstance(name, str) else "the file", stack)]
    elif isinstance(data, str) and data == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError("Nothing is piped to standard input.")
        files = [_spooled(getattr(sys.stdin, "buffer", sys.stdin), "standard input", stack)]
    else:
        given = [os.fspath(item) for item in (data if isinstance(data, list | tuple) else [data])]
        found = [entry for text in given for entry in _expand(text)]
        files = [_file(path, root, len(found) == 1, stack) for path, root in found]
        if len(files) > 1:
            return listed(given, most=3), files
    return files[0].name, files


def paths_of(text: str) -> list[Path]:
    """The files that a path, glob or folder stands for; none if reading it would be refused."""
    try:
        return [path for path, _ in _expand(text)]
    except DataError:
        return []


def _file(path: Path, root: Path, alone: bool, stack: ExitStack) -> File:
    name = path.name if alone else str(path)
    if not path.is_file():  # a named pipe, as in <(command)
        try:
            return _spooled(stack.enter_context(path.open("rb")), name, stack)
        except OSError as error:
            raise DataError(f"{name} cannot be opened: {error.strerror}.") from None
    pairs = (folder.split("=", 1) for folder in path.relative_to(root).parts[:-1] if "=" in folder)
    partition = {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }
    return File(name, path.absolute(), partition=partition)


def _expand(text: str) -> list[tuple[Path, Path]]:
    """Each file, with the folder below which names like year=2024 are columns."""
    if re.match(r"[A-Za-z][\w+.-]+://", text):
        raise DataError(f"{text} is a URL, and only local files are read. Download it first.")
    if not text or "\n" in text or "\0" in text:
        raise DataError(f"{text[:40]!r} is not a path. To read text as a table, use io.StringIO.")
    pattern = os.path.expanduser(text)
    path = Path(pattern)
    if os.path.isdir(path):
        return [(file, path) for file in _folder_files(path)]
    if os.path.exists(path):
        return [(path, path.parent)]
    if "*" in pattern or "?" in pattern or "[" in pattern:
        literal_brackets = pattern.replace("[", "[[]")
        matches = glob.glob(literal_brackets, recursive=True) or glob.glob(pattern, recursive=True)
        found = sorted(map(Path, matches), key=_natural)
        if any(match.is_file() for match in found):
            files = [file for file in found if file.is_file() and not _is_incidental(file.name)]
        else:
            files = [file for folder in found for file in _folder_files(folder)]
        if files:
            return [(file, Path(file.anchor)) for file in files]
        raise DataError(f"No file matches {text}.")
    beside = (
        os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
    )
    raise DataError(f"There is no file {text}.{did_you_mean(path.name, beside)}")


def _folder_files(folder: Path) -> list[Path]:
    """The data files in a folder and below it, which must all be of one format."""
    by_format: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*"), key=_natural):
        if path.is_file() and not any(map(_is_incidental, path.relative_to(folder).parts)):
            suffix = File(path.name, path).suffix
            for kind in (kind for kind in SUFFIXES if suffix in SUFFIXES[kind]):
                by_format.setdefault(kind, []).append(path)
    if len(by_format) != 1:
        examples = listed(paths[0].name for paths in by_format.values())
        holds = f"files of several formats, such as {examples}" if by_format else "no data files"
        raise DataError(f"The folder {folder} holds {holds}. Choose with a pattern, like *.csv.")
    return next(iter(by_format.values()))


def _is_incidental(name: str) -> bool:
    return name.startswith(INCIDENTAL)


def _natural(path: Path) -> list[Any]:
    """A key that sorts part.2 before part.10."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", str(path)))]


def _spooled(stream: Any, name: str, stack: ExitStack) -> File:
    spool = stack.enter_context(temporary_file())
    encoding = None
    try:
        while block := stream.read(COPY_BYTES):
            if isinstance(block, str):
                block, encoding = block.encode(), "utf-8"
            append(spool, block)
    except DataError:
        raise
    except (OSError, ValueError, EOFError) as error:
        raise DataError(f"{name} cannot be read: {error}.") from None
    return File(name, None, spool, encoding)


def _decompressed(stream: IO[bytes], name: str) -> IO[bytes]:
    start = stream.read(8)
    stream.seek(0)
    for module, signature in COMPRESSIONS.items():
        if re.match(signature, start):
            return import_module(module).open(stream)
    return _only_member(stream, name) if start.startswith(b"PK\x03\x04") else stream


def _only_member(stream: IO[bytes], name: str) -> IO[bytes]:
    """The one file in a zip archive. A workbook is a zip archive too, and stays whole."""
    import zipfile

    archive = zipfile.ZipFile(stream)
    if {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
        stream.seek(0)
        return stream
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not any(map(_is_incidental, member.filename.split("/")))
    ]
    if len(members) != 1:
        raise DataError(f"{name} holds {len(members)} files, not one. Unpack it first.")
    if members[0].flag_bits & 1:
        raise DataError(f"{name} is password-protected. Unpack it first.")
    return archive.open(members[0])
