"""A file's content without its compression: all of it, or an error."""

import io
import re
import sys
from collections.abc import Callable
from importlib import import_module
from typing import IO, Any

from fitline.exceptions import DataError
from fitline.sources.locations.names import is_incidental

ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
BLOCK_BYTES = 1 << 16


def decompressed(stream: IO[bytes], name: str) -> IO[bytes]:
    """The compression is told by the first bytes, since names mislead and a pipe has none."""
    stream.seek(0)
    start = stream.read(10)
    stream.seek(0)
    if start.startswith(b"\x1f\x8b"):
        return import_module("gzip").open(stream)
    if re.match(rb"\x28\xb5\x2f\xfd|[P-_]\*M\x18", start):
        return import_module(ZSTD).open(stream)
    if re.match(rb"BZh\d(1AY&SY|\x17rE8P)", start):
        return io.BufferedReader(_EveryStream(stream, import_module("bz2").BZ2Decompressor))
    if start.startswith(b"\xfd7zXZ"):
        lzma = import_module("lzma")
        streams = _EveryStream(stream, lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ), b"\0")
        return io.BufferedReader(streams)
    return _only_member(stream, name) if start.startswith(b"PK\x03\x04") else stream


class _EveryStream(io.RawIOBase):
    """bz2.open and lzma.open, which fsspec calls too, stop in silence at a later stream that is
    damaged or follows padding. This reads on, so that the decompressor succeeds or objects.
    """

    def __init__(self, file: IO[bytes], begin: Callable[[], Any], padding: bytes = b"") -> None:
        self._file, self._begin, self._padding = file, begin, padding
        self._rewind()

    def _rewind(self) -> None:
        self._file.seek(0)
        self._decompressor, self._position = self._begin(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            self.seek(sys.maxsize)
        target = offset if whence == io.SEEK_SET else self._position + offset
        if target < self._position:
            self._rewind()
        while self._position < target and self.read(min(target - self._position, BLOCK_BYTES)):
            pass
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            block = b""
            if self._decompressor.eof:
                block = self._start_of_next_stream()
                if not block:
                    return 0
                self._decompressor = self._begin()
            elif self._decompressor.needs_input:
                block = self._file.read(BLOCK_BYTES)
                if not block:
                    raise EOFError("the compressed data stops before its end")
            content = self._decompressor.decompress(block, len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def _start_of_next_stream(self) -> bytes:
        start = self._decompressor.unused_data.lstrip(self._padding)
        while not start and (block := self._file.read(BLOCK_BYTES)):
            start = block.lstrip(self._padding)
        return start


def _only_member(stream: IO[bytes], name: str) -> IO[bytes]:
    """The one file in a zip archive. A workbook is a zip archive too, and stays whole."""
    import zipfile

    archive = zipfile.ZipFile(stream)
    if {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
        stream.seek(0)
        return stream
    if all(member.header_offset for member in archive.infolist()):  # zipfile sees only the last
        raise DataError(f"{name} is several zip archives joined together. Unpack it first.")
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not is_incidental(member.filename)
    ]
    if len(members) != 1:
        raise DataError(
            f"{name} holds {len(members)} files, not one. Unpack it first, or choose among them "
            f"as in zip://*.csv::{name}."
        )
    if members[0].flag_bits & 1:
        raise DataError(f"{name} is password-protected. Unpack it first.")
    return archive.open(members[0])
