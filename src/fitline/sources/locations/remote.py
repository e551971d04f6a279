"""Files at a URL, through fsspec. Every byte that was listed arrives, or the read is refused."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any
from urllib.parse import unquote

from fitline.exceptions import DataError
from fitline.request.redaction import redacted
from fitline.sources.locations.addresses import discreetly, require_escaped_login
from fitline.sources.locations.names import is_incidental
from fitline.sources.locations.search import Found, search
from fitline.sources.store import append

WEB = ("http://", "https://")
EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}
FLAT_STORES = ("s3://", "s3a://", "gs://", "gcs://", "az://", "abfs://")  # list any depth at once
DATABASES = ("postgres", "sqlite", "mysql", "mariadb", "mssql", "oracle")
BLOCK_BYTES = 4 << 20
PATIENCE = 120  # seconds for which a web server may send nothing


@dataclass(frozen=True)
class RemoteFile:
    """It holds no connection, so that a worker opens the file with its own credentials."""

    name: str  # with no secret
    url: str = field(repr=False)  # as given, so perhaps a folder's or a glob
    path: str = field(repr=False)  # as the file system calls it
    size: int | None
    version: str | None

    @property
    def can_seek(self) -> bool:
        """A web server may ignore a request for a range."""
        return self.size is not None and not _is_web(self.url.rpartition("::")[2])

    def download(self, spool: IO[bytes]) -> None:
        with self._connected() as system:
            if _is_web(self.url):
                system.get_file(self.path, _Spooling(spool))
            else:
                with system.open(self.path, "rb") as stream:
                    while block := stream.read(BLOCK_BYTES):
                        append(spool, block)
                self._require_unchanged(system)
        if spool.tell() < (self.size or 0):
            raise self._cut_short(spool.tell(), self.size or 0)

    def read(self, start: int, end: int) -> bytes:
        with self._connected() as system:
            block = system.cat_file(self.path, start=start, end=end)
            self._require_unchanged(system)
        if len(block) != end - start:
            raise self._cut_short(len(block), end - start)
        return block

    def open(self) -> IO[bytes]:
        """For a look at some parts of a file that can seek."""
        return io.BufferedReader(_Ranges(self), 1 << 16)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        with discreetly(self.url, f"{self.name} could not be downloaded"):
            yield _file_system(self.url)[0]

    def _require_unchanged(self, system: Any) -> None:
        system.invalidate_cache()
        now = system.info(self.path)
        if self.size not in (None, now.get("size")) or self.version not in (None, _version(now)):
            raise DataError(f"{self.name} has changed since it was opened. Fit the model again.")

    def _cut_short(self, arrived: int, expected: int) -> DataError:
        return DataError(
            f"The download of {self.name} was cut short: {arrived:,} of {expected:,} bytes arrived."
        )


class _Spooling(io.RawIOBase):
    """Writes each block whole, and says so if the disk is full."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool

    def write(self, block: Any) -> int:
        append(self._spool, block)
        return len(block)


class _Ranges(io.RawIOBase):
    """Unlike fsspec's own files, this refuses a short range, and its errors hold no secret."""

    def __init__(self, file: RemoteFile) -> None:
        self._file, self._size, self._position = file, file.size or 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        if length <= 0:
            return 0
        buffer[:length] = self._file.read(self._position, self._position + length)
        self._position += length
        return length


def remote_files(url: str) -> list[tuple[RemoteFile, str]]:
    """Each file that a URL stands for, with the end of its path that names its partition."""
    if url.startswith(DATABASES):
        raise DataError(f"{redacted(url)} is a database. Choose its rows with query= (--query).")
    require_escaped_login(url)
    with discreetly(url, f"{redacted(url)} cannot be opened"):
        system, path = _file_system(url)
        system.invalidate_cache()
        listing = _RemoteListing(system, url)
        found = [Found(path, "")] if _is_one_page(url) else search(listing, path, url)
        files = []
        for path, tail in found:
            about = listing.about(path)
            if _is_web(url):
                name, tail = redacted(path).partition("?")[0].partition("#")[0], unquote(tail)
            else:
                name = redacted(system.unstrip_protocol(path))
            files.append((RemoteFile(name, url, path, about.get("size"), _version(about)), tail))
        return files


def _is_web(url: str) -> bool:
    return url.lower().startswith(WEB)


def _is_one_page(url: str) -> bool:
    """A web address is a folder only if it ends in a slash, and a glob only if it has a star."""
    return _is_web(url) and ("?" in url or not (url.endswith("/") or "*" in url))


def _version(about: dict[str, Any]) -> str | None:
    tag = about.get("ETag") or about.get("etag")
    return tag and str(tag).strip('"')


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    for protocol in re.findall(r"(?:^|::)([a-z][\w+.-]+)://", url):
        try:
            fsspec.get_filesystem_class(protocol)
        except ImportError as problem:
            extra = EXTRAS.get(protocol)
            remedy = f'Run pip install ".[{extra}]" in the fitline folder.' if extra else problem
            raise DataError(f"Reading {protocol}:// needs another package. {remedy}") from None
    if not _is_web(url):
        return fsspec.url_to_fs(url)
    from aiohttp import ClientTimeout

    # aiohttp would give up on any download after five minutes, and respell a signed address.
    timeout = ClientTimeout(total=None, sock_connect=PATIENCE, sock_read=PATIENCE)
    is_encoded = "?" in url and url.isascii() and " " not in url
    return fsspec.filesystem("http", timeout=timeout, encoded=is_encoded), url


class _RemoteListing:
    """fsspec's walk and glob pass over a folder that fails to list, so this one uses `ls`."""

    def __init__(self, system: Any, url: str) -> None:
        self._system, self._url = system, url
        self._seen: dict[str, dict[str, Any]] = {}

    def about(self, path: str) -> dict[str, Any]:
        if path not in self._seen:
            self._seen[path] = self._system.info(path)
        return self._seen[path]

    def exists(self, path: str) -> bool:
        if "*" in path:
            return False
        try:
            return bool(self.about(path))
        except FileNotFoundError:
            return False

    def is_folder(self, path: str) -> bool:
        if _is_web(self._url):
            return path.endswith("/") and "*" not in path
        return not path or (self.exists(path) and self.about(path)["type"] == "directory")

    def below(self, folder: str) -> Iterable[str]:
        if self._url.startswith(FLAT_STORES):
            files = self._system.find(folder, detail=True)
            self._seen.update(files)
            yield from (path for path in files if not path.endswith("/"))
            return
        for path in self._children(folder):
            yield from self.below(path) if self.is_folder(path) else [path]

    def matching(self, pattern: str) -> Iterable[str]:
        from fsspec.utils import glob_translate

        fixed = re.split(r"[*?[]", pattern)[0]
        root = fixed[: fixed.rfind("/") + 1]
        paths: Iterable[str] = [root]
        try:
            if "**" in pattern:
                paths = list(self.below(root))
            else:
                for _ in pattern.removeprefix(root).rstrip("/").split("/"):
                    folders = [path for path in paths if self.is_folder(path)]
                    paths = [path for folder in folders for path in self._children(folder)]
        except FileNotFoundError as error:
            raise DataError(f"No folder could be listed for {redacted(self._url)}.") from error
        wanted = re.compile(glob_translate(pattern.rstrip("/")))
        paths = (path for path in paths if not is_incidental(path.removeprefix(root)))
        return [path for path in paths if wanted.match(path.rstrip("/"))]

    def beside(self, path: str) -> list[str]:
        return []

    def _children(self, folder: str) -> list[str]:
        children = {}
        for entry in self._system.ls(folder, detail=True):
            path = entry["name"].replace("/./", "/")
            is_below = path.startswith(folder) and path.rstrip("/") != folder.rstrip("/")
            is_link = _is_web(self._url) and re.search("[?#]", path)  # as to sort an index page
            if is_below and not is_link and not is_incidental(path.removeprefix(folder)):
                children[path] = entry
        self._seen.update(children)
        return list(children)
