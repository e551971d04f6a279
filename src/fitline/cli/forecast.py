"""fitline forecast"""

from pathlib import Path
from typing import Any

import click

from fitline import api
from fitline.cli.options import fit_file, given, model_options
from fitline.exceptions import FitlineError
from fitline.output.files import replacing, require_distinct, write_frames
from fitline.request.printing import flag_of


@click.command()
@click.argument("file")
@click.argument("formula", required=False)
@click.option("--steps", type=int, required=True, help="How many periods to look ahead.")
@click.option("--new", metavar="FILE", help="A table of the future predictors.")
@click.option(
    "--level", type=float, default=0.95, show_default=True, help="The intervals' confidence."
)
@click.option("-o", "--output", metavar="OUT", help="Write to a .csv or .parquet file.")
@click.option("--plot", metavar="OUT", help="Draw the series and its forecast, as .png or .svg.")
@click.option("--backtest", is_flag=True, help="Print the errors of past forecasts instead.")
@click.option("--origins", type=int, help="How many past times the backtest forecasts from.")
@model_options
def forecast(
    file: str,
    formula: str | None,
    steps: int,
    new: str | None,
    level: float,
    output: str | None,
    plot: str | None,
    backtest: bool,
    origins: int | None,
    **flags: Any,
) -> None:
    """Fit FORMULA to FILE and forecast it, as CSV. Without FORMULA, FILE is a saved model.

    \b
    Examples:
      fitline forecast sales.csv "log(sales) ~ trend() + season()" --time month --steps 12
      fitline forecast model.json --steps 4 --new prices.csv --plot sales.png
    """
    output, options = None if output == "-" else output, given(flags)
    require_distinct([file, new, flags["errors"]], [output, plot])
    kind = Path(plot or "").suffix.lower().removeprefix(".")
    if plot and kind not in ("png", "svg"):
        raise FitlineError(f"Cannot write {plot}: a plot's name must end in .png or .svg.")
    if origins is not None and not backtest:
        raise FitlineError("--origins applies only to --backtest.")
    if backtest and new and not plot:
        raise FitlineError("--new does not apply to --backtest, which uses the file's own rows.")
    if formula is None and options:
        raise FitlineError(
            f"{flag_of(next(iter(options)))} needs a formula after the file. Without one, the "
            "file is a saved model, which keeps its own options."
        )
    model = api.load(file) if formula is None else fit_file(file, formula, options)
    table = model.backtest(steps, origins, level) if backtest else model.forecast(steps, new, level)
    if not plot:
        write_frames([table], output)
        return
    from fitline import plots
    from fitline.output.plots.style import image_bytes, new_figure

    figure = new_figure(7.2, 3.8)
    plots.forecast(model, figure.add_subplot(), steps=steps, new=new, level=level)
    with replacing(plot) as image:  # it takes its name only once the table is written too
        image.write(image_bytes(figure, kind))
        write_frames([table], output)
