"""The check-ups of fits that are not one least-squares problem."""
