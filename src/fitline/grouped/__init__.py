"""One least-squares fit for each group, solved together."""
