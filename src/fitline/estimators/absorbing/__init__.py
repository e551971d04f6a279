"""Absorbed fixed effects."""
