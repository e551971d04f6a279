"""Quantile regression: the exact minimiser of the check loss, and its sandwich."""
