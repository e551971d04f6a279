"""A text file as UTF-8 chunks of whole lines, each ending in a line feed."""

import codecs
from collections.abc import Iterable, Iterator
from typing import IO

from fitline.exceptions import DataError
from fitline.sources.options import override
from fitline.sources.pieces import Origin

CHUNK_BYTES = 4 << 20
LONGEST_LINE = 64 << 20
# In order of preference: `25 °C` in Windows-1252 is valid Shift-JIS too.
NARROW = {"utf_8": "UTF-8", "cp1252": "Windows-1252", "cp932": "Shift-JIS"}
WIDE = {"utf_16": "UTF-16", "utf_16_le": "UTF-16", "utf_16_be": "UTF-16"}


def text_chunks(stream: IO[bytes], origin: Origin, encoding: str | None) -> Iterator[bytes]:
    blocks = iter(lambda: stream.read(CHUNK_BYTES) + stream.readline(CHUNK_BYTES), b"")
    return whole_lines(utf8_blocks(blocks, origin, encoding), origin.name)


def utf8_blocks(blocks: Iterable[bytes], origin: Origin, encoding: str | None) -> Iterator[bytes]:
    """Not a TextIOWrapper, which needs the encoding before the first accent has shown it."""
    decoder, encoding = None, encoding or origin.encoding
    try:
        for block in blocks:
            if encoding or not block.isascii() or b"\0" in block:
                encoding = origin.encoding = encoding or _detect(block, origin)
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
                block = decoder.decode(block).removeprefix("\ufeff").encode()
                if b"\0" in block:
                    raise _not_text(origin.name)
            yield block
        if decoder:
            decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        raise DataError(
            f"{origin.name} is not {encoding} text throughout, as at "
            f"{error.object[max(error.start - 20, 0) : error.end + 5]!r}. It may be cut short, "
            f"or need another encoding, such as {override('encoding', 'cp1252')}."
        ) from None


def _detect(block: bytes, origin: Origin) -> str:
    from charset_normalizer import from_bytes

    # The sample must end with a whole character.
    if b"\0" in block[:200]:
        known, sample, most_noise = WIDE, block[: min(len(block) // 2 * 2, 4096)], 0.5
    else:
        known, sample, most_noise = NARROW, block[: block.rfind(b"\r") + 1 or None], 100.0
        sample = block if b"\n" in block or sample.isascii() else sample
    matches = from_bytes(
        sample, cp_isolation=list(known), threshold=most_noise, preemptive_behaviour=False
    )
    if not matches:
        raise _not_text(origin.name)
    found = [match.encoding for match in matches]
    encoding = found[0] if known is WIDE else min(found, key=list(known).index)
    if encoding != "utf_8":
        origin.notes.append(
            f"{origin.name} is read as {known[encoding]} text (see encoding= or --encoding)."
        )
    return encoding


def _not_text(name: str) -> DataError:
    return DataError(
        f"{name} holds binary data or NUL characters, or text in an encoding that must be "
        f"named, as in {override('encoding', 'cp1250')}."
    )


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
