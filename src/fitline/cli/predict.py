"""fitline predict"""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import click
from click.core import ParameterSource

from fitline import api
from fitline.cli.options import given, reading_options
from fitline.exceptions import FitlineError
from fitline.output.files import require_distinct, write_frames, write_text
from fitline.output.plain import strict as plain
from fitline.text import printable
from fitline.wording import counted


@click.command()
@click.argument("model")
@click.argument("file")
@click.option(
    "-o", "--output", metavar="OUT", help="Write to a .csv or .parquet file, or the score to JSON."
)
@click.option(
    "--level", type=float, default=0.95, show_default=True, help="The intervals' confidence."
)
@click.option("--weights", metavar="COLUMN", help="The new rows' precision weights.")
@click.option("--original-units", is_flag=True, help="Undo a logged response, correcting the mean.")
@click.option(
    "--score", is_flag=True, help="Print MAE, RMSE, MAPE and R² on these rows instead, as JSON."
)
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Carry this column through. Repeatable."
)
@click.option("--strict", is_flag=True, help="Refuse a row with an unseen level or undefined term.")
@reading_options
def predict(
    model: str,
    file: str,
    output: str | None,
    level: float,
    weights: str | None,
    original_units: bool,
    score: bool,
    keep: tuple[str, ...],
    strict: bool,
    **flags: Any,
) -> None:
    """Predict each row of FILE from a MODEL saved by fitline fit --save, as CSV.

    A row that cannot be predicted is left empty, with its reason in the column `note`.

    \b
    Example:
      fitline predict model.json new.csv --keep id --output predictions.csv
    """
    output = None if output == "-" else output
    if score and output and output.lower().endswith((".csv", ".parquet")):
        raise FitlineError(f"--score writes JSON, so it cannot write {output}. Name a .json file.")
    require_distinct([model, file], [output])
    loaded, options = api.load(model), given(flags)
    if score:
        _refuse_interval_flags()
        found, notes = loaded._scored(file, None, original_units, strict, options)
        text = json.dumps(plain(asdict(found)), indent=2)
        if output:
            write_text(output, text + "\n")
        else:
            click.echo(text)
        rows = counted(found.n + found.n_dropped, "row")
        unscored = f"{found.n_dropped:,} of {rows} had no prediction or no response to score."
        _tell([*notes, unscored] if found.n_dropped else notes)
        return
    blocks = loaded.predict_blocks(
        file,
        level,
        weights=weights,
        original_units=original_units,
        keep=keep,
        strict=strict,
        **options,
    )
    write_frames(blocks, output)
    _tell(blocks.notes)
    if blocks.unpredicted:
        share = f"{blocks.unpredicted:,} of {counted(blocks.rows, 'row')}"
        _tell([f"{share} could not be predicted: see the column `note`. {blocks.first_reason}"])


def _tell(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(printable(note), err=True)


def _refuse_interval_flags() -> None:
    context = click.get_current_context()
    reasons = {
        "level": "has no intervals",
        "weights": "takes the model's own column of weights",
        "keep": "writes no rows",
    }
    for name, reason in reasons.items():
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise FitlineError(f"--{name} does not apply to --score, which {reason}.")
