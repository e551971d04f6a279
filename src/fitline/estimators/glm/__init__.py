"""Logistic and Poisson regression, and what they share."""
