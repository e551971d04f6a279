import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline as fl
from fitline.cli import commands
from fitline.output.plots.style import data_uri
from fitline.results.explanation import Explanation

pytestmark = pytest.mark.filterwarnings("error")

SIX = {"size": [10, 15, 20, 25, 30, 80], "price": [200, 250, 280, 310, 360, 300]}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.html, self.tags, self.text = path.read_text("utf-8"), [], ""
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    def lettering(self):
        """The text drawn in the pictures."""
        pictures = (base64.b64decode(image["src"].split(",")[1]) for image in self.all("img"))
        return {text for svg in pictures for text in ElementTree.fromstring(svg).itertext()}


def page_of(model, folder):
    model.report(folder / "report.html")
    return Page(folder / "report.html")


@pytest.fixture(scope="module")
def six(tmp_path_factory):
    folder = tmp_path_factory.mktemp("six")
    pl.DataFrame(SIX).write_csv(folder / "six houses.csv")
    words = ["fit", str(folder / "six houses.csv"), "price ~ size", "--report"]
    result = CliRunner().invoke(commands, [*words, str(folder / "report.html")])
    assert result.exit_code == 0, result.output
    return Page(folder / "report.html")


def test_the_verdict_comes_first_and_the_command_last(six):
    order = [section["id"] for section in six.all("section") if "id" in section]
    assert order[:5] == ["verdict", "coefficients", "fit", "findings", "assumptions"]
    assert order[-1] == "reproduce"
    assert re.search(r"fitline fit '\S+six houses.csv' 'price ~ size'", six.text)


def test_a_finding_stands_beside_a_plot_that_labels_its_row(six):
    (article,) = re.findall(r"<article.*?</article>", six.html, re.DOTALL)
    assert "7.6" in article
    assert "row 6 at (80, 300)" in article


def test_exogeneity_is_never_passed(six):
    (title,) = [
        c.title for c in fl.ols("price ~ size", SIX).check().checks if c.kind == "exogeneity"
    ]
    groups = re.findall(r'<div class="checks.*?</div>', six.html, re.DOTALL)
    (group,) = [group for group in groups if title in group]
    assert "cannot be tested" in group and "✓" not in group


def test_nothing_runs_or_is_fetched_and_every_picture_is_described(six):
    assert not six.all("script")
    addresses = [a[key] for _, a in six.tags for key in ("src", "href") if key in a]
    assert all(address.startswith(("data:", "#")) for address in addresses)
    assert not re.search(r"url\(|@import", six.html)
    descriptions = [image["alt"] for image in six.all("img")]
    assert len(set(descriptions)) == len(descriptions) >= 7


def test_column_names_stay_text(tmp_path):
    names = ["<script>", "[bold]", "$x$", "=1+1", '"><b>{{7*7}}']
    columns = dict(zip([*names, "y"], np.random.default_rng(0).normal(size=(6, 30)), strict=True))
    page = page_of(fl.ols("y ~ " + " + ".join(f"`{name}`" for name in names), columns), tmp_path)
    assert not page.all("script")
    assert not page.all("b")
    assert all(name in page.text for name in names)
    assert set(names) <= page.lettering()


def test_the_most_points_and_panels_fit_in_two_megabytes(tmp_path):
    x = np.random.default_rng(0).uniform(size=(2000, 8))
    page = page_of(fl.ols_arrays(x[:, 1:], x[:, 0]), tmp_path)
    assert len(page.all("img")) >= 12
    assert len(page.html.encode()) < 2_000_000


def test_a_saved_model_keeps_its_verdict_and_says_what_is_missing(tmp_path):
    fit = fl.ols("price ~ size", SIX)
    fit.save(tmp_path / "model.json")
    page = page_of(fl.load(tmp_path / "model.json"), tmp_path)
    assert fit.check().findings[0].remedy in page.text
    assert "holds no rows" in page.text
    assert len(page.all("img")) == 1


def test_a_failed_report_leaves_the_old_one(tmp_path):
    data = {name: np.tile(np.array(values, float), 100_000) for name, values in SIX.items()}
    fit = fl.ols("price ~ size", data)  # too many rows to copy
    (tmp_path / "report.html").write_text("old")
    data["price"][0] = 0
    with pytest.raises(fl.FitlineError, match="changed"):
        fit.report(tmp_path / "report.html")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("report.html", "old")]


def test_names_in_sentences_are_set_as_code(six):
    assert "<code>size</code>" in six.html
    assert "<code>" not in six.text


def planted(kind):
    random = np.random.default_rng(1)
    x, z, error = random.normal(size=(3, 400))
    group = random.integers(0, 20, 400)
    errors = {
        "curvature": error + x**2,
        "unequal_variance": error * np.exp(0.7 * x),
        "row_order": np.convolve(error, [1, 0.8, 0.6, 0.4], "same"),
        "clustering": error + random.normal(size=20)[group],
        "non_normal": random.exponential(size=400),
    }
    z = x + 0.1 * z if kind == "collinearity" else z
    data = {"x": x, "z": z, "g": group, "y": x + z + errors.get(kind, error)}
    return fl.ols("y ~ x + z", data, cluster="g" if kind == "clustering" else None)


@pytest.mark.parametrize(
    ("kind", "shows"),
    [
        ("curvature", r"Residuals against a predictor: .* against x,"),
        ("unequal_variance", "Spread against a predictor|Scale and location"),
        ("row_order", "Residuals in order, first 200"),
        ("clustering", "The mean residual of each group of g"),
        ("non_normal", "Normal quantiles"),
        ("collinearity", "Variance inflation: x"),
    ],
)
def test_each_kind_of_finding_has_the_plot_that_shows_it(kind, shows):
    fit = planted(kind)
    (finding,) = [found for found in fit.check().findings if found.kind == kind]
    chart = fit._charts.evidence(finding).chart
    assert re.match(shows, chart.description)
    assert data_uri(chart.figure()).startswith("data:image/svg+xml")


def test_a_page_that_would_be_too_large_is_made_smaller(tmp_path, monkeypatch):
    fit = fl.ols("price ~ size", SIX)
    monkeypatch.setattr(Explanation, "to_html", lambda self, titled: "<p>sums</p>" * 200_000)
    assert len(page_of(fit, tmp_path).html.encode()) < 2_000_000


def test_a_lasso_has_a_report(tmp_path):
    page = page_of(planted("curvature").refit(method="lasso"), tmp_path)
    assert {"Coefficient paths", "Error on held-out rows"} <= page.lettering()
    assert "Drawn without the penalty. The smoother would be level" in page.text
