"""fitline example"""

import click

from fitline import examples
from fitline.text import table


@click.command()
@click.argument("name", required=False)
def example(name: str | None) -> None:
    """Copy the example data NAME to this folder, or list the examples.

    \b
    Example:
      fitline example houses
    """
    if name is None:
        click.echo(table([[key, *found] for key, found in examples.EXAMPLES.items()], left=3))
    else:
        click.echo(f"Wrote {examples.copy(name)}")
