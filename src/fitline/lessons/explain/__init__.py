"""The arithmetic of a fit, step by step."""
