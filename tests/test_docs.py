"""Runs the manual. Each page runs from top to bottom, in one namespace and an empty folder.

- A `python` block is run. A `text` block directly after it must be what it printed.
- In a `console` block each `$ fitline ...` is run, and any lines under it must be its output.
  With none, it must succeed. `> FILE` works; other commands are passed over.
- In output, `...` stands for anything, and any run of white space for any other.
- A task's picture must be one that its code draws. `python tests/test_docs.py` redraws them.
"""

import io
import re
import shlex
import shutil
import tempfile
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path

import pytest
from click.testing import CliRunner

from fitline.cli import commands

ROOT = Path(__file__).resolve().parents[1]
TASKS = sorted(ROOT.glob("docs/tasks/*.md"))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *TASKS]
LINK = re.compile(r"\]\((?!https?:)(?P<path>[\w./-]*)#?(?P<anchor>[\w-]*)\)")
FENCED = re.compile(r"^( *)```(?P<language>\w*)\n(?P<body>.*?)^\1```$", re.M | re.S)


def assert_shows(shown, printed, where):
    pattern = ".*?".join(re.escape(" ".join(piece.split())) for piece in shown.split("..."))
    assert re.fullmatch(pattern, " ".join(printed.split())), f"{where} printed:\n{printed}"


def run_console(body, where):
    for entry in re.split(r"^\$ ", body.replace("\\\n", " "), flags=re.M)[1:]:
        line, _, shown = entry.partition("\n")
        if not line.startswith("fitline"):
            continue
        words, target = shlex.split(line, comments=True)[1:], None
        if words[-2:-1] == [">"]:
            words, target = words[:-2], words[-1]
        result = CliRunner().invoke(commands, words, prog_name="fitline", catch_exceptions=False)
        if target:
            Path(target).write_bytes(result.stdout_bytes)
        if shown.strip():
            assert_shows(shown, result.stderr if target else result.output, f"{where}, `{line}`,")
        else:
            assert result.exit_code == 0, f"{where}, `{line}`, failed:\n{result.output}"


def run_page(text, name):
    namespace, printed, last_end = {"__name__": "__main__"}, None, 0
    for block in FENCED.finditer(text):
        body, line = textwrap.dedent(block["body"]), text.count("\n", 0, block.start()) + 1
        output = None if text[last_end : block.start()].strip() else printed
        printed, last_end = None, block.end()
        if block["language"] == "python":
            with redirect_stdout(io.StringIO()) as stream:
                exec(compile("\n" * line + body, name, "exec"), namespace)
            printed = stream.getvalue()
        elif block["language"] == "console":
            run_console(body, f"{name}:{line}")
        elif block["language"] == "text" and output is not None:
            assert_shows(body, output, f"The code above {name}:{line}")


def pictures(page):
    links = LINK.findall(page.read_text(encoding="utf-8"))
    return [path for path, _ in links if path.endswith(".png")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page.read_text(encoding="utf-8"), str(page))
    if page in TASKS:
        (picture,) = pictures(page)
        assert Path(picture).is_file()


def test_every_link_leads_somewhere():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in LINK.findall(page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = {ROOT / path for path, _ in LINK.findall(PAGES[0].read_text(encoding="utf-8"))}
    assert set(PAGES[1:]) <= listed


@pytest.mark.parametrize(
    "page",
    [
        "```python\nprint(7.6)\n```\n\n```text\n7.5\n```",
        "```python\nprint('a\\nb\\nc')\n```\n```text\na\n...\nd\n```",
        "```console\n$ fitline --version\nsomething else\n```",
        "```console\n$ fitline no-such-command\n```",
    ],
)
def test_a_wrong_page_fails(page):
    with pytest.raises(AssertionError):
        run_page(page, "page")


if __name__ == "__main__":
    for task in TASKS:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            run_page(task.read_text(encoding="utf-8"), str(task))
            shutil.copy(*pictures(task), task.parent)
