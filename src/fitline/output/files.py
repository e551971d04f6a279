"""Writes files whole or not at all."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from fitline.exceptions import FitlineError
from fitline.sources.forks import require_polars
from fitline.sources.inputs import Inputs
from fitline.sources.locations.addresses import require_local

Destination = str | os.PathLike[str]
_FORMULA_START = r"^([=+\-@\t\r])"  # a spreadsheet would run a cell that starts so


def require_not_input(path: Destination, inputs: Inputs) -> None:
    """Refuses to write over a file that was read, under any of its names."""
    if path in inputs:
        raise FitlineError(
            f"Cannot write {path}: the model's data was read from it. Choose another name."
        )


def require_distinct(inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    """Refuses a command's output that would replace one of its inputs or another output."""
    wanted = [path for path in outputs if path]
    taken = Inputs.of(*inputs) if wanted else Inputs()
    names: set[str] = set()
    for path in wanted:
        require_local(path, "An output")
        # Files that do not exist yet have no identity, and many disks ignore letter case.
        name = os.path.realpath(path).casefold()
        if path in taken or name in names:
            raise FitlineError(
                f"{path} is already used by this command. Choose another name to write to."
            )
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise FitlineError(f"Cannot write {path}: its folder does not exist.")
        names.add(name)


@contextmanager
def replacing(path: Destination) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    require_local(path, "An output")
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a device or pipe cannot be replaced
            with open(path, "wb") as file:
                yield file
            return
        with open(draft, "xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as problem:
        raise FitlineError(f"Cannot write {path}: {problem.strerror or problem}.") from None
    except pl.exceptions.ComputeError as problem:  # how Polars reports a full disk
        raise FitlineError(f"Cannot write {path}: {problem}.") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def write_text(path: Destination, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def as_csv(frame: pl.DataFrame, header: bool = True) -> str:
    """CSV in which text that a spreadsheet would take for a formula starts with an apostrophe."""
    require_polars("write CSV")
    columns = [_inert(column) if column.dtype == pl.String else column for column in frame]
    names = _inert(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(dict(zip(names, columns, strict=True))).write_csv(include_header=header)


def _inert(texts: pl.Series) -> pl.Series:
    is_number = texts.str.contains(r"^[-+]?[0-9.]+(e[-+]?[0-9]+)?$")
    return texts.zip_with(is_number.fill_null(True), texts.str.replace(_FORMULA_START, "'$1"))


def write_frames(frames: Iterable[pl.DataFrame], path: Destination | None) -> None:
    """One table from its blocks: Parquet if the name ends so, else CSV; None is standard output."""
    if path is None:
        for position, frame in enumerate(frames):
            sys.stdout.write(as_csv(frame, header=not position))
        sys.stdout.flush()
        return
    suffix = Path(path).suffix.lower()
    if suffix not in ("", ".csv", ".parquet"):
        raise FitlineError(f"Cannot write {path}: a table's name must end in .csv or .parquet.")
    with replacing(path) as file:
        if suffix == ".parquet":
            _write_parquet(frames, file)
            return
        for position, frame in enumerate(frames):
            file.write(as_csv(frame, header=not position).encode())


def _write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    require_polars("write Parquet")
    # Polars cannot append to a Parquet file, so the blocks wait on disk and are streamed into one.
    with tempfile.TemporaryDirectory() as folder:
        blocks = []
        for position, frame in enumerate(frames):
            blocks.append(Path(folder, f"{position}.parquet"))
            frame.write_parquet(blocks[-1], compression="uncompressed")
        pl.scan_parquet(blocks, glob=False).sink_parquet(file)
