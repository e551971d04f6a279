"""Rows to coefficients: least squares and its relatives."""
