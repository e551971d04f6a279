import gzip
import io
import select
import socket
import socketserver
import threading
from urllib.parse import parse_qs, quote, urlsplit

import distributed
import fsspec.config
import numpy as np
import polars as pl
import pytest
from leaks import shown_by_error, shown_by_model

import fitline as fl
from fitline.exceptions import DataError
from fitline.sources.locations.remote import RemoteFile, remote_files

RANDOM = np.random.default_rng(0)
X, YEAR = RANDOM.normal(size=3000), np.repeat([2022, 2023, 2024], 1000)
ROWS = pl.DataFrame({"x": X, "y": 2 * X + YEAR + RANDOM.normal(size=3000), "year": YEAR})
EXPECTED = np.linalg.lstsq(np.c_[np.ones(3000), X, YEAR - 2023], ROWS["y"].to_numpy())[0][1:]
URLS = [
    "s3://data/all.csv",
    "s3://data/all.csv.gz",
    "s3://data/all.parquet",
    "s3://data/sales",
    "s3://data/sales/",
    "s3://data/sales/*/part-?.parquet",
    "s3://data/sales/**/*.parquet",
    "s3://data/sales/year=*",
]


def parquet(frame):
    content = io.BytesIO()
    frame.write_parquet(content, row_group_size=400)
    return content.getvalue()


@pytest.fixture(scope="module")
def store(s3):
    s3.system.pipe("data/all.csv", ROWS.write_csv().encode())
    s3.system.pipe("data/all.csv.gz", gzip.compress(ROWS.write_csv().encode()))
    s3.system.pipe("data/all.parquet", parquet(ROWS))
    s3.system.pipe("data/sales/_SUCCESS", b"")
    for (year,), rows in ROWS.partition_by("year", as_dict=True, include_key=False).items():
        s3.system.pipe(f"data/sales/year={year}/part-0.parquet", parquet(rows))
    return s3.system


@pytest.fixture(scope="module")
def client(store):
    """Its workers are started after the store, and so inherit its address and keys."""
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def assert_whole(fit):
    assert fit.stats.n == 3000
    assert [fit.coef["x"], fit.coef["year"]] == pytest.approx(EXPECTED, rel=1e-9)


@pytest.mark.parametrize("url", URLS)
def test_files_globs_and_partitions(store, url):
    assert_whole(fl.ols("y ~ x + year", url))


@pytest.mark.parametrize("url", URLS[:4])
def test_workers_do_the_reading(client, monkeypatch, url):
    monkeypatch.setattr("fitline.sources.cluster.RANGE_BYTES", 20_000)
    monkeypatch.setattr(RemoteFile, "download", lambda *_: pytest.fail("downloaded here"))
    fit = fl.ols("y ~ x + year", url, client=client)
    assert_whole(fit)
    if not url.endswith(".gz"):
        assert len(fit.estimate.stream.reader.table.parts) > 1


def test_row_groups_keep_their_levels_and_dates(store, client, monkeypatch):
    monkeypatch.setattr("fitline.sources.cluster.RANGE_BYTES", 20_000)
    arms = pl.Series(np.repeat(["low", "placebo", "high"], 1000))
    rows = ROWS.with_columns(
        declared=arms.cast(pl.Enum(["placebo", "low", "high"])),
        plain=arms.cast(pl.Categorical),
        day=pl.date(pl.col("year"), 1, 1),
    )
    for content in (parquet(rows), rows.to_pandas().to_parquet(row_group_size=400)):
        store.pipe("data/arms.parquet", content)
        for formula in ("y ~ declared", "y ~ plain", "y ~ Day"):
            here = fl.ols(formula, io.BytesIO(content))
            there = fl.ols(formula, "s3://data/arms.parquet", client=client)
            assert list(there.coef) == list(here.coef)
            assert there.coef == pytest.approx(here.coef)


def test_a_file_added_since_the_last_fit_is_seen(store):
    for part in (1, 2):
        store.pipe(f"data/growing/{part}.csv", ROWS.write_csv().encode())
        assert fl.ols("y ~ x", "s3://data/growing").stats.n == 3000 * part


def test_a_file_replaced_while_in_use_is_refused(store):
    store.pipe("data/changing.csv", b"y\n1\n2\n")
    ((file, _),) = remote_files("s3://data/changing.csv")
    store.pipe("data/changing.csv", b"y\n3\n4\n")
    with pytest.raises(DataError, match="has changed"):
        file.read(0, 4)


@pytest.mark.parametrize("url", ["s3://data/absent.csv", "s3://data/absent/*.csv", "s3://absent/a"])
def test_what_is_not_there(store, url):
    with pytest.raises(DataError, match=r"no file|No file|No folder"):
        fl.ols("y ~ x", url)


def test_a_connection_that_drops_gives_no_table(store, monkeypatch):
    port = urlsplit(fsspec.config.conf["s3"]["endpoint_url"]).port

    class Dropping(socketserver.BaseRequestHandler):
        """Passes a connection on to the store, and drops it in the middle of the file."""

        def handle(self):
            allowance = 50_000
            with socket.create_connection(("127.0.0.1", port)) as server:
                other = {server: self.request, self.request: server}
                while allowance:
                    (ready, *_), _, _ = select.select(list(other), [], [])
                    if not (block := ready.recv(allowance)):
                        return
                    other[ready].sendall(block)
                    allowance -= len(block)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Dropping) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{proxy.server_address[1]}"
        monkeypatch.setitem(fsspec.config.conf["s3"], "endpoint_url", endpoint)
        try:
            with pytest.raises(DataError, match=r"could not be downloaded|cut short"):
                fl.ols("y ~ x", "s3://data/all.csv")
        finally:
            proxy.shutdown()


def test_a_wrong_key_is_refused_and_not_shown(store, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf["s3"], "key", "made-up-key")
    monkeypatch.setitem(fsspec.config.conf["s3"], "secret", "wrong-secret-1234")
    with pytest.raises(DataError, match=r"Forbidden|signature") as refusal:
        fl.ols("y ~ x", "s3://data/all.csv")
    assert "wrong-secret" not in shown_by_error(refusal.value)


def test_a_signed_address(s3, store, client, tmp_path):
    url = store.sign("data/all.parquet", expiration=600)
    (signature,) = parse_qs(urlsplit(url).query)["X-Amz-Signature"]
    for where in (None, client):
        fit = fl.ols("y ~ x + year", url, client=where)
        assert_whole(fit)
        shown = shown_by_model(fit, tmp_path)
        assert not any(quote(secret) in shown for secret in (signature, s3.secret))
    with pytest.raises(DataError, match="403") as refusal:
        fl.ols("y ~ x", url.replace("all.parquet", "all.csv"))
    assert signature not in shown_by_error(refusal.value)
