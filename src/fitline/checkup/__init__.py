"""The check-up: what is wrong with a fit, how much it matters, and what to run next."""
