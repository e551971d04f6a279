"""Checks of the data themselves, which come before any check of the model's shape."""
