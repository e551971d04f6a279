"""What a reader should know about how a fit was made: what was dropped, repaired or assumed."""

from dataclasses import dataclass
from enum import StrEnum


class Topic(StrEnum):
    READING = "reading"  # how the data was read
    DROPPED_ROWS = "dropped_rows"
    LEFT_OUT_TERMS = "left_out_terms"
    DEGENERATE_FIT = "degenerate_fit"  # no residuals, or nothing to explain
    TIME = "time"  # how the rows were put in order
    METHOD = "method"
    STANDARD_ERRORS = "standard_errors"


@dataclass(frozen=True)
class Note:
    """Code chooses notes by their topic, and never by their words."""

    topic: Topic
    text: str

    def __str__(self) -> str:
        return self.text
