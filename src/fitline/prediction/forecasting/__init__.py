"""Forecasts: the last rows of each series, carried forward through the model."""
