"""Uncertainty: covariances, tests, intervals and measures of fit."""
