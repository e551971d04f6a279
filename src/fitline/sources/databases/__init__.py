"""The rows of a cursor, or of a query on a SQLite file or a PostgreSQL server."""
