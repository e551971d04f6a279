"""Decides what a column's cells mean."""
