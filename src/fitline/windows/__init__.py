"""Least squares in windows that roll or expand along the rows."""
