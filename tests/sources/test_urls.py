import gzip
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import fsspec
import polars as pl
import pytest
from click.testing import CliRunner
from leaks import shown_by_error, shown_by_model

import fitline as fl
from fitline.cli import commands
from fitline.exceptions import DataError
from fitline.request.redaction import redacted, without_secrets

HOUSES = pl.DataFrame({"size": [10, 15, 20, 25, 30], "price": [200, 250, 280, 310, 360]})
CSV = HOUSES.write_csv().encode()
SHORT = CSV[: CSV.index(b"30,")]  # a sound table of four rows
SECRET = "s3cr3t-4471"


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder, and some names that misbehave."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        name = self.path.partition("?")[0].rpartition("/")[2]
        length = b"Content-Length: %d\r\n\r\n" % len(CSV)
        chunked = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(SHORT), SHORT)
        replies = {
            "dropped.csv": b"200 OK\r\n" + length + SHORT,
            "chunked.csv": b"200 OK\r\n" + chunked,
            "unannounced.csv": b"200 OK\r\n"
            + (length if self.command == "HEAD" else b"\r\n" + SHORT),
            "export": b"200 OK\r\n" + length + CSV.replace(b"size", self.path[-4:].encode()),
            "denied.csv": f"403 Bad token {SECRET}\r\n\r\n".encode(),
            "moved.csv": f"302 Found\r\nLocation: /dropped.csv?sig={SECRET}\r\n\r\n".encode(),
            "garbled.csv": f"nonsense {self.path}\r\n\r\n".encode(),
            "signed.csv": b"200 OK\r\n" + length + CSV * self.path.endswith("?sig=a%2Fb%3D"),
        }
        if name in replies:
            reply = b"HTTP/1.1 " + replies[name].replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
            head = reply.partition(b"\r\n\r\n")[0] + b"\r\n\r\n"
            self.wfile.write(head if self.command == "HEAD" else reply)
        elif "broken" in self.path:
            self.send_error(404)
        else:
            (super().do_HEAD if self.command == "HEAD" else super().do_GET)()


@pytest.fixture
def site(tmp_path):
    (tmp_path / "houses.csv").write_bytes(CSV)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def with_secrets(site, name):
    return f"{site.replace('//', f'//ann:{SECRET}@')}/{name}?token={SECRET}"


def test_formats_at_a_url(site, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(CSV))
    HOUSES.write_parquet(tmp_path / "houses.parquet")
    HOUSES.write_excel(tmp_path / "houses.xlsx")
    for name in (
        "houses.csv",
        "packed",
        "houses.parquet",
        "houses.xlsx?a=1",
        "signed.csv?sig=a%2Fb%3D",
    ):
        assert fl.ols("price ~ size", f"{site}/{name}").coef["size"] == pytest.approx(7.6)


def test_folders_and_globs_at_a_url(read, site, saved, tmp_path):
    store = fsspec.filesystem("memory")
    for name in ("year=9/a.csv", "year=10/a.csv", "_temporary/a.csv"):
        saved(f"y\n{len(name)}\n", f"sales/{name}")
        store.pipe(f"{tmp_path}/sales/{name}", f"y\n{len(name)}\n".encode())
    for root in (tmp_path, site, f"memory:/{tmp_path}"):
        for pattern in ("sales/", "sales/*/*.csv", "sales/**/*.csv", "sales/y*"):
            assert read(f"{root}/{pattern}").columns == {"y": [12, 13], "year": [9, 10]}
    store.rm(str(tmp_path), recursive=True)


def test_a_folder_that_fails_to_list_is_not_passed_over(read, site, saved):
    for name in ("sound", "broken"):
        saved("y\n1\n", f"sales/{name}/a.csv")
    for pattern in ("sales/", "sales/*/*.csv"):
        with pytest.raises(DataError):
            read(f"{site}/{pattern}")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dropped.csv", "could not be downloaded"),
        ("chunked.csv", "could not be downloaded"),
        ("moved.csv", "could not be downloaded"),
        ("unannounced.csv", "cut short"),
        ("denied.csv", "403"),
        ("garbled.csv", "cannot be opened"),
        ("absent.csv", "404"),
    ],
)
def test_a_failed_download_is_refused_without_its_secrets(site, name, message):
    with pytest.raises(DataError, match=message) as refusal:
        fl.ols("price ~ size", with_secrets(site, name))
    assert SECRET not in shown_by_error(refusal.value)


def test_addresses_that_differ_only_in_their_query_are_checked_apart(site):
    with pytest.raises(DataError, match=r"file 2 at .* has no column `area`"):
        fl.ols("price ~ area", [f"{site}/export?area", f"{site}/export?size"])


def test_an_open_download_that_is_cut_short(site):
    with urlopen(f"{site}/dropped.csv") as response, pytest.raises(DataError, match="cut short"):
        fl.ols("price ~ size", response)


def test_a_model_holds_no_secret(site, tmp_path):
    url = with_secrets(site, "houses.csv")
    shown = shown_by_model(fl.ols("price ~ Size", url), tmp_path)
    assert "houses.csv" in shown
    assert SECRET not in shown
    with pytest.raises(fl.FitlineError) as refusal:
        fl.ols("price ~ area", [url, url])
    assert SECRET not in shown_by_error(refusal.value)


def test_an_address_in_the_wrong_place_is_not_quoted():
    url = with_secrets("http://127.0.0.1:1", "a.csv")
    mistakes = [
        partial(fl.load, url),
        partial(fl.ols, url, "price ~ size"),
        partial(fl.gls, "price ~ size", HOUSES, errors=url),
        partial(fl.ols("price ~ size", HOUSES).save, url),
    ]
    for mistake in mistakes:
        with pytest.raises(fl.FitlineError) as refusal:
            mistake()
        assert SECRET not in shown_by_error(refusal.value)


def test_the_command_prints_no_secret(site, tmp_path):
    url = with_secrets(site, "houses.csv")
    runs = {
        ("fit", url, "price ~ size"): 0,
        ("compare", url, "price ~ size", "price ~ 1"): 0,
        ("fit", "houses.csv", "price ~ size", url): 2,
        ("predict", url, url): 2,
    }
    for arguments, status in runs.items():
        result = CliRunner().invoke(commands, arguments)
        assert (result.exit_code, SECRET in result.output) == (status, False)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://ann:pw@host/a.csv?sig=x#y", "https://***@host/a.csv?***"),
        ("https://token@host/a.csv", "https://***@host/a.csv"),
        ("https://ann:p/w@host/a.csv", "https://***@host/a.csv"),
        ("https://host?mail=a@b&sig=x", "https://***"),
        ("https://host:80/pkg@1/a.csv", "https://host:80/pkg@1/a.csv"),
        ("https:/ann:pw@host/a.csv", "https:/***@host/a.csv"),
        ("zip://*.csv::https://ann:pw@host/a.zip?x", "zip://*.csv::https://***@host/a.zip?***"),
        ("s3://bucket/part-?.csv", "s3://bucket/part-?.csv"),
        ("postgresql://ann:1/2@3@host/db?password=x", "postgresql://***@host/db?***"),
        ("host=db password='a b'", "host=db password=***"),
        ("data/what?a=1@b.csv", "data/what?a=1@b.csv"),
        ("C:/data/a@b.csv", "C:/data/a@b.csv"),
    ],
)
def test_redaction(address, shown):
    assert redacted(address) == shown
    assert redacted(shown) == shown


def test_a_password_is_hidden_however_a_backend_spells_it():
    message = without_secrets("bad p%40ss, or p@ss", "ftp://ann:p%40ss@host/a.csv")
    assert message == "bad ***, or ***@***"


def test_a_missing_backend_is_named(monkeypatch):
    def missing(protocol):
        raise ImportError(protocol)

    monkeypatch.setattr(fsspec, "get_filesystem_class", missing)
    with pytest.raises(DataError, match=r'pip install "\.\[http\]"'):
        fl.ols("y ~ x", "http://127.0.0.1/a.csv")


def test_a_file_url_is_an_input_that_no_output_replaces(saved):
    path = saved(CSV, "my houses.csv")
    with pytest.raises(fl.FitlineError, match="was read from it"):
        fl.ols("price ~ size", path.as_uri()).save(path)
