"""A text file as UTF-8 chunks of whole lines, each ending in a line feed."""

import codecs
from collections.abc import Iterable, Iterator
from typing import IO

from fitline.exceptions import DataError
from fitline.sources.options import override
from fitline.sources.pieces import Origin

CHUNK_BYTES = 4 << 20
LONGEST_LINE = 64 << 20
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def text_chunks(stream: IO[bytes], origin: Origin, encoding: str | None) -> Iterator[bytes]:
    return whole_lines(utf8_blocks(_blocks(stream), origin, encoding), origin.name)


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    while block := stream.read(CHUNK_BYTES):
        yield block + stream.readline(CHUNK_BYTES)


def utf8_blocks(blocks: Iterable[bytes], origin: Origin, encoding: str | None) -> Iterator[bytes]:
    decoder = None
    try:
        for block in blocks:
            if not encoding and block.isascii() and b"\0" not in block:
                yield block  # the same in every encoding that might follow
                continue
            if decoder is None:
                encoding = encoding or _detect(block, origin)
                decoder = codecs.getincrementaldecoder(encoding)()
            text = decoder.decode(block).removeprefix("\ufeff")
            if "\0" in text:
                raise _not_text(origin.name)
            yield text.encode()
        if decoder:
            decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise DataError(
            f"{origin.name} is not {encoding} text throughout{_near(error)}. It may be cut short, "
            f"or need another encoding, such as {override('encoding', 'cp1252')}."
        ) from None


def _detect(block: bytes, origin: Origin) -> str:
    import chardet

    encoding = chardet.detect(block, max_bytes=len(block), include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise _not_text(origin.name)
    if not encoding.lower().startswith("utf-8"):
        origin.notes.append(
            f"{origin.name} is read as {encoding} text (see encoding= or --encoding)."
        )
    return encoding


def _not_text(name: str) -> DataError:
    return DataError(f"{name} holds binary data or NUL characters, so it is not a table of text.")


def _near(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return f", as at {error.object[max(error.start - 20, 0) : error.end + 5]!r}"


def whole_lines(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Each chunk waits for the next block, so that an unended last line joins the others."""
    lines = rest = b""
    for block in blocks:
        block = rest + block
        # A carriage return at the very end may be half of a Windows line end.
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        rest = block[end:]
        if len(rest) > LONGEST_LINE:
            raise DataError(f"{name} has a line longer than the limit of {LONGEST_LINE >> 20} MB.")
        if end:
            if lines:
                yield lines
            lines = _line_feeds(block[:end])
    if lines or rest:
        yield lines + _line_feeds(rest + b"\n") if rest else lines


def _line_feeds(chunk: bytes) -> bytes:
    return chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk
