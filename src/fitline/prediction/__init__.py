"""Means and intervals at new rows."""
