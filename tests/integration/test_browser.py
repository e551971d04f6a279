"""Every kind of report in Chromium, on a phone, a desktop and paper. The data are synthetic."""

import shutil

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright
from scipy import sparse

import fitline as fl
from fitline.cli import commands

PHONE, DESKTOP = 390, 1280
PAPER = 680  # the 180 mm between the margins of A4
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
LONG = "household_income_before_taxes_in_thousands"
MARKUP = ['<img src=x onerror="document.title=1">', "</table><h1>", "{{7*7}}"]

# The text of whatever the page's edge, or a box that scrolls, cuts off.
CUT_OFF = """selector => [...document.querySelectorAll(selector)].filter(element => {
    // A stacked table keeps its header for screen readers only.
    if (getComputedStyle(element.closest("thead") ?? element).clipPath != "none") return false;
    const range = document.createRange();
    range.selectNodeContents(element);
    const own = (element.firstChild ? range : element).getBoundingClientRect();
    let [left, right] = [0, document.documentElement.clientWidth];
    for (let box = element.parentElement; box; box = box.parentElement) {
        if (getComputedStyle(box).overflowX == "visible") continue;
        const edges = box.getBoundingClientRect();
        [left, right] = [Math.max(left, edges.left), Math.min(right, edges.right)];
    }
    return own.width && (own.left < left - 1 || own.right > right + 1);
}).map(element => element.textContent || element.alt)"""
SMALLEST_TYPE = """selector => Math.min(...[...document.querySelectorAll(selector)].map(
    element => parseFloat(getComputedStyle(element).fontSize)))"""
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


def synthetic(rows=240):
    random = np.random.default_rng(0)
    x, z, u, error = random.normal(size=(4, rows))
    office = np.arange(rows) % 40
    y = 1e4 * (1 + x + u + error)
    return pl.DataFrame(
        {
            "y": y,
            "x": x,
            "z": z,
            LONG: 1e5 * u,
            "tiny": 1e-4 * random.normal(size=rows),
            "w": random.uniform(1, 3, rows),
            "t": np.arange(rows),
            "office": [f"Regional office number {k:02} of the statistical service" for k in office],
            "region": random.choice(["north", "south", "east"], rows),
            "endogenous": z + error,
            "yes": (x + error > 0).astype(int),
            "count": random.poisson(np.exp(0.5 * x)),
            "skewed": np.exp(1 + x + 0.3 * error),
        }
    )


DATA = synthetic()


def wide_sparse():
    X = sparse.random(200, 6000, 0.01, "csr", rng=0)
    return fl.ols_arrays(X, X @ np.arange(6000.0), alpha=1.0)


KINDS = {
    "least squares": lambda: fl.ols(f"y ~ x * {LONG} + tiny + I(x^2) + region", DATA),
    "forty long levels": lambda: fl.ols("y ~ x + office", DATA),
    "weighted": lambda: fl.ols("y ~ x", DATA, weights="w"),
    "clustered": lambda: fl.ols("y ~ x", DATA, cluster="office"),
    "absorbed": lambda: fl.ols("y ~ x | office + region", DATA),
    "instruments": lambda: fl.ols(f"y ~ x | endogenous ~ z + {LONG}", DATA),
    "gls": lambda: fl.gls("y ~ x", DATA, errors="ar1", time="t"),
    "time series": lambda: fl.ols("y ~ lag(y) + trend()", DATA, time="t", se="HAC"),
    "robust": lambda: fl.robust("y ~ x + tiny", DATA),
    "quantile": lambda: fl.quantile("y ~ x", DATA, q=0.9),
    "logistic": lambda: fl.logistic(f"yes ~ x + {LONG}", DATA),
    "poisson": lambda: fl.poisson("count ~ x + region", DATA),
    "ridge": lambda: fl.ridge(f"y ~ x + {LONG} + tiny + office", DATA),
    "lasso": lambda: fl.lasso(f"y ~ x + {LONG} + tiny", DATA),
    "sparse": wide_sparse,
    "by group": lambda: fl.ols_by("y ~ x", DATA, by="office"),
    "selected": lambda: fl.select("y ~ x + z + tiny", DATA, criterion="bic"),
    "repaired": lambda: fl.ols("skewed ~ x", DATA).repair(),
    "loaded": lambda: fl.ols("y ~ x + region", DATA),
}


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.fail("These tests need chromium on PATH.")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def visit(browser):
    """Opens a file at some width, and fails if the page fetches anything or logs an error."""
    page, faults = browser.new_context(offline=True).new_page(), []
    page.on("console", lambda message: faults.append(message.text))
    page.on(
        "request", lambda request: request.is_navigation_request() or faults.append(request.url)
    )

    def opened(path, width, media="screen"):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        faults.clear()
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert not faults
        assert page.evaluate(OVERFLOW) == 0
        return page

    return opened


@pytest.fixture(scope="module", params=KINDS)
def report(request, tmp_path_factory):
    fit, folder = KINDS[request.param](), tmp_path_factory.mktemp("report")
    if request.param == "loaded":
        fit.save(folder / "model.json")
        fit = fl.load(folder / "model.json")
    fit.report(folder / "report.html")
    return fit, folder / "report.html"


def run(*words):
    result = CliRunner().invoke(commands, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return result


def test_a_phone_shows_every_estimate_with_its_interval(visit, report):
    fit, path = report
    page, cells = visit(path, PHONE), "#coefficients tbody :is(th, td)"
    assert page.evaluate(CUT_OFF, f"{cells}, #fit td, .further td, img, p, li, pre") == []
    assert page.evaluate(SMALLEST_TYPE, cells) >= 12

    def shown(label):
        texts = page.locator(f'#coefficients td[data-label="{label}"]:visible').all_inner_texts()
        return [float(text.replace(",", "")) for text in texts]

    table = fit.table().filter(pl.col("estimate") != 0)
    if fit.kind == "sparse":  # only the largest are listed
        assert max(shown("estimate")) == pytest.approx(table["estimate"].max(), rel=1e-3)
        return
    for label, name in {"estimate": "estimate", "95% interval": "ci_low", "to": "ci_high"}.items():
        assert shown(label) == pytest.approx(table[name].drop_nulls().to_list(), rel=1e-3)


def test_a_desktop_shows_every_table_and_picture_whole(visit, report):
    page = visit(report[1], DESKTOP)
    assert page.evaluate(CUT_OFF, "th, td, img") == []
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert widths and all(widths)


def test_no_table_is_cut_in_print_with_the_arithmetic_open(visit, report):
    fit, path = report
    page = visit(path, PAPER, "print")
    assert page.evaluate(CUT_OFF, "th, td, img, pre, .equations div") == []
    assert page.evaluate(SMALLEST_TYPE, "td") >= 8
    if fit.kind == "penalised" or "I(x^2)" in fit.formula:
        assert page.locator("#arithmetic table:visible").count() >= 1
        assert page.pdf(format="A4").startswith(b"%PDF")


@pytest.mark.parametrize(("width", "media"), [(PHONE, "screen"), (PAPER, "print")])
def test_sections_of_the_command_are_shown_whole(visit, tmp_path, width, media):
    DATA.write_csv(data := tmp_path / "data.csv")
    sections = ["--test", "x = 0", "--anova", "2", "--vif", "--slopes", "--pairs", "region"]
    sections += ["--means", "region", "--importance", "--cross-validate", "--diagnostics"]
    run("fit", data, "y ~ x + region", *sections, "--report", tmp_path / "report.html")
    page = visit(tmp_path / "report.html", width, media)
    assert page.locator(".further h2").count() == 9
    assert page.evaluate(CUT_OFF, ".further tbody :is(th, td), .further p") == []


@pytest.mark.parametrize(("width", "media"), [(PHONE, "screen"), (PAPER, "print")])
def test_the_explanation_is_a_page_of_its_own(visit, tmp_path, width, media):
    DATA.write_csv(data := tmp_path / "data.csv")
    html = run("explain", data, "y ~ x", "--to", "html").stdout_bytes
    (tmp_path / "page.html").write_bytes(html)
    page = visit(tmp_path / "page.html", width, media)
    assert page.title() == "The arithmetic of y ~ x"
    assert "width=device-width" in page.get_attribute("meta[name=viewport]", "content")
    assert page.evaluate(CUT_OFF, "p, img, .equations div" + ", td" * (media == "print")) == []


def test_labels_stay_text(visit, tmp_path):
    name, labels = MARKUP[0], np.resize(MARKUP, DATA.height)
    data = DATA.select("y", pl.col("x").alias(name), g=labels)
    fit = fl.ols(f"y ~ `{name}` + g", data)
    fit.report(tmp_path / "report.html", {MARKUP[1]: fit.means("g")})
    page = visit(tmp_path / "report.html", DESKTOP)
    assert page.locator("h1").count() == 1
    assert page.locator("img:not([src^='data:'])").count() == 0
    assert all(label in page.inner_text(".further") for label in MARKUP)
    assert name in page.title()
