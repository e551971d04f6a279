"""Regression that resists outliers: the MM estimator and Huber's."""
