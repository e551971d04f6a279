"""Textbook diagnostics: influence, inflation factors and tests of the residuals."""
