"""The `fitline` command. Results go to standard output; progress and refusals to standard error."""

import gc
import signal
import sys
from typing import Any

import click

from fitline import __version__
from fitline.cli.compare import compare
from fitline.cli.example import example
from fitline.cli.explain import explain
from fitline.cli.fit import fit
from fitline.cli.forecast import forecast
from fitline.cli.predict import predict
from fitline.cli.progress import progress_bar
from fitline.cli.refit import refit
from fitline.cli.rolling import rolling
from fitline.cli.select import select
from fitline.cli.simulate import simulate
from fitline.cli.stdout import guard_stdout
from fitline.exceptions import FitlineError
from fitline.request.redaction import without_secrets
from fitline.text import printable

REFUSED = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with progress_bar():
                return super().invoke(ctx)
        except FitlineError as refusal:
            message = "\n".join(map(printable, str(refusal).split("\n")))
        except click.UsageError as misuse:  # it may quote an address given in the wrong place
            if "://" not in misuse.message:
                raise
            message = misuse.format_message()
        except MemoryError:
            message = "There is not enough memory for this. Use fewer columns, levels or clusters."
        except BrokenPipeError:
            raise  # as after `| head`: Click leaves quietly
        except OSError as problem:
            message = f"{problem.strerror or problem}."
        click.echo(f"Error: {without_secrets(message)}", err=True)
        raise click.exceptions.Exit(REFUSED)


@click.group(
    cls=_Commands,
    commands=[fit, select, predict, refit, forecast, rolling, compare, explain, simulate, example],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def commands() -> None:
    """Linear regression that tells you whether to believe it.

    \b
    Example:
      fitline fit houses.csv "price ~ size"
    """


def main() -> None:
    gc.freeze()  # what is imported stays until the end, so never search it for garbage
    gc.enable()
    # Leave by an exception, so that drafts and temporary files are removed on the way out.
    for stop in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(stop) is not signal.SIG_IGN:  # as under nohup
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    guard_stdout()
    try:
        # The readers expand globs themselves, and a formula such as y~a*b is not one.
        commands(prog_name="fitline", windows_expand_args=False)
    except OSError as problem:  # from --help and --version, which run before any command
        click.echo(f"Error: {problem.strerror or problem}.", err=True)
        sys.exit(REFUSED)
