"""Formula and levels to numeric blocks; shared by fitting and prediction."""
