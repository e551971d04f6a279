"""Simulations that show when least squares can be trusted."""
