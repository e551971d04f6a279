"""What is wrong with a fit: influence, classical tests and the check-up."""
