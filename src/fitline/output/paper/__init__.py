"""A table of several models, and each form that it can be written in."""
