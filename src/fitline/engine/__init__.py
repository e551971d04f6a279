"""Folds blocks of rows into small states: on one thread, on several, or on a Dask cluster."""

from fitline.engine.executors import Engine, on_progress
from fitline.engine.reducers import Reducer, add, together

__all__ = ["Engine", "Reducer", "add", "on_progress", "together"]
