"""The checks that concern time, and the order of the rows."""
