"""The fitted model as users hold it: its results, predictions and saved form."""
