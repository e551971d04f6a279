"""Run a query on a SQLite file or a PostgreSQL server, without the right to change anything."""

import os
import re
from contextlib import closing
from pathlib import Path
from typing import Any

from fitline.exceptions import DataError
from fitline.request.redaction import redacted
from fitline.sources.databases.results import QueryResult, cursor_result
from fitline.sources.locations.addresses import discreetly, local_path, require_escaped_login
from fitline.sources.paths import names_paths

_POSTGRES = re.compile(r"postgres(ql)?(\+\w+)?://")  # SQLAlchemy's addresses name a driver too


def query_result(data: Any, query: str | None) -> QueryResult:
    """The rows of a cursor, or else of `query` on the database that `data` names."""
    if query is None:
        return cursor_result(data)
    if isinstance(data, list | tuple) and names_paths(data) and len(data) == 1:
        data = data[0]
    if isinstance(data, str | os.PathLike):
        address = os.fspath(data)
        if _POSTGRES.match(address):
            return _from_postgres(address, query)
        if local_path(address):
            return _from_sqlite(address, query)
    raise DataError(
        "query= needs a SQLite file on this machine, or an address like postgresql://host/name. "
        "For any other database, execute the query and give its cursor as the data."
    )


def _from_sqlite(address: str, query: str) -> QueryResult:
    import sqlite3

    path = Path(local_path(address) or "")
    if not path.is_file():
        raise DataError(f"There is no file {redacted(address)}.")
    with (
        discreetly(address, f"The query on {path.name} failed"),
        closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database,
    ):
        # ATTACH and VACUUM INTO would create files, though this one is read-only.
        database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        database.text_factory = lambda text: text.decode(errors="backslashreplace")
        return cursor_result(database.execute(query))


def _from_postgres(address: str, query: str) -> QueryResult:
    try:
        import pyarrow  # noqa: F401  # the driver asks for it only when it fetches
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise DataError(
            'Reading PostgreSQL needs ADBC: run pip install ".[postgres]" in the fitline folder.'
        ) from None
    address = _POSTGRES.sub("postgresql://", address, count=1)
    require_escaped_login(address, "/?#@")
    with (
        discreetly(address, f"The query on {redacted(address)} failed"),
        closing(dbapi.connect(address)) as database,
        database.cursor() as cursor,
    ):
        # The driver opens a transaction, which closing rolls back.
        cursor.execute("SET TRANSACTION READ ONLY")
        # The driver wraps the query in COPY (…), whose bracket a last comment would swallow.
        cursor.execute(query.strip().rstrip(";") + "\n ")
        return cursor_result(cursor, address)
