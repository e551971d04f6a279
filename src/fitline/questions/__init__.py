"""Slopes, adjusted means and other answers that follow from a fit's mean and its gradient."""
