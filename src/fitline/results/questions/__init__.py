"""What users ask of a fit with a covariance: tests, slopes, means and importance."""
