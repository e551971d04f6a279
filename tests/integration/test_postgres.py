import datetime as dt
import json
from urllib.parse import urlsplit

import psycopg
import pytest
from adbc_driver_postgresql import dbapi
from click.testing import CliRunner
from leaks import shown_by_error, shown_by_model

import fitline as fl
from fitline.cli import commands
from fitline.exceptions import DataError

ALL = "select * from houses"


@pytest.fixture(scope="module")
def database(postgres):
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("""
            create table houses (size numeric(8, 3), price int, photo bytea, spot point);
            insert into houses values (10, 200, 'a', '1,2'), (15, 250, null, null);
            insert into houses (size, price)
            values (20, 280), (25, 310), (30, 360), (null, 1), ('NaN', 2), (1, null)
        """)
        yield connection


def mean_of(postgres, expression):
    query = f"select {expression} as y from generate_series(1, 4) i union all select null"
    return fl.ols("I(y + 0) ~ 1", postgres, query=query).coef["Intercept"]


def test_a_query_and_cursors_agree(postgres, database):
    fits = [fl.ols("price ~ size", postgres, query=ALL + end) for end in ("", ";\n", " -- all")]
    fits.append(fl.ols("price ~ size", database.execute(ALL)))
    with dbapi.connect(postgres) as other, other.cursor() as cursor:
        cursor.execute(ALL)
        fits.append(fl.ols("price ~ size", cursor))
    with psycopg.connect(postgres) as other, other.cursor("on_the_server") as cursor:
        fits.append(fl.ols("price ~ size", cursor.execute(ALL)))
    for fit in fits:
        assert (fit.stats.n, fit.coef["size"]) == (5, pytest.approx(7.6))


@pytest.mark.parametrize(
    ("expression", "mean"),
    [
        ("i * 1.001::numeric", 2.5025),
        ("i * -1e30::numeric", -2.5e30),
        ("i > 1", 0.75),
        ("date '2024-01-01' + i", (dt.date(2024, 1, 1) - dt.date(1970, 1, 1)).days + 2.5),
        ("timestamptz '1970-01-01 12:00+06' + i * interval '24 hours'", 2.75),
        ("i * interval '1 month 12 hours'", 2.5 * 30.5),
    ],
)
def test_types_mean_what_they_show(postgres, expression, mean):
    assert mean_of(postgres, expression) == pytest.approx(mean, rel=1e-12)


@pytest.mark.parametrize("key", ["1e25::numeric + i % 3", "md5((i % 3)::text)::uuid"])
def test_long_ids_stay_apart(postgres, key):
    query = f"select i, {key} as id from generate_series(1, 12) i"
    assert len(fl.ols("i ~ C(id)", postgres, query=query).coef) == 3


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("i::money", "y::numeric"),
        ("point(i, i)", "y::text"),
        ("date 'infinity'", "infinite date"),
        ("date '-infinity'", "infinite date"),
        ("timestamp 'infinity'", "infinite date"),
    ],
)
def test_types_that_would_mislead_are_refused(postgres, expression, message):
    with pytest.raises(DataError, match=message):
        mean_of(postgres, expression)


@pytest.mark.parametrize(
    "query",
    [
        "delete from houses returning *",
        "with gone as (delete from houses returning *) select * from gone",
        "commit; delete from houses",
        "commit; delete from houses; select 1 as price",
        "drop table houses",
    ],
)
def test_a_query_changes_nothing(postgres, database, query):
    with pytest.raises(DataError):
        fl.ols("price ~ 1", postgres, query=query)
    assert database.execute("select count(*) from houses").fetchone() == (8,)


def test_a_long_query_is_read_whole_and_once(postgres):
    query = "select i, random() as y, repeat('a', 99) from generate_series(1, 400000) i"
    fit = fl.ols("y ~ i", postgres, query=query)
    assert fit.stats.n == 400_000
    assert fit.refit(se="classical").coef == pytest.approx(fit.coef, rel=1e-10)


@pytest.mark.parametrize("failure", ["pg_terminate_backend(pg_backend_pid())::int", "1 / (i - i)"])
def test_a_query_that_stops_midway_gives_no_table(postgres, failure):
    query = f"""select i, repeat('a', 99), case when i = 300000 then {failure} end
        from generate_series(1, 400000) i"""
    with pytest.raises(DataError, match="failed"):
        fl.ols("i ~ 1", postgres, query=query)


def test_no_rows(postgres, database):
    with pytest.raises(DataError, match="no rows"):
        fl.ols("price ~ size", postgres, query=f"{ALL} where false")


def test_the_password_is_never_shown(postgres, database, tmp_path):
    password = urlsplit(postgres).password
    as_parameter = postgres.replace(f":{password}", "") + f"?password={password}"
    for address in (postgres, as_parameter):
        assert password not in shown_by_model(fl.ols("price ~ size", address, query=ALL), tmp_path)
    mistakes = [
        (postgres, "select nonsense", "nonsense"),
        (postgres.replace(password, password + "x"), ALL, "authentication failed"),
        (postgres.replace(password, password + "%zz"), ALL, "percent-encoded"),
        (postgres.replace(password, "a@" + password), ALL, "percent-encoded"),
        (postgres.replace(password, "a/" + password), ALL, "percent-encoded"),
        (as_parameter + "&colour=red", ALL, "colour"),
    ]
    for address, query, message in mistakes:
        with pytest.raises(DataError, match=message) as refusal:
            fl.ols("price ~ size", address, query=query)
        assert password not in shown_by_error(refusal.value)


def test_on_the_command_line(postgres, database):
    arguments = ["fit", postgres, "price ~ size", "--query", ALL, "--json"]
    output = CliRunner().invoke(commands, arguments).stdout
    assert json.loads(output)["coef"]["size"] == pytest.approx(7.6)
    assert urlsplit(postgres).password not in output
