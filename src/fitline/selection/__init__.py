"""Least squares on parts of the rows or of the terms, from one pass: folds and best subsets."""
