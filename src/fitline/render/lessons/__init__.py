"""The words, tables and figures of `explain` and `simulate`."""
