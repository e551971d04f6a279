"""fitline explain"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fitline.cli.options import fit_file, given, model_options, option_group
from fitline.exceptions import FitlineError
from fitline.output.files import replacing, require_distinct

if TYPE_CHECKING:
    from fitline.lessons.lesson import Lesson

lesson_options = option_group(
    click.option(
        "--to",
        type=click.Choice(["text", "markdown", "html"], case_sensitive=False),
        default="text",
        help="How to print it.",
    ),
    click.option("--plot", metavar="OUT.png", help="Write the pictures, as .png or .svg."),
)


def show(make: Callable[[], "Lesson"], to: str, plot: str | None, inputs: list[str]) -> None:
    """Prints a lesson and writes its pictures. The picture's name is checked before any work."""
    require_distinct(inputs, [plot])
    kind = Path(plot or "").suffix.lower().removeprefix(".")
    if plot is not None and kind not in ("png", "svg"):
        raise FitlineError(f"Cannot write {plot}: a picture's name must end in .png or .svg.")
    lesson = make()
    if plot:
        from fitline.output.plots.style import image_bytes

        with replacing(plot) as file:
            file.write(image_bytes(lesson.plot(), kind))
    if to == "html":
        click.echo(lesson.to_page().encode())
    else:
        click.echo(lesson.to_markdown() if to == "markdown" else str(lesson))


@click.command()
@click.argument("file")
@click.argument("formula")
@click.option("--solvers", is_flag=True, help="Also solve it in other ways, and compare them.")
@lesson_options
@model_options
def explain(
    file: str, formula: str, solvers: bool, to: str, plot: str | None, **flags: Any
) -> None:
    """Work out the fit of FORMULA to FILE, step by step.

    \b
    Examples:
      fitline explain houses.csv "price ~ size"
      fitline explain houses.csv "price ~ size" --solvers --plot houses.png
    """
    inputs = [file, flags["errors"]]
    show(lambda: fit_file(file, formula, given(flags)).explain(solvers), to, plot, inputs)
