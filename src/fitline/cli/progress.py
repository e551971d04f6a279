"""A progress bar on standard error, for passes that keep a person waiting."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fitline.engine import on_progress

PATIENCE = 0.5  # seconds before a bar appears


class _Bar:
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.passes = 0
        self.display: Any = None

    def update(self, done: int, total: int) -> None:
        self.passes += done == 1
        if done == total:
            self.close()
        elif self.display is not None:
            self.display.update(self.display.task_ids[0], completed=done, total=total)
        elif time.monotonic() - self.started > PATIENCE:
            from rich.console import Console
            from rich.progress import Progress

            self.display = Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self.display.add_task(f"Pass {self.passes}", completed=done, total=total)
            self.display.start()

    def close(self) -> None:
        if self.display is not None:
            self.display.stop()
            self.display = None


@contextmanager
def progress_bar() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    bar = _Bar()
    token = on_progress.set(bar.update)
    try:
        yield
    finally:
        on_progress.reset(token)
        bar.close()
