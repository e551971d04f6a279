"""Standard output that is written in full or fails, however Python was asked to buffer it."""

import io
import os
import sys
from contextlib import suppress
from typing import Any


class _Output(io.RawIOBase):
    """After a failed write, a file is cut back to where it stood and nothing more is written."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.written = 0
        self.failed = False
        self.size_before = os.fstat(descriptor).st_size if descriptor >= 0 else 0

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.descriptor

    def write(self, data: Any) -> int:
        if self.failed:  # Python flushes again as it exits
            return len(data)
        try:
            count = os.write(self.descriptor, data)
        except OSError as problem:
            self.failed = True
            self._take_back()
            raise OSError(
                problem.errno, f"Cannot write to standard output: {problem.strerror}"
            ) from None
        self.written += count
        return count

    def _take_back(self) -> None:
        with suppress(OSError):  # a pipe or device keeps what it was given
            # A file that others also write to is left alone.
            if os.fstat(self.descriptor).st_size == self.size_before + self.written:
                os.ftruncate(self.descriptor, self.size_before)
                os.lseek(self.descriptor, self.size_before, os.SEEK_SET)


def guard_stdout() -> None:
    """Unbuffered, Python's own stream drops the rest of a short write without an error."""
    stream = sys.stdout
    if stream is sys.__stdout__ and not (stream and stream.isatty()):
        output = _Output(stream.fileno() if stream else -1)  # a closed one fails at the first write
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(output), getattr(stream, "encoding", None))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
