import numpy as np
import pytest

from fitline.sources import Coded, ReadOptions, open_table


class Opened:
    """A table, and its columns as lists with None for missing."""

    def __init__(self, data, wanted=(), labels=(), client=None, **options):
        wanted = wanted.split() if isinstance(wanted, str) else wanted
        self.table = open_table(
            data,
            wanted,
            everything=not wanted,
            labels=labels,
            options=ReadOptions(**options),
            client=client,
        )
        self.kinds = {name: field.kind for name, field in self.table.fields.items()}
        self.notes = " ".join(self.table.notes)

    def __getitem__(self, name):
        return self.columns[name]

    @property
    def columns(self):
        columns = {name: [] for name in self.table.fields}
        rows = 0
        for part in self.table.parts:
            block = (part.result() if hasattr(part, "result") else part).load()
            assert block.start == rows
            rows += block.size
            for name, values in columns.items():
                column = block.columns[name]
                assert len(column) == block.size
                assert isinstance(column, Coded) == (self.kinds[name] == "text")
                if isinstance(column, Coded):
                    values += [column.labels[code] if code >= 0 else None for code in column.codes]
                else:
                    values += [None if np.isnan(value) else value for value in column.tolist()]
        assert rows == self.table.n_rows
        return columns


@pytest.fixture(scope="session")
def read():
    return Opened


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def tiny_memory(monkeypatch):
    """Make a few rows behave as a table larger than memory does."""
    monkeypatch.setattr("fitline.sources.readers.text.CHUNK_BYTES", 300)
    monkeypatch.setattr("fitline.sources.store.MEMORY_BUDGET", 500)
    monkeypatch.setattr("fitline.sources.pieces.PART_BYTES", 1000)
    monkeypatch.setattr("fitline.sources.memory.SNAPSHOT_CELLS", 10)
    monkeypatch.setattr("fitline.sources.memory.CONVERTED_CELLS", 10)
