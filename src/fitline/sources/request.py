"""What a model asks of a source, and how its names are found among a table's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fitline.exceptions import DataError
from fitline.sources.options import ReadOptions
from fitline.sources.table import Field
from fitline.sources.values.cells import tidy
from fitline.text import printable

TITLE_ROWS = 200  # how far down a header is looked for
HEADER_CANDIDATES = 10
_SEPARATORS = str.maketrans(',;:|"~^', " " * 7)


@dataclass(slots=True)
class ColumnRequest:
    wanted: Collection[str]
    everything: bool
    labels: Collection[str]
    options: ReadOptions
    texts: Collection[str] = ()
    earlier: Mapping[str, Field] | None = None
    ids: Collection[str] = ()
    numbers: Collection[str] = ()

    def choose(self, header: Sequence[str], source: str, notes: list[str]) -> dict[str, int]:
        """The position in `header` of each column to read, under the name that the model uses."""
        wanted = set(self.wanted)
        names = header
        if self.everything or not wanted.issubset(header):
            names = self._respelled(header, source, notes)
        chosen: dict[str, int] = {}
        for position, name in enumerate(names):
            if name in chosen:
                raise DataError(
                    f"Columns {chosen[name] + 1} and {position + 1} of {source} are both called "
                    f"`{name}`. Rename one of them."
                )
            if name in wanted or (self.everything and name):
                chosen[name] = position
        if self.everything and "" in names[: max(chosen.values(), default=0)]:
            notes.append(f"Column {names.index('') + 1} of {source} has no name, and is left out.")
        return chosen

    def _respelled(self, header: Sequence[str], source: str, notes: list[str]) -> list[str]:
        """The header, with wanted names in place of those that differ only by case or space."""
        wanted = set(self.wanted)
        names = [name if name in wanted else name.strip() for name in header]
        keys = [_key(name) for name in header]
        for name in sorted(wanted.difference(header)):
            near = [i for i, key in enumerate(keys) if key == _key(name) and names[i] not in wanted]
            if name not in names and len(near) == 1:
                names[near[0]] = name
            if name in names:
                notes.append(f"`{name}` is the column `{header[names.index(name)]}` of {source}.")
        return names

    def likeliest_headers(self, lines: Mapping[int, str]) -> list[int]:
        """The few lines that share most words with the wanted names, whatever separates them."""
        wanted = _words(" ".join(self.wanted))
        shared = {index: len(wanted & _words(line)) for index, line in lines.items()}
        ranked = sorted(filter(shared.get, shared), key=lambda index: -shared[index])
        return sorted(ranked[:HEADER_CANDIDATES])

    def matches(self, row: Sequence[str]) -> int:
        """How many wanted names a row holds."""
        keys = set(map(_key, row))
        return sum(_key(name) in keys for name in set(self.wanted))

    def header_among(self, rows: Mapping[int, Sequence[str]]) -> int:
        """The first of `rows` with the most wanted names; a well-filled row beats a title."""
        filled = {index: sum(bool(cell.strip()) for cell in row) for index, row in rows.items()}
        fullest = max(filled.values())

        def merit(index: int) -> tuple[int, bool]:
            return self.matches(rows[index]), 2 * filled[index] > fullest

        return max(rows, key=merit)


def _words(text: str) -> set[str]:
    return set(tidy(text).casefold().translate(_SEPARATORS).split())


def _key(name: str) -> str:
    """A line break in a name may be typed as a space, or as messages print it."""
    return printable(tidy(name)).replace("\\r", "").replace("\\n", " ").casefold()
