import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitline.exceptions import DataError
from fitline.sources.locations.compression import ZSTD, decompressed

COMPRESSORS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": import_module(ZSTD).compress,
}
TEXT = b"y\n" + b"".join(b"%d\n" % row for row in range(200))
ROWS = {"y": list(range(200))}
every_compression = pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return content.getvalue()


@every_compression
@given(cuts=st.lists(st.integers(0, len(TEXT)), max_size=4).map(sorted))
def test_every_stream_is_read(read, compress, cuts):
    spans = zip([0, *cuts], [*cuts, None], strict=True)
    content = b"".join(compress(TEXT[start:end]) for start, end in spans)
    assert read(io.BytesIO(content)).columns == ROWS


@pytest.mark.parametrize("padding", [4, 200_000])
def test_padding_between_xz_streams(read, padding):
    streams = [lzma.compress(TEXT[:102]), lzma.compress(TEXT[102:]), b""]
    assert read(io.BytesIO(bytes(padding).join(streams))).columns == ROWS


def test_zstd_that_starts_with_a_skippable_frame(read):
    frame = b"\x50\x2a\x4d\x18\x04\0\0\0size"
    assert read(io.BytesIO(frame + COMPRESSORS["zstd"](TEXT))).columns == ROWS


@every_compression
def test_damage_after_the_first_stream_is_refused(read, compress):
    first, second = compress(TEXT), compress(b"1\n2\n")
    endings = [b"7\n", b"garbage" + second, b"?" + second[1:], second[:1], second[:-1], second[:9]]
    for content in [first[:-3], *(first + ending for ending in endings)]:
        with pytest.raises(DataError, match="damaged"):
            read(io.BytesIO(content))


@every_compression
def test_the_content_can_seek(compress):
    stream = decompressed(io.BytesIO(compress(TEXT[:99]) + compress(TEXT[99:])), "a")
    assert stream.seek(0, io.SEEK_END) == len(TEXT)
    stream.seek(95)
    assert stream.read(10) == TEXT[95:105]


def test_joined_zip_archives_are_refused(read):
    with pytest.raises(DataError, match="several zip archives"):
        read(io.BytesIO(zipped(a=TEXT) + zipped(b=TEXT)))


def test_the_files_of_an_archive_are_chosen_by_a_pattern(read, saved):
    path = saved(zipped(a="y\n1\n", b="y\n2\n"), "two.zip")
    with pytest.raises(DataError, match=r"zip://\*\.csv::two\.zip"):
        read(path)
    assert read(f"zip://*.csv::{path}").columns == {"y": [1, 2]}


def test_a_tar_archive_is_read_by_a_pattern(read, saved, tmp_path):
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(saved(TEXT), "data.csv")
    with pytest.raises(DataError, match=r"tar://\*\.csv::a\.tar\.gz"):
        read(tmp_path / "a.tar.gz")
    assert read(f"tar://*.csv::{tmp_path}/a.tar.gz").columns == ROWS
