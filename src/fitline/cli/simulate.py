"""fitline simulate"""

from typing import Any

import click

from fitline.cli.explain import lesson_options, show
from fitline.cli.options import fit_file, flag, given, option_group, reading_options_but
from fitline.exceptions import FitlineError


@click.group()
def simulate() -> None:
    """See by simulation when least squares can be trusted.

    Each simulation has a design of its own. Given FILE and FORMULA, it uses your predictors
    instead, and takes your fit as the truth.

    \b
    Examples:
      fitline simulate gauss-markov
      fitline simulate coverage wages.xlsx "wage ~ education" --plot coverage.png
    """


# `noise-columns` has a --columns of its own.
_COLUMN_NAMES = click.option(
    "--column-names", metavar="NAMES", help="Names for a file with no header, as in y,x."
)


def _add(name: str, summary: str, example: str, **own: tuple[type, str]) -> None:
    """Adds the command for one function of `fitline.simulate`, with its own options."""
    own |= {
        "reps": (int, "Samples to draw: 10,000, or fewer for a large design."),
        "seed": (int, "The seed of the random numbers. By default 0."),
    }

    def run(file: str | None, formula: str | None, to: str, plot: str | None, **flags: Any) -> None:
        from fitline import simulate as simulations

        simulation = getattr(simulations, name.replace("-", "_"))
        settings = given({option: flags.pop(option) for option in own})
        if "column_names" in flags:
            flags["columns"] = flags.pop("column_names")
        options = given(flags)
        if formula is None and (file is not None or options):
            raise FitlineError("To simulate on your own data, give both FILE and FORMULA.")

        def make() -> Any:
            if file is None or formula is None:
                return simulation(None, **settings)
            return simulation(fit_file(file, formula, options), **settings)

        show(make, to, plot, [file] if file else [])

    help_text = f"{summary}\n\n\b\nExample:\n  fitline simulate {name} {example}"
    own_options = [
        click.option(f"--{option}", type=kind, help=text) for option, (kind, text) in own.items()
    ]
    as_command = option_group(
        simulate.command(name, help=help_text),
        click.argument("file", required=False),
        click.argument("formula", required=False),
        *own_options,
        lesson_options,
        flag("where"),
        reading_options_but(*own),
        *([_COLUMN_NAMES] if "columns" in own else []),
    )
    as_command(run)


_TERM = (str, "The predictor to follow. By default the first.")
_add(
    "gauss-markov",
    "Least squares against other unbiased estimators.",
    "--plot rivals.png",
    term=_TERM,
)
_add(
    "coverage",
    "How often each kind of interval holds the truth.",
    "--rho 0.5",
    term=_TERM,
    level=(float, "The level of the intervals. By default 0.95."),
    rho=(float, "The correlation of successive errors. By default 0.7."),
)
_add(
    "omitted-variable",
    "The bias from leaving a predictor out.",
    'wages.xlsx "wage ~ education + experience" --omit experience',
    term=_TERM,
    omit=(str, "The predictor to leave out. By default the one that biases most."),
)
_add(
    "collinearity",
    "Unsteady weights, steady predictions, and ridge.",
    "--alpha 5",
    term=(str, "The predictor to follow. By default the most collinear."),
    alpha=(float, "Ridge's penalty on standardised columns."),
)
_add(
    "noise-columns",
    "R² and adjusted R² as columns of noise are added.",
    "--columns 5",
    columns=(int, "How many to add: by default 10, and at most 50."),
)
