"""Solvers of a quadratic loss with a penalty. They know arrays, and nothing of tables."""
