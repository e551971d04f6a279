"""Arithmetic on arrays alone: no formulas, tables or statistics."""
