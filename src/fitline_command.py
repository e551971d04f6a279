"""Starts the `fitline` command. It is outside the package so that it runs before any import."""

import gc


def main() -> None:
    # Importing NumPy, SciPy and Polars makes many objects and frees none, so searching them for
    # garbage only delays the start. The command turns the collector on again.
    gc.disable()
    from fitline import cli

    cli.main()
