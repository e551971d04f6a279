import json
import sqlite3
from contextlib import closing

import duckdb
import pytest
from click.testing import CliRunner
from leaks import shown_by_error

import fitline as fl
from fitline.cli import commands
from fitline.exceptions import DataError

HOUSES = [(10, 200), (15, 250), (20, 280), (25, 310), (30, 360)]
ALL = "select * from houses"


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("my #1.db")) as connection:
        connection.execute("create table houses (size, price, photo default x'ff00')")
        connection.executemany("insert into houses (size, price) values (?, ?)", HOUSES)
        connection.commit()
        yield connection


def test_a_cursor_serves_refits_and_groups(database):
    fit = fl.ols("price ~ size", database.execute("select *, size > 15 as big from houses"))
    assert fit.coef["size"] == pytest.approx(7.6)
    assert fit.refit("price ~ big").coef["big"] == pytest.approx(950 / 3 - 225)
    assert fit.predict(database.execute("select 20 as size"))["prediction"][0] == pytest.approx(280)
    groups = fl.ols_by("price ~ size", database.execute("select *, 1 as g from houses"), by="g")
    assert groups[1].refit("price ~ 1").coef["Intercept"] == pytest.approx(280)


def test_cursors_of_other_shapes(database):
    database.row_factory = lambda cursor, row: dict(zip(("size", "price"), row, strict=True))
    other = duckdb.connect().execute(f"from (values {str(HOUSES)[1:-1]}) t(size, price)")
    for cursor in (database.execute("select size, price from houses"), other):
        assert fl.ols("price ~ size", cursor).coef["size"] == pytest.approx(7.6)


def test_a_query_runs_once(database):
    fit = fl.ols("noise ~ size", "my #1.db", query="select *, random() / 1e18 as noise from houses")
    assert fit.refit("noise ~ size", se="classical").coef == pytest.approx(fit.coef, rel=1e-10)
    assert fit.with_se(cluster="price").coef == pytest.approx(fit.coef, rel=1e-10)


@pytest.mark.parametrize("batch", [1, 1000])
def test_loose_types_and_nulls(database, monkeypatch, batch):
    monkeypatch.setattr("fitline.sources.databases.results.FIRST_BATCH", batch)
    monkeypatch.setattr("fitline.sources.databases.results.BATCH_CELLS", batch)
    rows = [(None, 1), (10, "200"), ("15", 250.0), (20.0, 280), ("", 2), ("25.0", 310), (30, 360)]
    database.execute("delete from houses")
    database.executemany("insert into houses (size, price) values (?, ?)", rows)
    fit = fl.ols("price ~ size", database.execute(ALL))
    assert (fit.stats.n, fit.coef["size"]) == (5, pytest.approx(7.6))
    with pytest.raises(DataError, match="unknown"):
        fl.ols("price ~ size", database.execute(f"{ALL} union all select 'unknown', 1, 1"))


@pytest.mark.parametrize(
    "query",
    [
        "delete from houses returning *",
        "select 1; drop table houses",
        "vacuum into 'copy.db'",
        "attach 'copy.db' as other",
        "pragma journal_mode = wal",
    ],
)
def test_a_query_changes_nothing(database, tmp_path, query):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(DataError):
        fl.ols("price ~ size", "my #1.db", query=query)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_query_that_fails_midway_gives_no_table(database, monkeypatch):
    monkeypatch.setattr("fitline.sources.databases.results.FIRST_BATCH", 2)
    query = "select size, price, json(iif(size < 30, 1, '{')) from houses"
    with pytest.raises(DataError, match="malformed JSON"):
        fl.ols("price ~ size", "my #1.db", query=query)


@pytest.mark.parametrize(
    ("data", "query", "message"),
    [
        ("my #1.db", None, "is a database.*query="),
        ("my #1.db", "select * from flats", "no such table: flats"),
        ("my #1.db", f"{ALL} where 0", "no rows"),
        ("my #1.db", "select size, size, price from houses", "both called"),
        ("absent.db", ALL, "no file absent.db"),
        ({"size": [1]}, ALL, "needs a SQLite file"),
        ("postgresql://ann:hunter2@127.0.0.1:1/db", None, "is a database"),
        ("mysql://ann:hunter2@127.0.0.1:1/db", ALL, "give its cursor"),
        ("host=127.0.0.1 password=hunter2", ALL, "no file"),
    ],
)
def test_refusals(database, data, query, message):
    with pytest.raises(DataError, match=message) as refusal:
        fl.ols("price ~ size", data, query=query)
    assert "hunter2" not in shown_by_error(refusal.value)


def test_on_the_command_line(database):
    def run(*arguments):
        return CliRunner().invoke(commands, [*arguments, "--query", ALL])

    fitted = run("fit", "sqlite:///my #1.db", "price ~ size", "--json", "--save", "model.json")
    assert json.loads(fitted.stdout)["coef"]["size"] == pytest.approx(7.6)
    assert len(run("predict", "model.json", "my #1.db").stdout.splitlines()) == 6
    assert run("compare", "my #1.db", "price ~ 1", "price ~ size", "--nested").exit_code == 0
    assert "already used" in run("fit", "my #1.db", "price ~ size", "--save", "my #1.db").stderr
    assert len(fl.load("model.json").predict({"size": [1, 2]})) == 2
